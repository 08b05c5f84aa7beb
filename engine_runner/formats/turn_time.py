"""Where a past turn's time went, under headings that add up to its whole."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from engine_runner.protocol.history import RequestRecord

PartKind = Literal[
    "interrupted", "loading", "waiting", "warming", "reading", "thinking", "answering", "writing", "other"
]
_HEADINGS: dict[PartKind, str] = {
    "interrupted": "Interrupted",
    "loading": "Loading the model",
    "waiting": "Waiting",
    "warming": "Reading it into the cache",
    "reading": "Reading the prompt",
    "thinking": "Thinking",
    "answering": "Answering",
    "writing": "Writing the reply",
    "other": "Other",
}
"""`writing` is for a reply of which it is not known how much was thinking."""


@dataclass(frozen=True)
class TimePart:
    kind: PartKind
    heading: str
    seconds: float


def time_spent(record: RequestRecord) -> list[TimePart]:
    """The parts that took any time. What nobody measured is "Other", and never passes for a wait."""
    headings = _HEADINGS | {"waiting": f"Waiting for {record.waited_for}"} if record.waited_for else _HEADINGS
    return [TimePart(kind, headings[kind], seconds) for kind, seconds in _seconds_of(record).items()]


def time_spent_in_all(records: Iterable[RequestRecord]) -> list[TimePart]:
    sums: dict[PartKind, float] = defaultdict(float)
    for record in records:
        for kind, seconds in _seconds_of(record).items():
            sums[kind] += seconds
    return [TimePart(kind, heading, sums[kind]) for kind, heading in _HEADINGS.items() if kind in sums]


def thinking_share(record: RequestRecord) -> float | None:
    """The part of the reply that was thinking: by its tokens, or by its time if they were not counted."""
    if record.thinking_tokens and record.output_tokens:
        return min(1.0, record.thinking_tokens / record.output_tokens)
    if record.thinking_seconds and record.decode_seconds:
        return record.thinking_seconds / record.decode_seconds
    return None


def _seconds_of(record: RequestRecord) -> dict[PartKind, float]:
    loading = record.loading_seconds or 0
    thinking = record.thinking_seconds or 0
    rest_of_reply: PartKind = "writing" if record.thinking_seconds is None else "answering"
    parts: dict[PartKind, float] = {
        "interrupted": record.interrupted_seconds or 0,
        "loading": loading,
        "waiting": (record.queue_seconds or 0) - loading,
        "warming": record.warming_seconds or 0,
        "reading": record.prefill_seconds or 0,
        "thinking": thinking,
        rest_of_reply: (record.decode_seconds or 0) - thinking,
    }
    measured = sum(parts.values())
    total = measured if record.total_seconds is None else record.total_seconds
    if measured > total:  # the engine's clock is not ours
        parts = {kind: seconds * total / measured for kind, seconds in parts.items()}
    else:
        parts["other"] = total - measured
    return {kind: seconds for kind, seconds in parts.items() if seconds > 0}
