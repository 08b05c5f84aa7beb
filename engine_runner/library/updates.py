"""Whether there is a newer engine than the one in use. Nothing here installs anything."""

import time
from pathlib import Path

from msgspec import Struct, structs

from engine_runner.catalogue.lanes import Catalogue, version_key
from engine_runner.catalogue.pins import EnginePin
from engine_runner.download.work import Work
from engine_runner.formats.document import Document
from engine_runner.library.install.conda import newest_on_conda
from engine_runner.library.matching import match_lane, read_computer
from engine_runner.library.releases import find_release
from engine_runner.library.stores import Stores
from engine_runner.protocol.library import EngineUpdate
from engine_runner.protocol.setup import Computer
from engine_runner.storage.inventory import EngineRecord
from engine_runner.storage.settings import Settings
from engine_runner.system.paths import Paths


class _Stored(Struct):
    last: EngineUpdate | None = None


class LastCheck:
    """Kept so that a restart neither forgets an update nor asks again. Both methods block."""

    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "engine-update.json", _Stored, is_cache=True)

    def of(self, engine: str | None) -> EngineUpdate | None:
        last = self._document.read().last
        return last if last and last.engine == engine else None

    def keep(self, update: EngineUpdate | None) -> None:
        self._document.update(lambda _: _Stored(update))


def followed_pin(
    settings: Settings, record: EngineRecord | None, catalogue: Catalogue, computer: Computer
) -> EnginePin | None:
    """Where a newer engine comes from: the lane or, with a model of the user's own, the engine's own row."""
    own = catalogue.engines.get(record.pin) if record else None
    own = own if own and (own.release or own.conda) else None
    if not (lane := catalogue.lanes.get(settings.lane or "")):
        return own
    match = match_lane(lane, catalogue, computer)
    # With no engine that suits, as under --force or a broken driver, the match is only the lane's first.
    return own if own and match.unsuited and own.id in lane.engines else match.engine


def check_for_update(stores: Stores, settings: Settings, work: Work) -> EngineUpdate:
    """Blocks on the network, if the engine follows a publisher's releases or conda-forge."""
    record, catalogue = stores.engines.at(settings.engine), stores.catalogue()
    computer = read_computer(settings.gpu, work.caller)
    pin = followed_pin(settings, record, catalogue, computer)
    engine = settings.engine or ""
    found = EngineUpdate(engine=engine, name=Path(engine).name, checked_at=time.time())
    if not (record and pin and _series(record.pin) == _series(pin.id)):
        return found
    current = record.release.tag if record.release else record.id.removeprefix(f"{record.pin}-")
    found = structs.replace(found, name=pin.name or pin.id, current=current)
    if pin.release:
        release = find_release(pin, work, computer.gpu, longest_wait=10)
        found = structs.replace(found, source="publisher", latest=release.tag, download_bytes=release.bytes)
        here = stores.engines.holding(pin, release)
    elif pin.conda:
        package = newest_on_conda(pin.conda, work)
        found = structs.replace(
            found, source="conda-forge", latest=package.version, download_bytes=package.bytes
        )
        here = stores.inventory.read().engines.get(f"{pin.id}-{package.version}")
    else:
        found = structs.replace(found, source="catalogue", latest=pin.id, download_bytes=pin.download_bytes)
        # An archive of the user's own may be ahead of the catalogue. Commits have no order to go by.
        newer = pin.source or version_key(pin.id) > version_key(record.pin)
        here = stores.engines.installed(pin.id) if newer else record
    available = here != record
    return structs.replace(found, available=available, download_bytes=0 if here else found.download_bytes)


def _series(engine_id: str) -> str:
    """Ids end in what tells one build of an engine from another, such as -v0.20.0 or -cuda13."""
    return engine_id.rpartition("-")[0] or engine_id
