"""The kinds of engine build, the options that a profile can hold, and how each build spells them."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cache
from typing import Literal

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.serving import ENGINE_KINDS, EngineKind, FamilyName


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
    command: str | None = None
    """The command that does what the last sentence of `why` says."""
    takes_value: bool = True


class Vocabulary(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    program: str
    model_suffix: str
    model_flag: str | None = None
    telltales: tuple[str, ...] = ()
    chosen_by_app: tuple[str, ...] = ()
    launcher_variables: bool = False
    kv_pool: bool = False
    context: str
    """The option that sets the context."""
    concurrency: str
    naming: str
    """The option that sets the name which clients ask for."""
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


def kind_for_model(name: str) -> EngineKind | None:
    return next((kind for kind in ENGINE_KINDS if name.lower().endswith(vocabulary(kind).model_suffix)), None)


class BuildKind(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    family: FamilyName
    markers: tuple[str, ...]
    least_markers: int = 2
    unless: tuple[str, ...] = ()
    containers: tuple[int, ...] = ()
    limits: dict[str, int] = {}
    conflicts: tuple[tuple[str, str], ...] = ()
    most_mtp_drafts: int = 5
    spare_states: bool = True
    """It has a context cache, with saved states in VRAM and in pinned RAM."""
    memory: str | None = None
    """Its row under `builds` in memory.yaml, if it has one."""
    config_dialect: Literal["toml", "ini"] | None = None
    """The form of the file that --config names, where such a file can hold the key."""
    splits: bool = False
    """Its --devices puts a model's layers on several cards."""
    ctrl_c_presses: int = 1
    grace_seconds: float = 10
    store_grace_seconds: dict[str, float] = {}
    """The grace instead, with a flag that makes it write its cache to disk as it stops."""

    def is_known_by(self, flags: Collection[str]) -> bool:
        shown = sum(marker in flags for marker in self.markers)
        return shown >= self.least_markers and not any(flag in flags for flag in self.unless)

    def stop_grace(self, arguments: Collection[str]) -> float:
        stores = [seconds for flag, seconds in self.store_grace_seconds.items() if f"--{flag}" in arguments]
        return max(stores, default=self.grace_seconds)


class BuildTable(Struct, frozen=True, forbid_unknown_fields=True):
    usual: FamilyName
    container_hints: dict[str, tuple[int, ...]]
    builds: tuple[BuildKind, ...]


@cache
def build_table() -> BuildTable:
    return load_resource("builds.yaml", BuildTable)


def typical_build(family: FamilyName, name: str | None = None) -> BuildKind:
    """The family's row of that name, or else its most general, which is its last."""
    return [kind for kind in build_table().builds if kind.family == family and name in (None, kind.name)][-1]
