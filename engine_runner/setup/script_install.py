"""Finding what pojans/ninfer-4090-setup has installed, and stopping its server."""

import contextlib
from pathlib import Path

import psutil

from engine_runner.catalogue.script_install import script_layout
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import ScriptInstall
from engine_runner.system.processes import ends_within

_STOP_SECONDS = 60


def script_engine() -> Path | None:
    engine = Path.home() / script_layout().engine
    return engine if engine.is_file() else None


def find_script_install() -> ScriptInstall | None:
    if not (engine := script_engine()):
        return None
    layout, server = script_layout(), _its_server(engine)
    model = Path.home() / layout.model
    return ScriptInstall(
        lane=layout.lane,
        engine=str(engine),
        model=str(model) if model.is_file() else None,
        server_pid=server.pid if server else None,
        commands=layout.commands,
    )


def stop_script_server() -> None:
    if (engine := script_engine()) and (server := _its_server(engine)):
        with contextlib.suppress(psutil.Error):
            server.terminate()
        if not ends_within(server.pid, _STOP_SECONDS):
            title = f"The script's server, process {server.pid}, did not stop."
            raise TrayError(Code.SCRIPT_SERVER_RUNNING, title, "Run `ninfer stop` there.")


def _its_server(engine: Path) -> psutil.Process | None:
    """The process in the script's own pid file, if that still runs its build: ids are reused."""
    with contextlib.suppress(OSError, ValueError, OverflowError, psutil.Error):
        process = psutil.Process(int((Path.home() / script_layout().pid_file).read_text()))
        words = [process.exe(), *process.cmdline()[:2]]
        if any(Path(word).resolve() == engine.resolve() for word in words if word):
            return process
    return None
