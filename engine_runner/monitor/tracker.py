"""One launch's live state, from its events. It never reads a clock."""

from collections import deque
from dataclasses import dataclass

from msgspec import structs

from engine_runner.monitor.events import (
    ContextUsed,
    Event,
    Finished,
    Prefilled,
    Started,
    Tick,
    Usage,
    is_believable,
)
from engine_runner.monitor.rates import DecodeMeter, PrefillMeter
from engine_runner.protocol.metrics import Activity, Phase

_LOST_AFTER_SECONDS = 15


@dataclass(frozen=True)
class Reading:
    decode_tok_s: float | None = None
    prefill_tok_s: float | None = None
    activity: Activity | None = None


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
            case Finished() if event.request_id not in self._ended:
                return self._finish(event)
        return None

    def _finish(self, event: Finished) -> Finished:
        self._ended.append(event.request_id)
        started = self._open.pop(event.request_id, None)
        usage = event.usage if is_believable(event.usage) else Usage()
        if usage.prompt_tokens is not None:
            self._context_tokens = usage.prompt_tokens + (usage.output_tokens or 0)
        self._prefill.finish(usage, event.time)
        if not self._open and (started is not None or usage.output_tokens):
            self._tick = None
            self._decode.finish(usage, event.time)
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
        return Reading(round(decode.tok_s, 2) if decode else 0.0, prefill and round(prefill, 2), activity)
