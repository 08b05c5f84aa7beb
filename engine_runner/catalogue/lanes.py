"""The lane catalogue: ours, then imported releases, then the user's own file. Later rows win."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from engine_runner.catalogue.pins import CatalogueFile, EnginePin, Lane, ModelPin, OmpPin
from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.names import did_you_mean
from engine_runner.formats.text import read_text
from engine_runner.formats.yaml.read import load_typed
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.paths import Paths

FORMAT_VERSION = 1

Row = TypeVar("Row")


@dataclass(frozen=True)
class Catalogue:
    lanes: dict[str, Lane]
    """In the order of preference."""
    engines: dict[str, EnginePin]
    models: dict[str, ModelPin]
    omp: dict[str, OmpPin]
    """The newest for each system."""
    model_folders: tuple[str, ...]

    def lane(self, lane_id: str) -> Lane:
        return look_up(self.lanes, lane_id, "lane", "lanes list")


_UNKNOWN = {"lane": Code.UNKNOWN_LANE, "engine": Code.UNKNOWN_ENGINE, "model": Code.UNKNOWN_MODEL}


def find(rows: Mapping[str, Row], wanted: str) -> Row | None:
    folded = wanted.strip().casefold()
    return next((row for key, row in rows.items() if key.casefold() == folded), None)


def look_up(rows: Mapping[str, Row], wanted: str, kind: str, command: str) -> Row:
    if (row := find(rows, wanted)) is not None:
        return row
    raise TrayError(
        _UNKNOWN[kind],
        f"There is no {kind} named {wanted}.",
        Action(f"{did_you_mean(wanted.casefold(), rows)}See which there are.", command),
    )


def version_key(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]{1,18}", text))


def imports_folder(paths: Paths) -> Path:
    return paths.config / "imported-lanes"


@functools.cache
def built_in() -> CatalogueFile:
    return load_resource("lanes.yaml", CatalogueFile)


def load_catalogue(paths: Paths) -> Catalogue:
    """Blocks on the disk. Raises TrayError for a mistake in one of the user's files."""
    imported = sorted(imports_folder(paths).glob("*.yaml"), key=lambda path: version_key(path.name))
    own = [paths.lanes] if paths.lanes.exists() else []
    return combine([built_in(), *(without_outdated(_read(path)) for path in imported), *map(_read, own)])


def without_outdated(imported: CatalogueFile) -> CatalogueFile:
    """An import must not hold a lane back once the app itself pins a later release."""
    ours = {lane.id: version_key(lane.engines[0]) for lane in built_in().lanes}
    newer = (lane for lane in imported.lanes if version_key(lane.engines[0]) >= ours.get(lane.id, ()))
    return structs.replace(imported, lanes=tuple(newer))


def combine(layers: Iterable[CatalogueFile]) -> Catalogue:
    layers = list(layers)
    clients = sorted((pin for layer in layers for pin in layer.omp), key=lambda pin: version_key(pin.version))
    catalogue = Catalogue(
        lanes={lane.id: lane for layer in layers for lane in layer.lanes},
        engines={pin.id: pin for layer in layers for pin in layer.engines},
        models={pin.id: pin for layer in layers for pin in layer.models},
        omp={pin.system: pin for pin in clients},
        model_folders=tuple(folder for layer in layers for folder in layer.model_folders),
    )
    for lane in catalogue.lanes.values():
        _check_pairs(lane, catalogue)
    return catalogue


def _read(path: Path) -> CatalogueFile:
    layer = load_typed(read_text(path, has_comments=True).text, CatalogueFile, str(path))
    if layer.version > FORMAT_VERSION:
        raise TrayError(
            Code.NEWER_FORMAT, f"{path} is for a newer release of NInfer Tray.", "Upgrade, or move it away."
        )
    return layer


def _check_pairs(lane: Lane, catalogue: Catalogue) -> None:
    def refuse(cause: str) -> TrayError:
        return TrayError(Code.BAD_LANE, f"The set-up {lane.id} {cause}.", "Correct it in your lanes.yaml.")

    unknown = {*lane.engines} - {*catalogue.engines} | {*lane.models} - {*catalogue.models}
    if unknown:
        raise refuse(f"names {', '.join(sorted(unknown))}, which the catalogue lacks")
    for engine in (catalogue.engines[name] for name in lane.engines):
        for model in (catalogue.models[name] for name in lane.models):
            if engine.reads and model.format not in engine.reads:
                raise refuse(f"pairs {model.id} ({model.format}) with {engine.id}, which cannot read it")
