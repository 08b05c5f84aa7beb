"""A profile: published options, and what the user has changed in them."""

import dataclasses
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from engine_runner.catalogue.builds import EngineKind
from engine_runner.catalogue.profiles import Published, published_profiles
from engine_runner.engines.options import Changes, Options, overlay, read_arguments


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

    @classmethod
    def built_in(cls, base: Published) -> "Profile":
        return cls(id=base.id, title=base.title, engine=base.engine, base=base)

    @cached_property
    def options(self) -> Options:
        published = _published_options(self.base.id) if self.base else {}
        own = {name: value for name, value in self.build_options.items() if name in published}
        return overlay(self.engine, overlay(self.engine, published, own), self.changes)

    def changed(self, changes: Changes) -> "Profile":
        return dataclasses.replace(self, changes=self.changes | changes)


@cache
def _published_options(profile_id: str) -> Options:
    base = published_profiles()[profile_id]
    changes = read_arguments(base.engine, base.arguments.split()).changes
    return {name: value for name, value in changes.items() if value is not None}
