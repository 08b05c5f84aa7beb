"""Sets of byte positions, as sorted spans that neither touch nor overlap."""

from collections.abc import Iterable

Span = tuple[int, int]
"""From the first position up to, but not including, the second."""


def merged(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        elif start < end:
            result.append((start, end))
    return result


def gaps(spans: list[Span], start: int, end: int) -> list[Span]:
    """The parts of `start` to `end` that `spans` leave out."""
    result = []
    for held_start, held_end in spans:
        if held_start >= end:
            break
        if held_start > start:
            result.append((start, held_start))
        start = max(start, held_end)
    return [*result, (start, end)] if start < end else result


def length(spans: list[Span]) -> int:
    return sum(end - start for start, end in spans)
