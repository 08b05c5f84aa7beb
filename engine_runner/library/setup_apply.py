"""Preparing an upgrade, and checking a selection before the settings change to it."""

from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import find
from engine_runner.launch.resolve import check_setup
from engine_runner.library.engine_sources import engine_pin, names_an_archive
from engine_runner.library.machine import read_machine
from engine_runner.library.matching import match_lane
from engine_runner.library.places import caller_path
from engine_runner.library.stores import Stores, selection_of
from engine_runner.library.updates import followed_pin
from engine_runner.library.work import Work
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import InstallEngine, Selection
from engine_runner.storage.settings import Settings


def checked(selection: Selection, stores: Stores, work: Work) -> Selection:
    """The selection with its profile filled in. Raises TrayError if its parts cannot work together."""
    engine, model = Path(selection.engine or ""), Path(selection.model or "")
    profile = check_setup(stores.paths, engine, model, selection.profile, work.caller)
    return structs.replace(selection, profile=profile)


def prepare_upgrade(target: str | None, stores: Stores, settings: Settings, work: Work) -> Selection:
    """Install what is needed beside the present engine, which goes on serving meanwhile."""
    current, catalogue = selection_of(settings), stores.catalogue()
    machine = read_machine(settings.gpu, work.caller)
    if target is not None:
        path = caller_path(target, work.caller)
        if installed := find(stores.inventory.read().engines, target):
            engine = installed.path
        elif path.is_file() and not names_an_archive(path.name):
            engine = str(path)
        else:
            pin = engine_pin(InstallEngine(target, caller=work.caller), catalogue, machine, work)
            engine = stores.engines.install(pin, work, newest=True, gpu=machine.gpu).path
        return structs.replace(current, engine=engine)

    if not (followed := followed_pin(settings, stores.engines.at(current.engine), catalogue, machine)):
        raise TrayError(
            "no_upgrade_source",
            "This set-up is not a lane of the catalogue, so there is no newer engine to look up.",
            "Name one: `ninfer-tray engines upgrade ID`, or the path of an executable or an archive.",
        )
    engine = stores.engines.install(followed, work, newest=True, gpu=machine.gpu).path
    upgraded = structs.replace(current, engine=engine)
    if not (lane := catalogue.lanes.get(current.lane or "")):
        return upgraded
    # A release that brings a new model is qualified only with that model.
    in_use = next((m.files[0].sha256 for m in stores.models.records() if m.path == current.model), None)
    others = {pin.sha256 for pin in catalogue.models.values() if pin.sha256 and pin.id not in lane.models}
    if upgraded != current and in_use in others:
        model = match_lane(lane, catalogue, machine).model
        return structs.replace(upgraded, model=stores.model_sources(settings, work).obtain(model).path)
    return upgraded
