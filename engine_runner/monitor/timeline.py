"""The last hour of figures, a point for each second. The caller gives the time."""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from typing import Literal

from msgspec import structs

from engine_runner.protocol.metrics import LONGEST_SERIES_SECONDS, Gpu, Mark, Point, Series

_MOST_POINTS = 300
_GPU_STANDS_SECONDS = 13
_RATES = ("decode_tok_s", "prefill_tok_s")
_LEVELS = ("used_bytes", "engine_bytes", "load_percent", "temperature_c", "power_watts")


class Timeline:
    """A rate stands until it changes. A card's reading stands for a few seconds, then leaves a gap."""

    def __init__(self) -> None:
        self._points: deque[Point] = deque(maxlen=LONGEST_SERIES_SECONDS + 60)
        self._marks: deque[Mark] = deque(maxlen=200)
        self._rates: dict[str, float | None] = {}
        self._levels: dict[str, float | None] = {}
        self._levels_time = 0.0

    def set_rates(self, now: float, decode_tok_s: float | None, prefill_tok_s: float | None) -> None:
        self._reach(now)
        self._rates = dict(zip(_RATES, (decode_tok_s, prefill_tok_s), strict=True))
        point = self._points[-1]
        # A burst shorter than a second still leaves its trace.
        shown = {name: rate or getattr(point, name) or rate for name, rate in self._rates.items()}
        self._points[-1] = structs.replace(point, **shown)

    def set_gpu(self, now: float, gpu: Gpu | None) -> None:
        self._reach(now)
        self._levels, self._levels_time = {name: getattr(gpu, name, None) for name in _LEVELS}, now
        self._points[-1] = structs.replace(self._points[-1], **self._levels)

    def mark(self, now: float, kind: Literal["start", "stop", "sleep", "pause"]) -> None:
        """What comes within a minute of a stop tells what that was: a restart, a sleep or a pause."""
        last = self._marks[-1] if self._marks else None
        if kind != "stop" and last and last.kind == "stop" and now - last.time < 60:
            self._marks[-1] = Mark(now, "restart" if kind == "start" else kind)
        else:
            self._marks.append(Mark(now, kind))

    def read(self, now: float, seconds: int, since: float | None = None) -> Series:
        self._reach(now)
        step = math.ceil(seconds / _MOST_POINTS)
        first = int(min(now, max(now - seconds, since or 0))) // step * step
        wanted = list(itertools.takewhile(lambda point: point.time >= first, reversed(self._points)))
        steps: dict[int, list[Point]] = {start: [] for start in range(first, int(now) + 1, step)}
        for point in wanted:
            steps[int(point.time) // step * step].append(point)
        return Series(
            seconds=seconds,
            step_seconds=step,
            now=now,
            points=tuple(_merge(start, points) for start, points in steps.items()),
            marks=tuple(mark for mark in self._marks if now - seconds <= mark.time <= now),
        )

    def energy_wh(self, start: float, seconds: float, watts_now: float | None) -> float | None:
        """What the card drew over a span that has just ended."""
        points = itertools.takewhile(lambda point: point.time >= int(start), reversed(self._points))
        readings = [watts for watts in (watts_now, *(point.power_watts for point in points)) if watts]
        return sum(readings) / len(readings) * seconds / 3600 if readings else None

    def _reach(self, now: float) -> None:
        second = int(now)
        while self._points and self._points[-1].time > second:  # the clock was set back
            self._points.pop()
        last = int(self._points[-1].time) if self._points else second - 1
        for time in range(max(last + 1, second - LONGEST_SERIES_SECONDS - 59), second + 1):
            levels = self._levels if time - self._levels_time <= _GPU_STANDS_SECONDS else {}
            self._points.append(Point(time=time, **self._rates, **levels))


def _merge(start: int, points: Sequence[Point]) -> Point:
    means: dict[str, float] = {}
    for name in _RATES + _LEVELS:
        if values := [value for point in points if (value := getattr(point, name)) is not None]:
            counted = [value for value in values if value] or values if name in _RATES else values
            means[name] = round(sum(counted) / len(counted), 2)
    return Point(time=start, **means)
