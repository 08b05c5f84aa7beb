"""The built-in profiles."""

from functools import cache

from msgspec import Struct

from engine_runner.catalogue.builds import EngineKind
from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.serving import Family


class Published(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    title: str
    summary: str
    arguments: str
    families: tuple[Family, ...]
    engine: EngineKind = "ninfer"
    source: str | None = None
    build: str | None = None
    """The build that it was published for, where that is not its first family's usual one."""
    cards: tuple[str, ...] = ()
    model: str | None = None
    model_bytes: int | None = None
    """The size of its model file, where that is not the official one."""
    vram_correction_mib: int = 0
    variants: dict[str, str] = {}
    max_output_tokens: int | None = None
    power_cap_watts: int | None = None
    """The cap that its publisher serves under. Ours is opt-in, so this is only suggested."""
    starter_for: str | None = None
    """How the id of the starter model begins."""


@cache
def published_profiles() -> dict[str, Published]:
    """By id, best first."""
    return {profile.id: profile for profile in load_resource("profiles.yaml", list[Published])}
