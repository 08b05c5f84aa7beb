"""An install that pojans/ninfer-4090-setup made in this home folder. Every function blocks."""

import contextlib
from pathlib import Path

import psutil

from engine_runner.catalogue.script_install import script_layout
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import ScriptInstall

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
    if not ((engine := script_engine()) and (server := _its_server(engine))):
        return
    try:
        with contextlib.suppress(psutil.NoSuchProcess):
            server.terminate()
            for _ in range(_STOP_SECONDS * 10):  # its parent may never reap it
                if server.status() == psutil.STATUS_ZOMBIE:
                    return
                with contextlib.suppress(psutil.TimeoutExpired):
                    server.wait(0.1)
                    return
            raise psutil.TimeoutExpired(_STOP_SECONDS)
    except psutil.Error:
        raise TrayError(
            "script_server_running",
            f"The script's server, process {server.pid}, did not stop.",
            "Run `ninfer stop` there.",
        ) from None


def _its_server(engine: Path) -> psutil.Process | None:
    """The process in the script's own pid file, if that still runs its build: ids are reused."""
    with contextlib.suppress(OSError, ValueError, OverflowError, psutil.Error):
        process = psutil.Process(int((Path.home() / script_layout().pid_file).read_text()))
        words = [process.exe(), *process.cmdline()[:2]]
        if any(Path(word).resolve() == engine.resolve() for word in words if word):
            return process
    return None
