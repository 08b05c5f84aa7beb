"""Operations on profiles, and on what fits this machine."""

from typing import Literal

from msgspec import Struct, field

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.operation import CallersOperation, Operation
from engine_runner.protocol.serving import EngineKind
from engine_runner.protocol.snapshot import Notice

LEAST_CONTEXT = 49_152
"""Oh My Pi's first request is about 17,000 tokens, and with 24,576 it tries to compact on every turn."""

OptionValue = str | int | float | bool | None
"""`off`, False and None remove an option."""

Origin = Literal["published", "user", "variable", "step-down", "app"]

Verdict = Literal["fits", "tight", "steps_down", "too_large", "unknown"]
"""`tight` fits by less than the estimate's error. `steps_down` fits only with less context or concurrency."""


def short_context(tokens: int) -> Notice | None:
    if not 0 < tokens < LEAST_CONTEXT:
        return None
    return Notice(
        Code.SHORT_CONTEXT,
        f"A context of {tokens:,} tokens is short for a coding agent.",
        f"Oh My Pi's first request is about 17,000 tokens; it works well from {LEAST_CONTEXT:,}.",
    )


class Fit(Struct, frozen=True, kw_only=True):
    """An estimate of a profile's memory against what is free. Unknown is None."""

    profile: str
    verdict: Verdict
    context_tokens: int | None = None
    largest_context_tokens: int | None = None
    native_context_tokens: int | None = None
    """The most that the model takes."""
    vram_bytes: int | None = None
    weights_bytes: int | None = None
    runtime_bytes: int | None = None
    """KV pool, states in use, workspace and CUDA graphs."""
    spare_state_bytes: int | None = None
    overhead_bytes: int | None = None
    free_vram_bytes: int | None = None
    pinned_ram_bytes: int | None = None
    free_ram_bytes: int | None = None
    ram_fits: bool | None = None
    step_down_context_tokens: int | None = None
    """What a step-down would serve, with room left for the desktop."""
    step_down_vram_bytes: int | None = None
    step_down_concurrency: int | None = None
    """Set only if a step-down would lower it."""

    @property
    def kept_tokens(self) -> int:
        """The context that can be had in the memory that is free."""
        largest = self.step_down_context_tokens or self.largest_context_tokens or 0
        return min(self.context_tokens or largest, largest)

    @property
    def kept_in_words(self) -> str:
        words = f"about {self.kept_tokens:,} tokens of context"
        if self.step_down_concurrency is None:
            return words
        requests = (
            "one request" if self.step_down_concurrency == 1 else f"{self.step_down_concurrency} requests"
        )
        return f"{words} and {requests} at a time"


class FitReport(Struct, frozen=True, kw_only=True):
    gpu_uuid: str | None = None
    gpu_name: str | None = None
    free_vram_bytes: int | None = None
    """With the running engine's own memory counted as free."""
    free_ram_bytes: int | None = None
    holders: str = ""
    fits: tuple[Fit, ...] = ()
    best_profile: str | None = None
    """The best one for the engine and model that are set up."""
    best_lane: str | None = None
    best_lane_fit: Fit | None = None


class ProfileSummary(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    summary: str = ""
    engine: EngineKind | None = None
    built_in: bool
    based_on: str | None = None
    active: bool = False
    context_tokens: int | None = None
    suits_engine: bool | None = None
    """Whether it can start with the engine and model that are set up; None before set-up."""
    problem: Problem | None = None
    """Why it cannot."""
    suits_card: bool = True
    """False for one that was published for another card or model."""


class OptionInfo(Struct, frozen=True, kw_only=True):
    name: str
    about: str
    type: Literal["switch", "integer", "number", "text", "path"]
    words: tuple[str, ...] = ()
    """The values allowed besides a number; for a text, the only ones."""
    least: int | None = None
    most: int | None = None
    value: str | None = None
    """`on` for a switch that is given; None for an option that is not."""
    origin: Origin | None = None
    arguments: tuple[str, ...] | None = None
    """As the engine that is set up gets it: empty if it is left out, None if there is no such engine."""


class Running(Struct, frozen=True, kw_only=True):
    """How the engine runs a profile just now."""

    context_tokens: int
    """As the profile's option counts it, which on llama.cpp is for all requests together."""
    tokens_per_request: int
    step_down: str = ""
    """A sentence on what this launch has lowered."""


class ProfileDetails(Struct, frozen=True, kw_only=True):
    profile: ProfileSummary
    source: str | None = None
    path: str | None = None
    options: tuple[OptionInfo, ...] = ()
    context_option: str = "max-context"
    concurrency_option: str = "max-concurrency"
    extra_arguments: tuple[str, ...] = ()
    command: tuple[str, ...] | None = None
    """What the next start would run, with placeholders for the port and the secrets."""
    environment: dict[str, str] = {}
    """What the app adds to the engine's environment."""
    notices: tuple[Notice, ...] = ()
    running: Running | None = None
    """Set while the engine is ready, and was started with this profile as it now stands."""


class ListProfiles(CallersOperation[tuple[ProfileSummary, ...]], frozen=True):
    operation = "profiles.list"


class ShowProfile(CallersOperation[ProfileDetails], frozen=True):
    """The profile with that id, or the active one."""

    operation = "profiles.show"
    id: str | None = None


class ListOptions(Operation[tuple[OptionInfo, ...]], frozen=True):
    """Every option that a profile can hold; by default, for the engine that is set up."""

    operation = "profiles.options"
    engine: EngineKind | None = None


class CopyProfile(CallersOperation[ProfileDetails], frozen=True):
    operation = "profiles.copy"
    source: str
    id: str
    options: dict[str, OptionValue] = field(default_factory=dict)
    title: str | None = None


class ChangeProfile(CallersOperation[ProfileDetails], frozen=True):
    operation = "profiles.change"
    id: str
    options: dict[str, OptionValue] = field(default_factory=dict)
    reset: tuple[str, ...] = ()
    """Options that go back to their published values."""
    extra_arguments: str | None = None
    """Replaces the old ones. Written as on a command line."""
    title: str | None = None


class ReadProfileText(Operation[str], frozen=True):
    """The file of one of the user's profiles, also if it has a mistake in it."""

    operation = "profiles.read"
    id: str


class WriteProfileText(CallersOperation[ProfileDetails], frozen=True):
    """Replace that file, if the text is a valid profile."""

    operation = "profiles.write"
    id: str
    text: str


class ImportProfile(CallersOperation[ProfileDetails], frozen=True):
    """Make a profile from a command line or a script. Nothing in it is run."""

    operation = "profiles.import"
    id: str
    text: str
    script_folder: str | None = None
    """Where the script was read from."""


class Recipe(Struct, frozen=True):
    name: str
    about: str
    text: str
    """What `ImportProfile` takes."""


class ListRecipes(Operation[tuple[Recipe, ...]], frozen=True):
    """Those in the `configs` folder of the engine in use."""

    operation = "profiles.recipes"


class UseProfile(CallersOperation[ProfileDetails], frozen=True):
    """Serve with this profile from the next start, at its full size. A running engine is left alone."""

    operation = "profiles.use"
    id: str


class RemoveProfile(Operation[None], frozen=True):
    operation = "profiles.remove"
    id: str


class EstimateFit(CallersOperation[FitReport], frozen=True):
    """For one profile, perhaps with changed options, or for all."""

    operation = "profiles.fit"
    id: str | None = None
    options: dict[str, OptionValue] = field(default_factory=dict)
