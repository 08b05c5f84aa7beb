"""NInfer's memory model, as pure arithmetic. resources/memory.yaml has its formula and its sources."""

from dataclasses import dataclass, field
from functools import cache

from msgspec import Struct

from engine_runner.catalogue.builds import BuildKind, build_table, typical_build, vocabulary
from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.model_header import ModelHeader
from engine_runner.profiles.options import HYBRID_CACHE, Options, number
from engine_runner.profiles.profile import Profile

MIB = 2**20
_PAGE_TOKENS = 64
LEAST_MODEL_BYTES = 2**30
# For each cached value. The block formats hold 32 values in 34 or 18 bytes.
_LLAMA_CACHE_BYTES = {"f32": 4, "q8_0": 34 / 32, "q4_0": 18 / 32}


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


class Pinning(Struct, frozen=True, forbid_unknown_fields=True):
    left_free_mib: int
    windows_own_mib: int
    least_cache_mib: int


class MemoryModel(Struct, frozen=True, forbid_unknown_fields=True):
    cuda_context_mib: int
    desktop_mib: dict[str, int]
    driver_reserve_mib: int
    further_card_mib: int
    pinning: Pinning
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


@dataclass(frozen=True)
class Workload:
    """What the memory model needs besides the options."""

    costs: ModelCosts
    weights_offset_bytes: int = 0
    """How much heavier this model is than the official file."""
    spare_states: bool = True
    build: BuildCosts = field(default_factory=BuildCosts)
    measured: MeasuredCosts | None = None
    mapped_bytes: int = 0
    """Weights that the build keeps in pinned RAM."""


@dataclass(frozen=True, kw_only=True)
class Estimate:
    weights_bytes: int
    runtime_bytes: int
    """The calculator's runtime reservation: KV pool, states in use, workspace and CUDA graphs."""
    spare_state_bytes: int = 0
    """The context cache's states in VRAM. A server reserves them too; the calculator does not."""
    overhead_bytes: int
    """The CUDA context, and what the engine leaves free beside its pool."""
    bytes_per_token: float
    pinned_bytes: int = 0

    @property
    def vram_bytes(self) -> int:
        return self.weights_bytes + self.runtime_bytes + self.spare_state_bytes + self.overhead_bytes


def model_key(model: ModelHeader) -> str | None:
    """The model's row in the memory model."""
    name = model.model_id.lower()
    return next((key for key in memory_model().models if model.format != "gguf" and key in name), None)


def workload_of(
    profile: Profile, model: ModelHeader | None = None, build: BuildKind | None = None
) -> Workload | None:
    """None for a model that nobody has measured. The model and the build default to the profile's own."""
    base = profile.base
    key = model_key(model) if model else (base.model if base else "27b")
    if not vocabulary(profile.engine).kv_pool or key is None:
        return None
    costs = memory_model().models[key]
    size, bundle = (base.model_bytes, base.model_bundle) if base else (None, "plain")
    if model and model.size_bytes >= LEAST_MODEL_BYTES:
        size, bundle = model.size_bytes, "dflash2" if "dflash2" in model.components else "plain"
    offset = size - costs.file_bytes.get(bundle, costs.file_bytes["plain"]) if size else 0
    build = build or (
        typical_build(base.families[0], base.build) if base else typical_build(build_table().usual)
    )
    own = memory_model().builds[build.memory] if build.memory else BuildCosts()
    return Workload(
        costs,
        weights_offset_bytes=offset + (base.vram_correction_mib * MIB if base else 0),
        spare_states=build.spare_states,
        build=own,
        measured=own.models.get(key),
        mapped_bytes=base.host_mapped_mib * MIB if base else 0,
    )


