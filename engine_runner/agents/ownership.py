"""Tells the user's values in a settings file from ours, so that theirs are neither shown nor lost."""

from collections.abc import Iterable, Iterator
from typing import Any

from engine_runner.agents.base import Draft
from engine_runner.agents.edits import Change

KeyPath = tuple[str, ...]


def scalars(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every plain value inside `value`, with its keys. An item of a list has its position for a key."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from scalars(item, (*path, str(key)))
    else:
        yield path, value


def our_values(changes: Iterable[Change]) -> set[str]:
    """What these changes put into the file, as text. A list that we wrote may also hold the user's items."""
    return {value for change in changes for value in _values(change.written) - _values(change.previous)}


def replaced_values(changes: Iterable[Change]) -> dict[str, Any]:
    """The user's values that only these changes still remember, by dotted key."""
    return {
        ".".join(path): value
        for change in changes
        for path, value in scalars(change.previous, change.path)
        if _says_something(value) and str(value) not in _values(change.written)
    }


def dropped_values(draft: Draft, earlier: Iterable[Change]) -> dict[str, Any]:
    """The user's values that neither the file nor its undo record will hold once `draft` is written.

    `earlier` is the record before the draft's edits. A value that only moves to another key is not dropped.
    """
    earlier = tuple(earlier)
    ours = our_values(earlier)
    in_file = {".".join(path): value for path, value in scalars(draft.file.values) if str(value) not in ours}
    kept = _values(draft.edited.values) | _values([change.previous for change in draft.edited.changes])
    theirs = in_file | replaced_values(earlier)
    return {key: value for key, value in theirs.items() if _says_something(value) and str(value) not in kept}


def _values(value: Any) -> set[str]:
    """As text, because a set would take 0 and False for one value."""
    return {str(item) for _, item in scalars(value)}


def _says_something(value: Any) -> bool:
    return value is not None and value != ""
