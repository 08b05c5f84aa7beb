"""Names among others: one that is free, or the one that was meant."""

import difflib
import itertools
from collections.abc import Container, Iterable


def unused_name(wanted: str, taken: Container[str]) -> str:
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """A sentence to begin a hint with, or nothing."""
    return "".join(f"Did you mean {near}? " for near in difflib.get_close_matches(given, known, 1))
