"""Speed and time left."""

import time
from collections import deque
from collections.abc import Callable

from engine_runner.protocol.operation import Progress, Report

_WINDOW_SECONDS = 5.0
_REPORT_SECONDS = 0.2


class Meter:
    """Turns a growing count of bytes into a few reports a second."""

    def __init__(
        self, report: Report, item: str, phase: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._report = report
        self._item = item
        self._phase = phase
        self._clock = clock
        self._samples: deque[tuple[float, int]] = deque()

    def update(self, done: int, total: int | None, phase: str | None = None) -> None:
        now = self._clock()
        if self._samples and now - self._samples[-1][0] < _REPORT_SECONDS:
            return
        self._samples.append((now, done))
        while len(self._samples) > 2 and now - self._samples[0][0] > _WINDOW_SECONDS:
            self._samples.popleft()
        since, before = self._samples[0]
        speed = (done - before) / (now - since) if now > since else None
        left = (total - done) / speed if speed and total is not None else None
        phase = phase or self._phase
        self._report(Progress(self._item, phase, done, total, per_second=speed, seconds_left=left))

    def finish(self, phase: str, total: int) -> None:
        self._report(Progress(self._item, phase, total, total, finished=True))
