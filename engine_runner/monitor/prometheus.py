"""Ticks from the counters on an attached server's /metrics page."""

import math
import re
from collections import defaultdict

from engine_runner.catalogue.servers import MetricNames, server_facts
from engine_runner.families.events import Event, Tick

_SAMPLE = re.compile(r"^([A-Za-z_:][\w:]*)(?:\{.*\})?[ \t]+([-+.\deE]+)(?:[ \t]+\d+)?\s*$", re.MULTILINE)


def read_samples(page: bytes) -> dict[str, int]:
    """Each name's values summed over its labels, such as vLLM's several engines."""
    totals: dict[str, int] = defaultdict(int)
    for name, text in _SAMPLE.findall(page.decode(errors="replace")):
        try:
            value = float(text)
        except ValueError:
            continue
        totals[name] += round(value) if math.isfinite(value) else 0
    return totals


def names_on(page: bytes) -> MetricNames | None:
    samples = read_samples(page)
    return next((names for names in server_facts().metrics if names.decoded in samples), None)


class Counters:
    """A `SlotReader` for /metrics."""

    interval_seconds = 0.5

    def __init__(self, names: MetricNames) -> None:
        self._names = names
        self._before: tuple[float, dict[str, int]] | None = None

    def read(self, body: bytes, now: float) -> list[Event]:
        names, samples = self._names, read_samples(body)
        then, before = self._before or (now, samples)
        self._before = now, samples
        decoded, prefilled = (
            max(0, samples[name] - before[name])  # a restart sets them back
            for name in (names.decoded, names.prefilled)
        )
        running = samples[names.running]
        prefilling = samples[names.prefilling] if names.prefilling else 0 if decoded else running
        tick = Tick(
            time=now,
            seconds=now - then,
            decode_tokens=decoded,
            prefill_tokens=prefilled,
            running=running,
            prefilling=prefilling,
            waiting=samples[names.waiting],
        )
        return [tick]
