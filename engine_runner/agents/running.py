"""Runs an agent for one turn, with no terminal."""

import subprocess
import tempfile
import threading
import time

from engine_runner.protocol.advice import SEE_LOG
from engine_runner.protocol.agents import AgentCommand
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, cancelled
from engine_runner.system.commands import command_line
from engine_runner.system.host import host
from engine_runner.system.processes import kill_tree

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
                    raise cancelled()
                if time.monotonic() > deadline:
                    raise TrayError(
                        Code.OMP_TIMEOUT,
                        f"The agent had not finished after {seconds:.0f} s.",
                        SEE_LOG,
                    )
        finally:
            if process.poll() is None:
                kill_tree(process.pid)
            process.wait()
        events.seek(0)
        complaints.seek(0)
        output, errors = (file.read().decode(errors="replace") for file in (events, complaints))
        return process.returncode, output, errors
