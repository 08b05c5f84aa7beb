"""Live figures. Unknown is None, never 0."""

from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from engine_runner.protocol.history import ColdCause, RequestKind, RequestRecord
from engine_runner.protocol.operation import Operation

Throttle = Literal["power", "heat", "hardware"]
"""Why a card lowers its clocks. Most cards sit at their `power` limit under load, which is no fault."""

Phase = Literal["idle", "waiting", "prefill", "decode"]

Stage = Literal["waiting", "loading", "reading", "thinking", "answering"]
WaitingFor = Literal["load", "other_model", "warm_up", "restore", "turn"]
"""
load         The model is being loaded, or the engine woken.
other_model  The card holds another model, which is still in use.
warm_up      A warm-up is reading the beginning of its prompt.
restore      Its conversation is being brought back into the cache.
turn         Other turns have the engine. The wait may be at the gateway or in the engine's queue.
"""

LONGEST_SERIES_SECONDS = 3600


class Gpu(Struct, frozen=True, kw_only=True):
    uuid: str
    name: str | None = None
    used_bytes: int | None = None
    total_bytes: int | None = None
    free_bytes: int | None = None
    """Less than `total_bytes - used_bytes` by what the driver reserves."""
    compute_capability: tuple[int, int] | None = None
    driver_version: str | None = None
    cuda_version: tuple[int, int] | None = None
    """The newest CUDA that the driver supports."""

    engine_bytes: int | None = None
    other_bytes: int | None = None
    """With `engine_bytes` it makes up `used_bytes`."""
    split_derived: bool = False
    """The system gives no figure for each process, so `engine_bytes` is the rise while the engine loaded."""
    shared_bytes: int | None = None
    """System memory that Windows lends the engine as GPU memory, pinned buffers included."""

    load_percent: int | None = None
    temperature_c: int | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    clock_mhz: int | None = None
    throttled_by: tuple[Throttle, ...] | None = None


class PrefillProgress(Struct, frozen=True, kw_only=True):
    """How far the engine has read the part of a prompt that was not in its cache."""

    done_tokens: int
    total_tokens: int | None = None
    fraction: float | None = None
    seconds_left: float | None = None
    estimated: bool = False
    """The engine does not report one of the counts, so it is worked out from the request's size or rate."""


class OpenRequest(Struct, frozen=True, kw_only=True):
    """A turn that is running or waiting."""

    number: int
    client: str
    began: float
    """In seconds since the epoch."""
    kind: RequestKind | None = None
    conversation: str | None = None
    """As in the history."""
    session: str | None = None
    """The agent's own id for the conversation."""
    project: str | None = None
    """The agent's working folder, as the agent spells it."""
    name: str = ""
    """What to call it: the last part of that folder, or else its client. Safe to print, like `sentence`."""
    stage: Stage = "waiting"
    sentence: str = ""
    """What it is doing, in everyday words."""
    waiting_for: WaitingFor | None = None
    behind: str | None = None
    """What to call the turn that it waits for."""
    reading: PrefillProgress | None = None
    """Also where a warm-up reads its beginning for it. That warm-up is then not listed."""
    cold_cause: ColdCause | None = None
    """Why it is expected to be cold."""
    cold_detail: str | None = None
    thinking: bool = False
    answering: bool = False
    """Some of the answer's text has come."""
    thinking_tokens: int | None = None
    answer_tokens: int | None = None
    """With those of its tool calls."""
    tokens_estimated: bool = False
    """The engine has not counted the tokens of this turn alone."""
    tok_s: float | None = None
    """How fast it is being read or written."""
    prefill_tok_s: float | None = None
    """How fast its prompt was last seen to be read."""
    first_token_seconds: float | None = None
    context_tokens: int | None = None
    """Its prompt, and its reply so far."""
    context_estimated: bool = True

    @property
    def is_waiting(self) -> bool:
        return self.stage in ("waiting", "loading")


