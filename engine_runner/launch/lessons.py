"""What earlier starts of a set-up have taught: what it served, and how far it had to step down."""

import hashlib
from typing import TypeVar

from msgspec import Struct

from engine_runner.families.builds import file_stamp
from engine_runner.formats.document import Document
from engine_runner.launch.resolve import Setup
from engine_runner.launch.step_down import Reduction
from engine_runner.protocol.serving import Served
from engine_runner.system.paths import Paths

_SETUPS_KEPT = 32
T = TypeVar("T")


class _Lessons(Struct):
    served: dict[str, Served] = {}
    reductions: dict[str, Reduction] = {}


def setup_key(setup: Setup, *more: object) -> str:
    """The same for as long as the files, the options and `more` are."""
    files = [(str(path), file_stamp(path)) for path in (setup.engine, setup.model.files[0])]
    profile = setup.profile
    facts = files, sorted(profile.options.items()), sorted(profile.changes), profile.extra, more
    if setup.name or setup.projector:
        facts = (*facts[:-1], (*more, setup.name, setup.projector))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]


class Learned:
    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "launches.json", _Lessons, is_cache=True)

    def served(self, key: str) -> Served | None:
        return self._document.read().served.get(key)

    def reduction(self, key: str) -> Reduction | None:
        return self._document.read().reductions.get(key)

    def remember_served(self, key: str, served: Served) -> None:
        self._document.update(lambda old: _Lessons(_with(old.served, key, served), old.reductions))

    def remember_reduction(self, key: str, reduction: Reduction | None) -> None:
        self._document.update(lambda old: _Lessons(old.served, _with(old.reductions, key, reduction)))

    def forget(self) -> None:
        self._document.update(lambda _: _Lessons())


def _with(entries: dict[str, T], key: str, value: T | None) -> dict[str, T]:
    others = [item for item in entries.items() if item[0] != key]
    return dict(others[-_SETUPS_KEPT:]) | ({} if value is None else {key: value})
