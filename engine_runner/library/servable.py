"""Which models can be served, each with the engine, lane and profile that it had last. Everything blocks."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from engine_runner.families.builds import file_stamp
from engine_runner.formats.model_header.header import as_id
from engine_runner.formats.names import unused_name
from engine_runner.launch.plan import Planner
from engine_runner.launch.resolve import check_setup
from engine_runner.library.matching import match_lane, read_computer
from engine_runner.library.places import on_path
from engine_runner.library.stores import Stores, selection_of
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.serving import Served
from engine_runner.storage.inventory import Holdings
from engine_runner.storage.settings import Settings


@dataclass(frozen=True)
class Servable:
    selection: Selection
    served: Served


@dataclass(frozen=True)
class ModelListing:
    """The installed models, by the names that clients ask for."""

    servable: dict[str, Servable] = field(default_factory=dict)
    unusable: dict[str, str] = field(default_factory=dict)
    """The path of each model whose file has gone, or that no installed engine can serve."""


class ServableModels:
    def __init__(self, stores: Stores, planner: Planner) -> None:
        self._stores = stores
        self._planner = planner

    def basis(self, settings: Settings) -> object:
        """A value that changes whenever a new listing could differ from the last."""
        paths = _installed_paths(self._stores.inventory.read())
        return settings, self._planner.stamp(settings), [file_stamp(Path(path)) for path in paths]

    def list_servable_models(self, settings: Settings) -> ModelListing:
        """Look at every installed model. This also remembers the present set-up, and each model's name."""
        present = selection_of(settings)
        held = self._stores.inventory.update(
            lambda held: structs.replace(held, selections=held.selections | {present.model or "": present})
        )
        servable = self._find_servable(held, settings)
        installed = _installed_paths(held)
        names = {path: name for path, name in held.served_as.items() if path in installed}
        names |= {each.selection.model or "": name for name, each in servable.items()}
        self._stores.inventory.update(lambda held: structs.replace(held, served_as=names))

        usable_paths = {each.selection.model for each in servable.values()}
        known_names = (*names.items(), *((record.path, record.id) for record in held.models.values()))
        unusable = {
            name: path for path, name in known_names if path not in usable_paths and name not in servable
        }
        return ModelListing(servable, unusable)

    def _find_servable(self, held: Holdings, settings: Settings) -> dict[str, Servable]:
        """Each by its name. Of two models with the same name, the later one is given another."""
        ids = {record.path: record.id for record in held.models.values() if record.intact()}
        found: dict[str, Servable] = {}
        for path in dict.fromkeys((*held.selections, *ids)):
            if path == settings.model:
                servable = self._tried(selection_of(settings), settings)
            else:
                servable = self.for_model(path, settings)
            if servable and servable.served.model_id in found:
                wanted = ids.get(path) or as_id(Path(path).stem)
                self._rename(path, wanted, taken={*found, *held.names.values()})
                servable = self._tried(servable.selection, settings)
            if servable:
                found[servable.served.model_id] = servable
        return found

    def for_model(self, path: str, settings: Settings, caller: Caller | None = None) -> Servable | None:
        tried = (
            self._tried(each, settings) for each in self._ways(path, settings, caller or Caller.current())
        )
        return next(filter(None, tried), None) if Path(path).is_file() else None

    def _tried(self, selection: Selection, settings: Settings) -> Servable | None:
        try:
            return Servable(
                selection, self._planner.expect(structs.replace(settings, **structs.asdict(selection)))
            )
        except (TrayError, OSError):
            return None

    def _ways(self, path: str, settings: Settings, caller: Caller) -> Iterator[Selection]:
        held, catalogue = self._stores.inventory.read(), self._stores.catalogue()
        if known := held.selections.get(path):
            yield known
        installed = {record.pin: record.path for record in held.engines.values()}
        model_id = next((record.id for record in held.models.values() if record.path == path), None)
        for lane in (lane for lane in catalogue.lanes.values() if model_id in lane.models):
            with contextlib.suppress(TrayError):
                match = match_lane(lane, catalogue, read_computer(settings.gpu, caller))
                engine = next(filter(None, map(installed.get, (match.engine.id, *lane.engines))), None)
                if engine and not match.unsuited:
                    yield Selection(lane=lane.id, engine=engine, model=path, profile=lane.profile)
        names = {pin.executable for pin in catalogue.engines.values() if pin.from_path}
        own = (str(program) for name in names if (program := on_path(name, caller)))
        earlier = (each.engine for each in reversed(held.selections.values()))
        for engine in dict.fromkeys((settings.engine, *reversed(installed.values()), *earlier, *own)):
            with contextlib.suppress(TrayError, OSError):
                if engine:
                    profile = check_setup(self._stores.paths, Path(engine), Path(path), None, caller)
                    yield Selection(engine=engine, model=path, profile=profile)

    def _rename(self, path: str, wanted: str, taken: set[str]) -> None:
        name = unused_name(wanted, taken)
        self._stores.inventory.update(lambda held: structs.replace(held, names=held.names | {path: name}))


def _installed_paths(held: Holdings) -> list[str]:
    return [*held.selections, *(record.path for record in held.models.values())]