class Activity(Struct, frozen=True, kw_only=True):
    """What the engine is doing now, beyond the two headline rates."""

    phase: Phase = "idle"
    running: int | None = None
    waiting: int | None = None
    prefill: PrefillProgress | None = None
    decode_window_seconds: float | None = None
    """The stretch of time that the live decode rate covers; None while nothing is decoded."""
    decode_window_end: float | None = None
    """When that stretch ended, in seconds since the epoch."""
    context_used_tokens: int | None = None
    """Of the request in progress where the engine tells, else of the last one."""
    first_token_seconds: float | None = None
    """Of the last request that produced a token, like the two shares below."""
    cache_reuse: float | None = None
    """The share of the prompt that came from the cache, from 0 to 1."""
    draft_acceptance: float | None = None
    """The share of drafted tokens that were accepted, from 0 to 1."""
    last_request: RequestRecord | None = None
    """Changes once the next request is in the history."""
    requests: tuple[OpenRequest, ...] = ()
    last_turn: RequestRecord | None = None
    """The last request of the user's own work: no title, warm-up or the like, if there has been another."""
    last_decode_tok_s: float | None = None
    """Of the last turn that a client asked for."""


class Point(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One step of the charts. A rate is the mean over the part of the step in which it was above zero."""

    time: float
    """When the step begins, in seconds since the epoch."""
    decode_tok_s: float | None = None
    prefill_tok_s: float | None = None
    used_bytes: float | None = None
    engine_bytes: float | None = None
    load_percent: float | None = None
    temperature_c: float | None = None
    power_watts: float | None = None


class Mark(Struct, frozen=True):
    time: float
    kind: Literal["start", "restart", "stop", "sleep", "pause"]


class Series(Struct, frozen=True, kw_only=True):
    """Evenly spaced points up to `now`, oldest first, for the engine's card. None is a gap in a line."""

    seconds: int
    step_seconds: int
    now: float
    points: tuple[Point, ...]
    marks: tuple[Mark, ...]
    """Every mark of the whole span, also in a partial read."""

    def next_read(self) -> "ReadSeries":
        """The request for only what is new, to be passed through `extended`."""
        return ReadSeries(self.seconds, self.points[-1].time if self.points else None)

    def extended(self, newer: "Series") -> "Series":
        if newer.seconds != self.seconds or not newer.points:
            return newer
        oldest = newer.now - newer.seconds - newer.step_seconds
        kept = (point for point in self.points if oldest < point.time < newer.points[0].time)
        return structs.replace(newer, points=(*kept, *newer.points))


class ReadSeries(Operation[Series], frozen=True):
    """The charts' last `seconds`, in at most about 300 points; with `since`, only the steps from then on."""

    operation = "metrics.series"
    seconds: Annotated[int, Meta(ge=60, le=LONGEST_SERIES_SECONDS)] = 60
    since: float | None = None


def _added_up(cards: list[Gpu]) -> Gpu:
    """Memory and power are summed, and load and heat are those of the card that has most."""

    def over_all(how: Callable[[list[float]], float], field: str) -> float | None:
        values = [getattr(card, field) for card in cards]
        return None if None in values else how(values)

    sums = ("used_bytes", "total_bytes", "free_bytes", "engine_bytes", "other_bytes")
    return structs.replace(
        cards[0],
        name=" and ".join(card.name or card.uuid for card in cards),
        split_derived=any(card.split_derived for card in cards),
        throttled_by=next(filter(None, (card.throttled_by for card in cards)), cards[0].throttled_by),
        **{field: over_all(sum, field) for field in (*sums, "power_watts", "power_limit_watts")},
        **{field: over_all(max, field) for field in ("load_percent", "temperature_c")},
    )


def shown_gpu(gpus: tuple[Gpu, ...], engine_uuid: str | None) -> Gpu | None:
    """The card that the figures are about: the engine's, or else the one with the most memory.

    The cards that a bound engine is spread over are added up as one.
    """
    if engine_uuid and len(used := [gpu for gpu in gpus if gpu.engine_bytes]) > 1:
        return _added_up(sorted(used, key=lambda gpu: gpu.uuid != engine_uuid))
    return max(gpus, key=lambda gpu: (gpu.uuid == engine_uuid, gpu.total_bytes or 0), default=None)
