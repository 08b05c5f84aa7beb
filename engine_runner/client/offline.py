"""The status when no runner is there to ask."""

from msgspec import structs

from engine_runner.formats.document import damage_notices
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.machines import MachineStatus
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.storage.machines import machines_file
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.nvml import read_gpus, trouble
from engine_runner.system.paths import Paths


def offline_status(paths: Paths) -> Snapshot:
    try:
        reading, machines = SettingsFile(paths).examine(), machines_file(paths).read()
    except (TrayError, OSError) as error:
        return Snapshot(state="failed", error=problem_from(error), gpus=read_gpus())
    settings, warnings = reading.settings, (*reading.warnings, *damage_notices(paths))
    endpoint = f"http://127.0.0.1:{settings.port}/v1"
    if record := machines.find(machines.active):
        spec = record.spec
        machine = MachineStatus(
            name=spec.name,
            kind=spec.kind,
            connection="closed",
            capabilities=spec.capabilities,
            others=machines.others,
        )
        title = f"Nothing is connected to {spec.name}, where an engine may be running."
        notice = Notice.advising(
            Code.MACHINE_CLOSED, title, Action("Connect to it.", f"machines use {spec.name}")
        )
        return Snapshot(state="stopped", endpoint=endpoint, machine=machine, notices=(*warnings, notice))
    gpus = read_gpus()
    if problem := trouble():
        warnings += (Notice.advising(problem.code, problem.title, problem.advice, "warning"),)
    here = Snapshot(
        state="unconfigured",
        gpus=gpus,
        machine=MachineStatus(others=machines.others),
        notices=warnings,
    )
    if not settings.configured:
        return here
    return structs.replace(
        here, state="stopped", endpoint=endpoint, lane=settings.lane, profile=settings.profile
    )
