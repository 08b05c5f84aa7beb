"""Carrying out a plan, cheapest proof first, up to the point where the settings can change."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from engine_runner.launch.resolve import check_engine
from engine_runner.library.machine import read_machine
from engine_runner.library.prerequisites import without_checks
from engine_runner.library.reachable import require_reachable
from engine_runner.library.setup_apply import checked
from engine_runner.library.stores import Stores
from engine_runner.library.work import Work
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.operation import Progress
from engine_runner.protocol.setup import SetupPlan
from engine_runner.storage.settings import Settings

_ADDRESSES = "Download addresses"
_NOT_THE_LANES_FAULT = (
    *("disk_full", "file_error", "file_in_the_way", "bad_network_settings", "bad_hub_token"),
    *("unknown_profile", "path_not_ascii", "option_not_ascii"),
)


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
            gpu = None if plan.forced else read_machine(settings.gpu, work.caller).gpu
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
