"""Applies the insights to what happens, and says each once. The caller gives the time."""

from collections import deque
from collections.abc import Sequence

from engine_runner.monitor import insights
from engine_runner.protocol.history import BENCH_CLIENT, RequestRecord
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Notice

SHOWN_SECONDS = 600.0
"""How long an insight stays up after it last held."""
QUIET_SECONDS = 3600.0
"""How long it must not have held before it is said again."""


class Advisor:
    """Its methods give the notices to post."""

    def __init__(self) -> None:
        self.launched = self.ready = 0.0
        self._earlier: deque[RequestRecord] = deque(maxlen=32)
        self._under_load: deque[Gpu] = deque(maxlen=insights.THROTTLE_READINGS)
        self._peak_clocks: dict[str, int] = {}
        self._last_held: dict[str, float] = {}
        self._shown: set[str] = set()

    def after_request(
        self,
        now: float,
        record: RequestRecord,
        served: Served,
        gpu: Gpu | None,
        past: Sequence[RequestRecord],
    ) -> list[Notice]:
        earlier = tuple(self._earlier)
        self._earlier.append(record)
        if record.client == BENCH_CLIENT:
            return []
        return self._unsaid(
            now,
            insights.cold_turn(record, earlier, self.launched),
            insights.queue_wait(record, served.concurrency, self.ready),
            insights.context_nearly_full(record, served.context_tokens),
            insights.spill(record, past, gpu) if gpu else None,
        )

    def after_reading(self, now: float, gpu: Gpu | None, *, busy: bool) -> list[Notice]:
        if gpu is None or gpu.engine_bytes == 0 or not busy:
            self._under_load.clear()
            return []
        self._under_load.append(gpu)
        peak = self._peak_clocks[gpu.uuid] = max(self._peak_clocks.get(gpu.uuid, 0), gpu.clock_mhz or 0)
        return self._unsaid(now, insights.throttling(tuple(self._under_load), peak))

    def take_expired(self, now: float) -> set[str]:
        """The codes of the notices to withdraw."""
        expired = {code for code in self._shown if now - self._last_held[code] >= SHOWN_SECONDS}
        self._shown -= expired
        return expired

    def seconds_to_next_expiry(self, now: float) -> float | None:
        return min((self._last_held[code] + SHOWN_SECONDS - now for code in self._shown), default=None)

    def _unsaid(self, now: float, *found: Notice | None) -> list[Notice]:
        unsaid = []
        for notice in filter(None, found):
            if now - self._last_held.get(notice.code, -QUIET_SECONDS) >= QUIET_SECONDS:
                unsaid.append(notice)
                self._shown.add(notice.code)
            self._last_held[notice.code] = now
        return unsaid
