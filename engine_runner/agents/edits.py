"""Edits to one settings file, remembered so that they can be taken back after others have edited it too.

Oh My Pi drops comments when it saves, so what is ours cannot be marked in the file itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec import Struct, structs

from engine_runner.formats.yaml import splice
from engine_runner.formats.yaml.splice import (
    MISSING,
    value_at,
)

PROVIDER = "ninfer"


class Change(Struct, frozen=True):
    path: tuple[str, ...]
    written: Any
    """An empty mapping stands for a parent that we had to make."""
    existed: bool = False
    previous: Any = None
    source: str | None = None
    """How `previous` was spelled."""


class Syntax(Protocol):
    def read_values(self, text: str, name: str = ...) -> Any: ...

    def set_value(self, text: str, path: tuple[str, ...], value: Any) -> str: ...

    def remove_key(self, text: str, path: tuple[str, ...]) -> str: ...

    def source_at(self, text: str, path: tuple[str, ...]) -> str | None: ...

    def restore_value(self, text: str, path: tuple[str, ...], value: Any, source: str | None) -> str: ...


@dataclass
class EditedText:
    text: str
    changes: list[Change] = field(default_factory=list)
    syntax: Syntax = splice
    values: Any = field(init=False)

    def __post_init__(self) -> None:
        self.values = self.syntax.read_values(self.text)

    def is_wholly_ours(self, path: tuple[str, ...]) -> bool:
        """Such a value stays ours when it is tuned."""
        return path[1:] == (PROVIDER,)

    def is_still_ours(self, change: Change, current: Any) -> bool:
        return current is not MISSING if self.is_wholly_ours(change.path) else bool(current == change.written)

    def change_at(self, path: tuple[str, ...]) -> Change | None:
        return next((change for change in self.changes if change.path == path), None)

    def set(self, path: tuple[str, ...], value: Any, merged: Any = MISSING) -> None:
        """Make `value` ours. `merged` is written instead where it also carries the user's additions."""
        current, known = value_at(self.values, path), self.change_at(path)
        if known and (self.is_still_ours(known, current) or isinstance(current, list)):
            self.changes[self.changes.index(known)] = self._renewed(known, current, value)
        elif current != value or self.is_wholly_ours(path):
            for depth in range(1, len(path)):
                if value_at(self.values, path[:depth]) in (MISSING, None, {}):
                    self._remember(path[:depth], {})
            self._remember(path, value)
        wanted = value if merged is MISSING else merged
        if current != wanted:
            self._become(self.syntax.set_value(self.text, path, wanted))

    def take_back(self, chosen: Callable[[Change], bool] = lambda _: True) -> list[Change]:
        """Undo the chosen changes. Gives those that someone has changed since, which stay as they are."""
        kept = []
        for change in reversed(self.changes.copy()):
            current = value_at(self.values, change.path)
            is_parent = change.written == {}
            if not (current in ({}, None) if is_parent else chosen(change)):
                continue
            self.changes.remove(change)
            if self.is_still_ours(change, current) or is_parent:
                self._restore(change)
            elif isinstance(current, list) and isinstance(change.written, list):
                self._become(
                    self.syntax.set_value(self.text, change.path, _without_our_items(change, current))
                )
            elif current is not MISSING and current != change.previous:
                kept.append(change)
        return kept

    def _renewed(self, known: Change, current: Any, value: Any) -> Change:
        if self.is_still_ours(known, current) or not isinstance(known.written, list):
            return structs.replace(known, written=value)
        return Change(known.path, value, True, _without_our_items(known, current))

    def _remember(self, path: tuple[str, ...], written: Any) -> None:
        known = self.change_at(path)
        if known and written == {}:
            return
        current = value_at(self.values, path)
        change = Change(path, written)
        if current is not MISSING:
            change = Change(path, written, True, current, self.syntax.source_at(self.text, path))
        self.changes = [other for other in self.changes if other is not known] + [change]
        self.changes.sort(key=lambda change: len(change.path))  # undone last to first: parents go last

    def _restore(self, change: Change) -> None:
        if change.existed:
            self._become(self.syntax.restore_value(self.text, change.path, change.previous, change.source))
        else:
            self._become(self.syntax.remove_key(self.text, change.path))

    def _become(self, text: str) -> None:
        self.text, self.values = text, self.syntax.read_values(text)


def _without_our_items(change: Change, current: list[Any]) -> list[Any]:
    before = change.previous if isinstance(change.previous, list) else []
    theirs = [item for item in current if item in before or item not in change.written]
    return [item for item in before if item not in change.written and item not in theirs] + theirs
