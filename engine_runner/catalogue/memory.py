"""The constants of NInfer's memory model."""

from functools import cache

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource


class ShortGraph(Struct, frozen=True):
    tokens: int
    bytes: int


class Drafter(Struct, frozen=True, forbid_unknown_fields=True):
    """A model's costs with one kind of speculation, or with none."""

    weights_bytes: int
    fixed_bytes: int
    state_per_token: float
    graph_bytes: int
    head_bytes: int = 0
    kv_factor: float = 1
    short_graph: ShortGraph | None = None


class ModelCosts(Struct, frozen=True, forbid_unknown_fields=True):
    file_name: str
    file_bytes: dict[str, int]
    workspace_bytes: int
    state_mib: float
    fp16_state_mib: float
    kv_bytes: dict[str, int]
    drafters: dict[str, Drafter]
    savings_mib: dict[str, int] = {}


class WideMtp(Struct, frozen=True):
    drafts: int
    mib_per_lane: int


class VisionCosts(Struct, frozen=True):
    overlay_mib: int
    tower_mib: int
    scratch_mib: int


class VisionWorkspace(Struct, frozen=True):
    tokens: int
    mib: int


class MeasuredCosts(Struct, frozen=True, forbid_unknown_fields=True):
    """One model's costs as one build reported them."""

    request_mib: dict[str, float]
    """By drafter, without the CUDA graphs."""
    chunk_token_bytes: int
    vision_workspace: VisionWorkspace


class BuildCosts(Struct, frozen=True, forbid_unknown_fields=True):
    """Graphs are by drafter, and for each request."""

    graph_mib: dict[str, int] = {}
    copy_graph_mib: dict[str, int] = {}
    explicit_pool_reserve_mib: int = 0
    head_by_default: bool = False
    """It drafts with the proposal head unless given --full-draft-head."""
    models: dict[str, MeasuredCosts] = {}


class MemoryModel(Struct, frozen=True, forbid_unknown_fields=True):
    cuda_context_mib: int
    auto_pool_headroom_mib: int
    native_context: int
    default_host_kv_mib: int
    default_host_states: int
    cublas_workspace_mib: dict[int, int]
    wide_mtp: WideMtp
    vision: VisionCosts
    builds: dict[str, BuildCosts]
    models: dict[str, ModelCosts]


@cache
def memory_model() -> MemoryModel:
    return load_resource("memory.yaml", MemoryModel)
