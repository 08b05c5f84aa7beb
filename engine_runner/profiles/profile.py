"""A profile: the published options of a built-in one, and what the user has changed in them."""

import dataclasses
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.profiles.options import Changes, Options, overlay, read_arguments
from engine_runner.protocol.serving import USUAL_KIND, EngineKind, FamilyName


class Published(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    title: str
    summary: str
    arguments: str
    families: tuple[FamilyName, ...]
    engine: EngineKind = USUAL_KIND
    source: str | None = None
    build: str | None = None
    """The build that it was published for, where that is not its first family's usual one."""
    cards: tuple[str, ...] = ()
    model: str | None = None
    model_bytes: int | None = None
    """The size of its model file, where that is not the official one."""
    model_bundle: str = "plain"
    """Which official file has the same parts."""
    vram_correction_mib: int = 0
    host_mapped_mib: int = 0
    """Weights that its build keeps in pinned RAM."""
    sized_to_card: bool = False
    """Its context is a ceiling, and a card that cannot hold that gets what it can."""
    variants: dict[str, str] = {}
    max_output_tokens: int | None = None
    power_cap_watts: int | None = None
    """The cap that its publisher serves under. Ours is opt-in, so this is only suggested."""
    starter_for: str | None = None
    """How the id of the starter model begins."""

    def is_starter_for(self, model_id: str) -> bool:
        return bool(self.starter_for and model_id.startswith(self.starter_for))


@cache
def published_profiles() -> dict[str, Published]:
    """By id, best first."""
    return {profile.id: profile for profile in load_resource("profiles.yaml", list[Published])}


@dataclass(frozen=True, kw_only=True)
class Profile:
    id: str
    title: str
    engine: EngineKind
    base: Published | None = None
    changes: Changes = field(default_factory=dict)
    """The values that the user set. Step-down leaves them alone."""
    build_options: Changes = field(default_factory=dict)
    """What the installed build's release has instead of the published values, such as its identity."""
    extra: tuple[str, ...] = ()
    """Arguments that are in no table, passed on as they are."""
    path: Path | None = None
    """Its file; None for a built-in profile."""
    fitted_options: Options | None = None
    """All its options, once they have been fitted to this computer."""

    @classmethod
    def built_in(cls, base: Published) -> "Profile":
        return cls(id=base.id, title=base.title, engine=base.engine, base=base)

    @property
    def options(self) -> Options:
        return self.written_options if self.fitted_options is None else self.fitted_options

    @cached_property
    def written_options(self) -> Options:
        published = _published_options(self.base.id) if self.base else {}
        own = {name: value for name, value in self.build_options.items() if name in published}
        return overlay(self.engine, overlay(self.engine, published, own), self.changes)

    def changed(self, changes: Changes) -> "Profile":
        return dataclasses.replace(self, changes=self.changes | changes, fitted_options=None)

    def fitted(self, options: Options) -> "Profile":
        return dataclasses.replace(self, fitted_options=options)


@cache
def _published_options(profile_id: str) -> Options:
    base = published_profiles()[profile_id]
    changes = read_arguments(base.engine, base.arguments.split()).changes
    return {name: value for name, value in changes.items() if value is not None}
