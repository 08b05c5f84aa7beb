"""What an engine reports, in the same words for every build. Times are seconds since the epoch."""

from typing import Protocol

from msgspec import Struct, structs

from engine_runner.protocol.history import RequestOutcome, Spoiled

_CLOCK_SKEW_SECONDS = 5
_LARGEST_FIGURE = 10**9
_SHORTEST_TICK_SECONDS = 1e-6


class Tick(Struct, frozen=True, kw_only=True):
    """The tokens of the interval that ended at `time`, and the requests as they stood then."""

    time: float
    seconds: float
    decode_tokens: int = 0
    prefill_tokens: int = 0
    running: int = 0
    prefilling: int = 0
    waiting: int = 0

    @property
    def decoding(self) -> bool:
        return self.running > self.prefilling


class Started(Struct, frozen=True):
    time: float
    request_id: int


class Prefilled(Struct, frozen=True, kw_only=True):
    """How much of the uncached part of a prompt has been read."""

    time: float
    done_tokens: int
    total_tokens: int
    exact: bool
    tok_s: float | None = None
    """Given by an engine whose ticks do not count prompt tokens."""


class ContextUsed(Struct, frozen=True):
    time: float
    tokens: int


class Usage(Struct, frozen=True, kw_only=True):
    """The engine's figures for one request, named as in `RequestRecord`."""

    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    queue_seconds: float | None = None
    prefill_seconds: float | None = None
    decode_seconds: float | None = None
    first_token_seconds: float | None = None
    total_seconds: float | None = None
    prefill_tok_s: float | None = None
    decode_tok_s: float | None = None
    draft_acceptance: float | None = None


class Finished(Struct, frozen=True):
    time: float
    request_id: int
    outcome: RequestOutcome
    usage: Usage = Usage()
    started: float | None = None
    spoiled: Spoiled | None = None
    """What the engine says that it found wrong, and put right."""


Event = Tick | Started | Prefilled | ContextUsed | Finished


def is_believable(report: Event | Usage) -> bool:
    """A damaged line can hold figures that overflow a rate, a date or the history's columns."""
    if isinstance(report, Tick) and 0 < report.seconds < _SHORTEST_TICK_SECONDS:
        return False
    return all(
        0 <= figure <= _LARGEST_FIGURE
        for name, figure in structs.asdict(report).items()
        if isinstance(figure, int | float) and name not in ("time", "started", "request_id")
    )


def engine_time(stamp: float, now: float) -> float:
    """The engine's own time for a report, unless its clock is far off ours, as a container's can be."""
    return stamp if abs(now - stamp) <= _CLOCK_SKEW_SECONDS else now


def ratio(count: float | None, per: float | None) -> float | None:
    return count / per if count is not None and per else None


def ninfer_usage(
    *,
    prompt: int | None,
    cached: int | None,
    output: int | None,
    prefill: float | None,
    decode: float | None,
    first_token: float | None,
    total: float | None,
    queue: float | None = None,
    preparing: float = 0,
    acceptance: float | None = None,
) -> Usage:
    """Fill in what follows from NInfer's counts and seconds. Its prefill also makes the first token."""
    if not output:
        # Dropped during prefill: the engine still names the whole prompt, so a rate would flatter it.
        return Usage(prompt_tokens=prompt, cached_tokens=cached, output_tokens=output, total_seconds=total)
    if queue is None and first_token is not None and prefill is not None:
        queue = max(0.0, first_token - prefill - preparing)
    return Usage(
        prompt_tokens=prompt,
        cached_tokens=cached,
        output_tokens=output,
        queue_seconds=queue,
        prefill_seconds=prefill,
        decode_seconds=decode,
        first_token_seconds=first_token,
        total_seconds=total,
        prefill_tok_s=ratio(prompt - (cached or 0), prefill) or None if prompt else None,
        decode_tok_s=ratio(output - 1, decode) or None,
        draft_acceptance=acceptance,
    )


class SlotReader(Protocol):
    @property
    def interval_seconds(self) -> float: ...

    def read(self, body: bytes, now: float) -> list[Event]:
        """Raises msgspec.DecodeError for a body of another shape."""
