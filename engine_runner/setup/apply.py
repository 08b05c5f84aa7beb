"""Carrying out a plan or an upgrade, cheapest proof first, up to the point where the settings change."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import find
from engine_runner.download.reachable import require_reachable
from engine_runner.download.work import Work
from engine_runner.launch.resolve import check_engine, check_setup
from engine_runner.library.engine_sources import engine_pin, names_an_archive
from engine_runner.library.matching import match_lane, read_computer
from engine_runner.library.places import caller_path
from engine_runner.library.prerequisites import without_checks
from engine_runner.library.stores import Stores, selection_of
from engine_runner.library.updates import followed_pin
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import InstallEngine, Selection
from engine_runner.protocol.operation import Progress
from engine_runner.protocol.setup import SetupPlan
from engine_runner.storage.settings import Settings

_ADDRESSES = "Download addresses"
_NOT_THE_LANES_FAULT = (
    *(Code.DISK_FULL, Code.FILE_ERROR, Code.FILE_IN_THE_WAY, Code.BAD_NETWORK_SETTINGS),
    *(Code.UNKNOWN_PROFILE, Code.PATH_NOT_ASCII, Code.OPTION_NOT_ASCII),
)


def checked(selection: Selection, stores: Stores, work: Work) -> Selection:
    """The selection with its profile filled in. Raises TrayError if its parts cannot work together."""
    engine, model = Path(selection.engine or ""), Path(selection.model or "")
    profile = check_setup(stores.paths, engine, model, selection.profile, work.caller)
    return structs.replace(selection, profile=profile)


def prepare_upgrade(target: str | None, stores: Stores, settings: Settings, work: Work) -> Selection:
    """Install what is needed beside the present engine, which goes on serving meanwhile."""
    current, catalogue = selection_of(settings), stores.catalogue()
    computer = read_computer(settings.gpu, work.caller)
    if target is not None:
        path = caller_path(target, work.caller)
        if installed := find(stores.inventory.read().engines, target):
            engine = installed.path
        elif path.is_file() and not names_an_archive(path.name):
            engine = str(path)
        else:
            pin = engine_pin(InstallEngine(target, caller=work.caller), catalogue, computer, work)
            engine = stores.engines.install(pin, work, newest=True, gpu=computer.gpu).path
        return structs.replace(current, engine=engine)

    if not (followed := followed_pin(settings, stores.engines.at(current.engine), catalogue, computer)):
        raise TrayError(
            Code.NO_UPGRADE_SOURCE,
            "This set-up is not one of the catalogue's, so there is no newer engine to look up.",
            Action(
                "Name one by its id, or by the path of an executable or an archive.", "engines upgrade ID"
            ),
        )
    engine = stores.engines.install(followed, work, newest=True, gpu=computer.gpu).path
    upgraded = structs.replace(current, engine=engine)
    if not (lane := catalogue.lanes.get(current.lane or "")):
        return upgraded
    # A release that brings a new model is qualified only with that model.
    in_use = next((m.files[0].sha256 for m in stores.models.records() if m.path == current.model), None)
    others = {pin.sha256 for pin in catalogue.models.values() if pin.sha256 and pin.id not in lane.models}
    if upgraded != current and in_use in others:
        model = match_lane(lane, catalogue, computer).model
        return structs.replace(upgraded, model=stores.model_sources(settings, work).obtain(model).path)
    return upgraded


def carry_out(
    plan: SetupPlan, stores: Stores, settings: Settings, work: Work, failures: dict[str, str]
) -> Selection:
    """`failures` is kept up to date with why an engine or a model, by its id, could not be had."""
    catalogue = stores.catalogue()

    @contextlib.contextmanager
    def getting(pin_id: str | None) -> Iterator[None]:
        failures.pop(pin_id or "", None)
        try:
            yield
        except TrayError as error:
            if pin_id and error.problem.code not in _NOT_THE_LANES_FAULT:
                failures[pin_id] = error.problem.title
            raise

    # With no engine to get first, the model's download is its own proof.
    if not (engine := plan.engine.path):
        pin = catalogue.engines[plan.engine.pin or ""]
        work.report(Progress(_ADDRESSES, "Asking"))
        with getting(pin.id):
            require_reachable(pin, work)
        if plan.model.action == "download":
            with getting(plan.model.pin):
                require_reachable(catalogue.models[plan.model.pin or ""], work)
        work.report(Progress(_ADDRESSES, "Checked", finished=True))
        with getting(pin.id):
            gpu = None if plan.forced else read_computer(settings.gpu, work.caller).gpu
            engine = stores.engines.install(without_checks(pin) if plan.forced else pin, work, gpu=gpu).path
    if not (model := plan.model.path):
        with getting(plan.engine.pin):
            # An engine that cannot run here should say so before 20 GB are fetched for it.
            check_engine(stores.paths, Path(engine), plan.profile, work.caller)
        with getting(plan.model.pin):
            model = stores.model_sources(settings, work).obtain(catalogue.models[plan.model.pin or ""]).path
    with getting(plan.engine.pin):
        selection = Selection(lane=plan.lane, engine=engine, model=model, profile=plan.profile)
        return checked(selection, stores, work)
