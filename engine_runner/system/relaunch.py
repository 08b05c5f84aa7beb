"""The commands that run this app again."""

import sys
from pathlib import Path

from engine_runner.system.paths import Paths

AT_LOGIN = "--at-login"
"""Marks the tray's login entry, whose launch opens no window."""


def app_command(paths: Paths, *arguments: str, windowed: bool = False) -> list[str]:
    """`ninfer-tray ARGUMENTS` for this installation, whatever the PATH and the working folder.

    `windowed` picks the Windows launcher that has no console.
    """
    home = ["--home", str(paths.home)] if paths.home else []
    return [*_launcher(windowed), *home, *arguments]


def worker_command(module: str, *arguments: str) -> list[str]:
    """Run `main(arguments: list[str]) -> int` of one of our modules in a process of its own."""
    return [*_launcher(windowed=False), "--worker", module, *arguments]


def lean_worker_command(module: str) -> list[str]:
    """Like `worker_command`, for a module that runs as a script and is spared the entry point's imports."""
    launcher = _launcher(windowed=False)
    return worker_command(module) if getattr(sys, "frozen", False) else [*launcher[:-1], module]


def _launcher(windowed: bool) -> list[str]:
    frozen = getattr(sys, "frozen", False)
    program = Path(sys.executable)
    if sys.platform == "win32":
        name = ("ninfer-tray" if frozen else "python") + ("w" if windowed else "") + ".exe"
        if program.with_name(name).exists():
            program = program.with_name(name)
    # -P keeps the working folder off sys.path: users' projects have their own `gui` and `resources`.
    return [str(program)] if frozen else [str(program), "-P", "-m", "engine_runner"]
