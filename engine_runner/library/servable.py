"""Which models can be served, each with the engine, lane and profile that it had last. Everything blocks."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import present_id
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


class ServableModels:
    def __init__(self, stores: Stores, planner: Planner) -> None:
        self._stores, self._planner = stores, planner

    def list_servable_models(self, settings: Settings) -> dict[str, Servable]:
        """By the name that clients ask for. It remembers the present set-up, and settles clashes of names."""
        present = selection_of(settings)

        def remember(held: Holdings) -> Holdings:
            return structs.replace(held, selections=held.selections | {present.model or "": present})

        held = self._stores.inventory.update(remember)
        ids = {record.path: record.id for record in held.models.values() if record.intact()}
        found: dict[str, Servable] = {}
        for path in dict.fromkeys((*held.selections, *ids)):
            is_present = path == present.model
            servable = self._tried(present, settings) if is_present else self.for_model(path, settings)
            if servable and servable.served.model_id in found:
                self._rename(
                    path, ids.get(path) or as_id(Path(path).stem), taken={*found, *held.names.values()}
                )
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
        installed = {present_id(record.pin): record.path for record in held.engines.values()}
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
