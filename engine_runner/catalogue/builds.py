"""The kinds of engine build, and what their help does not say."""

from collections.abc import Collection
from functools import cache

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.serving import Family


class BuildKind(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    family: Family
    markers: tuple[str, ...]
    containers: tuple[int, ...] = ()
    limits: dict[str, int] = {}
    conflicts: tuple[tuple[str, str], ...] = ()
    most_mtp_drafts: int = 5
    spare_states: bool = True
    """It has a context cache, with saved states in VRAM and in pinned RAM."""
    memory: str | None = None
    """Its row under `builds` in memory.yaml, if it has one."""
    key_in_config: bool = False
    """It reads `server.api_key` from a TOML file named by --config."""
    ctrl_c_presses: int = 1
    grace_seconds: float = 10
    store_grace_seconds: dict[str, float] = {}
    """The grace instead, with a flag that makes it write its cache to disk as it stops."""

    def stop_grace(self, arguments: Collection[str]) -> float:
        stores = [seconds for flag, seconds in self.store_grace_seconds.items() if f"--{flag}" in arguments]
        return max(stores, default=self.grace_seconds)


class BuildTable(Struct, frozen=True, forbid_unknown_fields=True):
    container_hints: dict[str, tuple[int, ...]]
    builds: tuple[BuildKind, ...]


@cache
def build_table() -> BuildTable:
    return load_resource("builds.yaml", BuildTable)


def typical_build(family: Family, name: str | None = None) -> BuildKind:
    """The family's row of that name, or else its most general, which is its last."""
    return [kind for kind in build_table().builds if kind.family == family and name in (None, kind.name)][-1]
