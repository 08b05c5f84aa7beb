"""One launch's live state, from its events. It never reads a clock."""

from collections import deque
from dataclasses import dataclass

from msgspec import structs

from engine_runner.families.events import (
    ContextUsed,
    Event,
    Finished,
    Prefilled,
    Started,
    Tick,
    Usage,
    is_believable,
)
from engine_runner.protocol.metrics import Activity, Phase, PrefillProgress

DECODE_WINDOW_SECONDS = 3.0
PREFILL_WINDOW_SECONDS = 5.0
HOLD_SECONDS = 0.9
"""How long a rate stands without news. An idle engine reports nothing, so silence has to mean zero."""
_LOST_AFTER_SECONDS = 15


# Live rates from the engine's ticks. The caller gives the time, so these never read a clock.


@dataclass(frozen=True)
class Rate:
    tok_s: float
    seconds: float
    end: float


class _Window:
    """The fewest latest intervals that span `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._intervals: deque[tuple[float, int]] = deque()

    def add(self, seconds: float, tokens: int, end: float) -> Rate:
        self._intervals.append((seconds, tokens))
        span = sum(length for length, _ in self._intervals)
        while span - self._intervals[0][0] >= self._seconds:
            span -= self._intervals.popleft()[0]
        return Rate(sum(count for _, count in self._intervals) / span, span, end)

    def clear(self) -> None:
        self._intervals.clear()


def _standing(rate: Rate | None, now: float, hold: float) -> Rate | None:
    return rate if rate and abs(now - rate.end) < hold else None  # the clock may have been set back


class DecodeMeter:
    """Counts only ticks with decoding at both ends. The first and last are part idle, and would read low."""

    def __init__(self) -> None:
        self._window = _Window(DECODE_WINDOW_SECONDS)
        self._was_decoding = False
        self._measured = False
        self._rate: Rate | None = None
        self._hold = HOLD_SECONDS

    def tick(self, tick: Tick) -> None:
        if self._was_decoding and tick.decoding and tick.seconds > 0:
            self._rate = self._window.add(tick.seconds, tick.decode_tokens, tick.time)
            self._measured = True
            self._hold = max(HOLD_SECONDS, 1.5 * tick.seconds)
        else:
            self._window.clear()
        self._was_decoding = tick.decoding

    def finish(self, usage: Usage, now: float) -> None:
        """The last open request has ended. One too short for a whole tick shows its own rate for a moment."""
        if not self._measured and usage.decode_tok_s and usage.decode_seconds:
            self._rate = Rate(usage.decode_tok_s, usage.decode_seconds, now)
        self._was_decoding = self._measured = False
        self._hold = HOLD_SECONDS

    def read(self, now: float) -> Rate | None:
        return _standing(self._rate, now, self._hold)


class PrefillMeter:
    """The engine counts a prompt in whole chunks, so the rate is taken from one chunk's end to another's."""

    def __init__(self) -> None:
        self._window = _Window(PREFILL_WINDOW_SECONDS)
        self._usual_tok_s: float | None = None
        self._afterglow: Rate | None = None
        self._measured = False
        self._began: float | None = None
        self._reset()

    def _reset(self) -> None:
        self._window.clear()
        self._tok_s: float | None = None
        self._done = 0
        self._uncounted_seconds = 0.0
        self._advanced: float | None = None
        self._reported: Prefilled | None = None

    def begin(self, now: float) -> None:
        """A prompt is being read. Safe to repeat."""
        if self._began is None:
            self._began = now

    def end(self) -> None:
        self._began = None
        self._reset()

    def tick(self, tick: Tick) -> None:
        if not tick.prefilling:
            self.end()
            return
        self.begin(tick.time)
        if self._advanced is None:
            # Part of the first tick passed before the prompt arrived.
            self._uncounted_seconds = max(0.0, tick.time - (self._began or 0))
        else:
            self._uncounted_seconds += tick.seconds
        if not tick.prefill_tokens:
            return
        if self._uncounted_seconds > tick.seconds / 2:
            self._measure(self._window.add(self._uncounted_seconds, tick.prefill_tokens, tick.time).tok_s)
        if self._advanced is None:
            self._window.clear()  # the first chunk ended some time before its tick, so it reads low
        self._done += tick.prefill_tokens
        self._uncounted_seconds, self._advanced = 0.0, tick.time

    def report(self, progress: Prefilled) -> None:
        self.begin(progress.time)
        self._reported = progress
        if progress.tok_s:
            self._measure(progress.tok_s)
            self._advanced = progress.time

    def _measure(self, tok_s: float) -> None:
        self._tok_s, self._measured = tok_s, True

    def finish(self, usage: Usage, now: float) -> None:
        """A prompt too short to be seen live shows its rate for a moment when its request ends."""
        if usage.prefill_tok_s and usage.prefill_seconds:
            if not self._measured:
                self._afterglow = Rate(usage.prefill_tok_s, usage.prefill_seconds, now)
            if usage.prefill_seconds >= 0.5:
                self._usual_tok_s = usage.prefill_tok_s
        self._measured = False

    def read(self, now: float) -> float | None:
        """None while a prompt is being read and the engine has not yet counted any of it."""
        if self._began is not None:
            return self._tok_s
        afterglow = _standing(self._afterglow, now, HOLD_SECONDS)
        return afterglow.tok_s if afterglow else 0.0

    def progress(self, now: float, likely_totals: tuple[int, ...]) -> PrefillProgress | None:
        """Without a total from the engine, take the smallest likely one that has not been passed."""
        if self._began is None:
            return None
        reported = self._reported
        done = reported.done_tokens if reported else self._done
        total = reported.total_tokens if reported else next((n for n in likely_totals if n > done), None)
        if not total:
            return PrefillProgress(done_tokens=done)
        left = None
        if tok_s := self._tok_s or self._usual_tok_s:
            left = round((total - done) / tok_s - (now - (self._advanced or self._began)), 1)
        return PrefillProgress(
            done_tokens=done,
            total_tokens=total,
            fraction=min(1.0, done / total),
            seconds_left=left if left is not None and left >= 0 else None,
            estimated=not (reported and reported.exact),
        )


@dataclass(frozen=True)
class Reading:
    decode_tok_s: float | None = None
    prefill_tok_s: float | None = None
    activity: Activity | None = None
    places: int | None = None
    """How many requests the engine works on before it queues one. None if it does not tell."""
    writers: int = 0
    """How many replies it is writing."""
    written_tokens: int | None = None
    """All that it has counted since its launch."""
    context_tokens: int | None = None
    """Of the request in progress, where the engine tells."""


class Tracker:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._decode = DecodeMeter()
        self._prefill = PrefillMeter()
        self._open: dict[int, float] = {}
        self._ended: deque[int] = deque(maxlen=64)
        self._tick: Tick | None = None
        self._heard = 0.0
        self._context_tokens: int | None = None
        self._is_context_live = False
        self._written_tokens = 0

    @property
    def working(self) -> bool:
        return bool(self._open or self.running)

    @property
    def running(self) -> int:
        return self._tick.running if self._tick else min(len(self._open), self._concurrency)

    def feed(self, event: Event) -> Finished | None:
        """Gives each request's ending once, though NInfer logs a cancelled one twice."""
        if not is_believable(event):
            return None
        if isinstance(event, Tick) and self._open and not (event.running or event.waiting):
            self._decode.tick(event)
            self._tick = None
            return None  # it was taken just before a request that we already know of
        self._heard = event.time
        match event:
            case Tick():
                self._tick = event
                self._written_tokens += event.decode_tokens
                self._decode.tick(event)
                self._prefill.tick(event)
            case Started():
                if not self._open:
                    self._tick = None
                    self._prefill.begin(event.time)
                self._open[event.request_id] = event.time
            case Prefilled() if self.working:
                self._prefill.report(event)
            case ContextUsed() if self.working:
                self._context_tokens = event.tokens
                self._is_context_live = True
            case Finished() if event.request_id not in self._ended:
                return self._finish(event)
        return None

    def _finish(self, event: Finished) -> Finished:
        self._ended.append(event.request_id)
        self._is_context_live = False
        had_the_only_place = self._concurrency == 1 and event.request_id == next(iter(self._open), None)
        started = self._open.pop(event.request_id, None)
        usage = event.usage if is_believable(event.usage) else Usage()
        if usage.prompt_tokens is not None:
            self._context_tokens = usage.prompt_tokens + (usage.output_tokens or 0)
        self._prefill.finish(usage, event.time)
        if not self._open and (started is not None or usage.output_tokens):
            self._tick = None
            self._decode.finish(usage, event.time)
            self._prefill.end()
        elif had_the_only_place:  # what it had read is no part of the next prompt
            self._prefill.end()
        return structs.replace(event, started=started, usage=usage)

    def forget_lost(self, now: float) -> None:
        """With no client waiting and the engine long silent, an ending was missed."""
        if self.working and abs(now - self._heard) > _LOST_AFTER_SECONDS:
            self._open.clear()
            self._tick = None
            self._prefill.end()

    def read(self, now: float, at_gateway: int = 0, likely_totals: tuple[int, ...] = ()) -> Reading:
        """`at_gateway` counts the open requests, some of which the engine may not have taken yet."""
        tick, running = self._tick, self.running
        waiting = max(tick.waiting if tick else len(self._open) - running, at_gateway - running)
        progress = self._prefill.progress(now, likely_totals)
        phase: Phase = "idle"
        if tick and tick.decoding:
            phase = "decode"
        elif running:
            phase = "prefill"
        elif waiting:
            phase = "waiting"
        decode, prefill = self._decode.read(now), self._prefill.read(now)
        activity = Activity(
            phase=phase,
            running=running,
            waiting=waiting,
            prefill=progress,
            decode_window_seconds=round(decode.seconds, 3) if decode else None,
            decode_window_end=round(decode.end, 3) if decode else None,
            context_used_tokens=self._context_tokens,
        )
        return Reading(
            decode_tok_s=round(decode.tok_s, 2) if decode else 0.0,
            prefill_tok_s=prefill and round(prefill, 2),
            activity=activity,
            places=max(1, tick.running) if tick and tick.waiting else max(self._concurrency, running),
            writers=tick.running - tick.prefilling if tick else 0,
            written_tokens=self._written_tokens,
            context_tokens=self._context_tokens if self._is_context_live else None,
        )
