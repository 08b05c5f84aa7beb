"""The options that a profile can hold, and how each build spells them."""

from fnmatch import fnmatchcase
from functools import cache
from typing import Literal

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource

EngineKind = Literal["ninfer", "llama.cpp"]


class Spelling(Struct, frozen=True, forbid_unknown_fields=True):
    flag: str
    unit: Literal["MiB", "ms"] | None = None
    value: str | None = None
    """The value that stands for a switch being on."""
    whole: bool = False
    """The flag takes no fraction."""


class Option(Struct, frozen=True, forbid_unknown_fields=True):
    about: str
    type: Literal["switch", "integer", "number", "text", "path"] = "switch"
    least: int = 0
    most: int | None = None
    multiple_of: int = 1
    words: tuple[str, ...] = ()
    short: tuple[str, ...] = ()
    """Other names that are read but never written."""
    also: tuple[Spelling, ...] = ()
    opposite: str | None = None
    essential: bool = False
    requires: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()


class Reserved(Struct, frozen=True, forbid_unknown_fields=True):
    flags: tuple[str, ...]
    why: str
    takes_value: bool = True


class Vocabulary(Struct, frozen=True, forbid_unknown_fields=True):
    context: str
    """The option that sets the context."""
    concurrency: str
    reserved: tuple[Reserved, ...]
    options: dict[str, Option]

    def reservation(self, name: str) -> Reserved | None:
        return next(
            (row for row in self.reserved if any(fnmatchcase(name, flag) for flag in row.flags)), None
        )


@cache
def _vocabularies() -> dict[EngineKind, Vocabulary]:
    return load_resource("flags.yaml", dict[EngineKind, Vocabulary])


def vocabulary(kind: EngineKind) -> Vocabulary:
    return _vocabularies()[kind]
