"""What an engine serves, and how it is run and stopped."""

from typing import Literal, get_args

from msgspec import Struct

EngineKind = Literal["ninfer", "llama.cpp"]
"""Which options and model files an engine takes."""
ENGINE_KINDS: tuple[EngineKind, ...] = get_args(EngineKind)
USUAL_KIND = ENGINE_KINDS[0]

FamilyName = Literal["llama.cpp", "august", "classic", "r3090", "all", "durable", "toml", "other"]
"""Engine builds that behave alike: llama.cpp, and NInfer's August builds, its later classic-dialect
builds, the RTX 3090 line, ninfer-all, omp-ninfer's engine, and the TOML dialect.
`other` is any attached OpenAI-compatible server, such as vLLM."""


class Served(Struct, frozen=True, kw_only=True):
    """All that a client's configuration depends on."""

    family: FamilyName
    model_id: str
    model_name: str
    context_tokens: int
    max_output_tokens: int
    concurrency: int = 1
    thinking: bool = False
    vision: bool = False
    text_only: bool = False
    """It is known to have no vision. Of somebody else's server, neither may be known."""
    takes_level: bool = False
    """It thinks, and its options name no level, so the setting `thinking` applies."""
    durable: bool = False
    """Conversations are checkpointed to disk."""
    starter: bool = False
    """The small model for trying things out."""
    pool_tokens: int | None = None
    """What all running requests can hold together, where that is known."""
    ends_loops: bool = False
    """The engine itself concludes thinking that goes in circles."""
    answers_now: bool = False
    """A reply that thinks can be told to go on to its answer."""
    cache_file: bool = False
    """Its whole cache is written to disk as it stops."""


class LoadProgress(Struct, frozen=True):
    phase: str
    fraction: float | None = None


class ShutdownRoute(Struct, frozen=True):
    path: str
    headers: dict[str, str]


class StopRecipe(Struct, frozen=True, kw_only=True):
    """The clean ways to stop a build, tried in this order before force. POSIX always has SIGTERM."""

    event: str | None = None
    """The name of a Windows event that the engine waits on."""
    route: ShutdownRoute | None = None
    ctrl_c_presses: int = 1
    grace_seconds: float = 10.0
