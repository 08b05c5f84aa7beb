"""The status when no runner is there to ask."""

from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.nvml import read_gpus
from engine_runner.system.paths import Paths


def offline_status(paths: Paths) -> Snapshot:
    gpus = read_gpus()
    try:
        settings = SettingsFile(paths).read()
    except (TrayError, OSError) as error:
        return Snapshot(state="failed", error=problem_from(error), gpus=gpus)
    if not settings.configured:
        return Snapshot(state="unconfigured", gpus=gpus)
    endpoint = f"http://127.0.0.1:{settings.port}/v1"
    return Snapshot(
        state="stopped", endpoint=endpoint, lane=settings.lane, profile=settings.profile, gpus=gpus
    )
