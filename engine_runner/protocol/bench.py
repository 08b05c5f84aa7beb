"""What `bench` and `bench --tune` are asked, and what they find. `--json` prints these."""

from typing import Literal

from msgspec import Struct

from engine_runner.protocol.serving import FamilyName

Measure = Literal["decode_code", "decode_prose", "prefill", "first_token_cold", "first_token_warm"]
TrialOptions = dict[str, str | int | bool]


class BenchPlan(Struct, frozen=True, kw_only=True):
    depths: tuple[int, ...] = ()
    """Prompt lengths in tokens. Empty picks some that suit the served context."""
    runs: int = 3
    output_tokens: int | None = None
    """None picks a length that suits the model."""


class Figure(Struct, frozen=True, kw_only=True):
    """One measure at one depth, over all runs."""

    measure: Measure
    depth: int
    prompt_tokens: int
    """The prompt's real length, which is close to `depth`."""
    unit: Literal["tok/s", "s"]
    median: float
    low: float
    high: float
    samples: tuple[float, ...]
    draft_acceptance: float | None = None
    cache_reuse: float | None = None


class BenchSetting(Struct, frozen=True, kw_only=True):
    """What was measured, with nothing that identifies the user."""

    date: str
    app_version: str
    family: FamilyName
    model: str
    profile: str | None
    context_tokens: int
    hardware: str
    system: str


class BenchResult(Struct, frozen=True, kw_only=True):
    setting: BenchSetting
    plan: BenchPlan
    figures: tuple[Figure, ...]
    method: str
    notes: tuple[str, ...] = ()
    """What a reader should know before trusting the figures."""


class Trial(Struct, frozen=True, kw_only=True):
    """One set of options. `turn_seconds` is the time for a stated turn at the measured rates."""

    label: str
    options: TrialOptions = {}
    """The changes from the user's profile; empty for the profile itself."""
    turn_seconds: tuple[float, ...] = ()
    decode_tok_s: float | None = None
    prefill_tok_s: float | None = None
    gain: float | None = None
    """How much faster than the profile itself: 0.1 is 10%."""
    rejected: str | None = None
    """Why it cannot be used: it does not start, or it serves a smaller context."""


class TuneResult(Struct, frozen=True, kw_only=True):
    setting: BenchSetting
    trials: tuple[Trial, ...]
    """The user's profile first."""
    winner: Trial | None
    """Set only when its gain is beyond the noise."""
    verdict: str
    method: str
    notes: tuple[str, ...] = ()
