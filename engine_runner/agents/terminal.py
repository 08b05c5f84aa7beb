"""Runs a command in a new window of the user's terminal."""

import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from engine_runner.agents.base import Environment
from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.files import make_private_folder, write_atomically

_SECONDS_TO_FAIL = 1.0


def open_terminal(argv: Sequence[str], folder: Path, environment: Environment, scripts: Path) -> None:
    """`scripts` is a folder for the one file that macOS needs."""
    try:
        if sys.platform == "win32":
            # A new console opens in whichever terminal the user made the default.
            window = subprocess.Popen(
                argv, cwd=folder, env=environment, creationflags=subprocess.CREATE_NEW_CONSOLE
            )
            name = None
        else:
            command = (
                _mac_command(argv, scripts)
                if sys.platform == "darwin"
                else terminal_command(argv, environment)
            )
            quiet = subprocess.DEVNULL
            window = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
            )
            name = command[0]
    except OSError as error:
        raise _no_terminal(f"The terminal cannot be opened: {error.strerror}.") from error
    waiter = threading.Thread(target=window.wait, daemon=True)
    waiter.start()
    waiter.join(_SECONDS_TO_FAIL)
    if name and window.returncode:
        raise _no_terminal(f"{name} ended at once with exit code {window.returncode}.")


def terminal_command(argv: Sequence[str], environment: Environment) -> list[str]:
    """On Linux and WSL: the terminal that $TERMINAL names, else the desktop's own, else any known one."""
    known = load_resource("terminals.yaml", dict[str, tuple[str, ...]])
    path = environment.get("PATH")
    distribution = environment.get("WSL_DISTRO_NAME")
    try:
        chosen = shlex.split(environment.get("TERMINAL", ""))
    except ValueError:
        chosen = []
    for name, *options in filter(None, [chosen, *([name] for name in known)]):
        if program := shutil.which(name, path=path):
            return [program, *options, *known.get(Path(name).name, ("-e",)), *argv]
    if distribution and (program := shutil.which("wt.exe", path=path)):
        words = (word.replace(";", r"\;") for word in argv)  # a bare semicolon would start another tab
        return [program, "wsl.exe", "--distribution", distribution, "--exec", *words]
    raise _no_terminal("No terminal program was found.")


def _mac_command(argv: Sequence[str], scripts: Path) -> list[str]:
    script = make_private_folder(scripts) / "Oh My Pi.command"
    write_atomically(script, f"#!/bin/sh\nexec {shlex.join(argv)}\n".encode())
    script.chmod(0o700)
    return ["/usr/bin/open", str(script)]


def _no_terminal(title: str) -> TrayError:
    return TrayError(
        Code.NO_TERMINAL,
        title,
        "Set TERMINAL to your terminal's command, or type `ninfer-tray omp run` in one.",
    )
