"""One-time changes that bring what an earlier release stored up to date.

The runner makes them as it starts, before it reads anything, so no other code needs to know the old forms.
Each is noted as done once it has worked. One that fails is tried again at the next start. The history has
versions, and migrates itself as it is opened.
"""

import logging
import re
import shutil
from collections.abc import Callable

from msgspec import Struct, structs

from engine_runner.formats.document import Document
from engine_runner.formats.text import read_text
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Release
from engine_runner.storage.inventory import EngineRecord, Holdings, Inventory
from engine_runner.system.autostart import Autostart
from engine_runner.system.files import write_atomically
from engine_runner.system.paths import Paths

log = logging.getLogger(__name__)

_DATED_ENGINES = {
    "ninfer-all-2026-11-12.4-windows-cuda13": ("ninfer-all-windows-cuda13", "2026-11-12.4"),
    "ninfer-all-2026-11-12.4-windows-cuda12": ("ninfer-all-windows-cuda12", "2026-11-12.4"),
    "ninfer-all-2026-11-13.2-linux-cuda13": ("ninfer-all-linux-cuda13", "2026-11-13.2"),
    "ninfer-all-2026-11-13.2-linux-cuda12": ("ninfer-all-linux-cuda12", "2026-11-13.2"),
}
"""The first catalogue pinned these releases. Each has the id that it goes by now, and its release's tag."""


class _Done(Struct, frozen=True):
    migrations: tuple[str, ...] = ()


def migrate(paths: Paths) -> None:
    """Make the changes that this installation has not had yet. Blocks on the disk, and raises nothing."""
    done = Document(paths.state / "migrations.json", _Done, is_cache=True)
    for name, change in _MIGRATIONS.items():
        try:
            earlier = done.read().migrations
            if name not in earlier:
                change(paths)
                done.write(_Done((*earlier, name)))
        except (OSError, TrayError) as error:
            log.warning("The migration %s is left for the next start: %s", name, error)


def _rename_dated_engines(paths: Paths) -> None:
    """Make each installed one a release of the engine that took its place. Its files stay where they are."""

    def renamed(record: EngineRecord) -> EngineRecord:
        if record.pin not in _DATED_ENGINES:
            return record
        pin, tag = _DATED_ENGINES[record.pin]
        release = Release(repository="iamwavecut/ninfer-all", tag=tag, assets=())
        return structs.replace(record, pin=pin, release=release)

    def rename_all(held: Holdings) -> Holdings:
        return structs.replace(held, engines={key: renamed(record) for key, record in held.engines.items()})

    Inventory(paths).update(rename_all)
    for dated_id in _DATED_ENGINES:  # The publisher has deleted these, so no download can be finished.
        shutil.rmtree(paths.data / "engines" / f".{dated_id}.download", ignore_errors=True)


def _rename_dated_engines_in_lanes(paths: Paths) -> None:
    """Write the present ids in the user's own lanes. The file as it was is kept in the state folder."""
    if not paths.lanes.exists():
        return
    saved = read_text(paths.lanes, has_comments=True)
    text = saved.text
    for dated_id, (pin, _) in _DATED_ENGINES.items():
        whole_id = rf"(?<![\w./\\-]){re.escape(dated_id)}(?![\w./\\-])"
        is_the_users_own = re.search(rf"""\bid["']?\s*:\s*["']?{whole_id}""", text)
        if not is_the_users_own:
            text = re.sub(whole_id, pin, text)
    if text != saved.text:
        write_atomically(paths.state / "lanes-before-renaming.yaml", saved.encode(saved.text), private=True)
        write_atomically(paths.lanes, saved.encode(text))


def _mark_login_entry(paths: Paths) -> None:
    Autostart(paths).add_login_flag()


_MIGRATIONS: dict[str, Callable[[Paths], None]] = {
    "dated-engines": _rename_dated_engines,
    "dated-engines-in-lanes": _rename_dated_engines_in_lanes,
    "login-flag": _mark_login_entry,
}
"""By the names under which they are noted as done, which therefore never change."""