def pages(tokens: int) -> int:
    return -(-tokens // _PAGE_TOKENS)


def pool_tokens(options: Options) -> int:
    """An automatic pool must hold at least one whole context."""
    return number(options, "kv-capacity", number(options, "max-context", 8192))


def own_headroom_bytes(options: Options) -> int:
    """What the engine itself insists on leaving free as it starts: a durable build, or an automatic pool."""
    mib = number(options, "admission-headroom-mib")
    if options.get("kv-capacity") == "auto":
        mib = max(mib, number(options, "kv-headroom-mib", memory_model().auto_pool_headroom_mib))
    return mib * MIB


def estimate(options: Options, load: Workload) -> Estimate | None:
    """None if the drafter or the KV type has not been measured on this model."""
    constants, costs = memory_model(), load.costs
    drafter = costs.drafters.get(options.get("spec", "none"))
    kv_bytes = costs.kv_bytes.get(options.get("kv-dtype", "bf16"))
    if drafter is None or kv_bytes is None:
        return None
    tokens, lanes = pool_tokens(options), number(options, "max-concurrency", 1)
    per_token = kv_bytes * drafter.kv_factor
    runtime = per_token * (pages(tokens) * _PAGE_TOKENS) + drafter.state_per_token * tokens
    runtime += lanes * _request_bytes(options, load, drafter) + _graph_bytes(options, load, drafter)
    runtime += _workspace_bytes(options, load)

    weights = _weights_bytes(options, load, drafter)
    if "vision" in options and options.get("vision-residency", "resident") == "resident":
        weights += constants.vision.tower_mib * MIB
        runtime += 0 if load.measured else constants.vision.scratch_mib * MIB
    elif "vision" in options:
        runtime += constants.vision.overlay_mib * MIB

    caches = load.spare_states and "no-prefix-reuse" not in options
    spare = number(options, "device-state-slots", lanes) * _state_bytes(options, costs) if caches else 0
    reserve = load.build.explicit_pool_reserve_mib if number(options, "kv-capacity") else 0
    return Estimate(
        weights_bytes=weights,
        runtime_bytes=round(runtime),
        spare_state_bytes=spare,
        overhead_bytes=(constants.cuda_context_mib + reserve) * MIB + own_headroom_bytes(options),
        bytes_per_token=per_token + drafter.state_per_token,
        pinned_bytes=load.mapped_bytes + (host_cache_bytes(options, load) if caches else 0),
    )


def estimate_gguf(options: Options, model: ModelHeader) -> Estimate | None:
    """Weights and KV cache with every layer on the card. llama.cpp's own buffers are not counted."""
    if not model.kv_values_per_token:
        return None
    sides = (_LLAMA_CACHE_BYTES.get(options.get(f"cache-type-{side}", ""), 2) for side in "kv")
    per_token = model.kv_values_per_token * sum(sides) / 2
    return Estimate(
        weights_bytes=model.size_bytes,
        runtime_bytes=round(per_token * (number(options, "ctx-size") or model.context_tokens or 0)),
        overhead_bytes=memory_model().cuda_context_mib * MIB,
        bytes_per_token=per_token,
    )


def host_cache_bytes(options: Options, load: Workload | None) -> int:
    constants = memory_model()
    if budget := options.get("host-context-mib"):
        return round(float(budget) * MIB)
    if HYBRID_CACHE & options.keys():
        return constants.default_host_kv_mib * MIB
    state = _state_bytes(options, load.costs if load else constants.models["27b"])
    states = number(options, "host-state-slots", constants.default_host_states)
    return number(options, "host-kv-mib", constants.default_host_kv_mib) * MIB + states * state


def _weights_bytes(options: Options, load: Workload, drafter: Drafter) -> int:
    has_head = "lm-head-draft" in options or (load.build.head_by_default and "full-draft-head" not in options)
    saved_mib = sum(mib for name, mib in load.costs.savings_mib.items() if name in options)
    head = drafter.head_bytes if has_head else 0
    return drafter.weights_bytes + load.weights_offset_bytes + head - saved_mib * MIB


def _state_bytes(options: Options, costs: ModelCosts) -> int:
    return round((costs.fp16_state_mib if "gdn-state-fp16" in options else costs.state_mib) * MIB)


def _request_bytes(options: Options, load: Workload, drafter: Drafter) -> float:
    spec, wide = options.get("spec", "none"), memory_model().wide_mtp
    if load.measured and spec in load.measured.request_mib:
        return load.measured.request_mib[spec] * MIB
    state = drafter.fixed_bytes - _state_bytes({}, load.costs) + _state_bytes(options, load.costs)
    is_wide = spec == "mtp" and number(options, "draft-tokens") >= wide.drafts
    return state + (wide.mib_per_lane * MIB if is_wide else 0)


def _graph_bytes(options: Options, load: Workload, drafter: Drafter) -> int:
    if "no-cuda-graph" in options:
        return 0
    if allowance := number(options, "cuda-graph-allowance-mib"):
        return allowance * MIB
    spec, short = options.get("spec", "none"), drafter.short_graph
    if short and number(options, "max-context", 8192) <= short.tokens:
        each = short.bytes
    else:
        each = load.build.graph_mib.get(spec, 0) * MIB or drafter.graph_bytes
    if options.get("ngram-draft-tokens") != "0":
        each += load.build.copy_graph_mib.get(spec, 0) * MIB
    return each * number(options, "max-concurrency", 1)


def _workspace_bytes(options: Options, load: Workload) -> float:
    chunk = number(options, "prefill-chunk", 1024)
    if measured := load.measured:
        context, vision = number(options, "max-context", 8192), measured.vision_workspace
        images = vision.mib * MIB * min(1, context / vision.tokens) if "vision" in options else 0
        return max(measured.chunk_token_bytes * min(chunk, context), images)
    if "prefill-cublas" not in options:
        return load.costs.workspace_bytes
    (small, small_mib), (large, large_mib) = sorted(memory_model().cublas_workspace_mib.items())
    return (small_mib + (large_mib - small_mib) * (chunk - small) / (large - small)) * MIB
