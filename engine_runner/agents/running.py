"""Runs an agent for one turn, with no terminal."""

import contextlib
import subprocess
import tempfile
import threading
import time

from engine_runner.protocol.agents import AgentCommand
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.commands import command_line
from engine_runner.system.host import host

_POLL_SECONDS = 0.1


def run_to_its_end(launch: AgentCommand, seconds: float, cancel: threading.Event) -> tuple[int, str, str]:
    """Its exit code, output and complaints. Raises TrayError when it takes too long or is cancelled."""
    with tempfile.TemporaryFile() as events, tempfile.TemporaryFile() as complaints:
        line, environment = command_line(launch.argv, launch.environment)
        process = subprocess.Popen(
            line,
            env={**environment, "PWD": str(launch.folder)},
            cwd=launch.folder,
            stdin=subprocess.DEVNULL,
            stdout=events,
            stderr=complaints,
            creationflags=host.no_window,
        )
        deadline = time.monotonic() + seconds
        try:
            while process.poll() is None:
                if cancel.wait(_POLL_SECONDS):
                    raise TrayError(Code.CANCELLED, "It was stopped before it finished.", "Run it again.")
                if time.monotonic() > deadline:
                    raise TrayError(
                        Code.OMP_TIMEOUT,
                        f"The agent had not finished after {seconds:.0f} s.",
                        "See `ninfer-tray logs`.",
                    )
        finally:
            _end(process)
        events.seek(0)
        complaints.seek(0)
        return (
            process.returncode,
            events.read().decode(errors="replace"),
            complaints.read().decode(errors="replace"),
        )


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        import psutil

        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):  # a launcher's real program
                child.kill()
        process.kill()
    process.wait()
