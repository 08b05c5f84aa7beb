"""What run.py does: see to the environment and Qt's system libraries, then become the app."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from build_scripts import system_packages
from build_scripts.environment import Environment, SetupError, say

_QT_NEEDS = """
import sys
from engine_runner.system import qt_libraries as qt
missing = qt.missing_libraries() if sys.argv[1] == "True" or qt.has_screen() else []
print(*missing)
print(*qt.install_command(missing))
"""


def qt_needs(python: Path, even_without_screen: bool = False) -> tuple[list[str], list[str]]:
    """The system libraries that the tray lacks, and the command that installs them."""
    answer = subprocess.run(
        [python, "-P", "-c", _QT_NEEDS, str(even_without_screen)], capture_output=True, text=True
    )
    libraries, _, command = answer.stdout.partition("\n")
    return libraries.split(), command.split()


def opens_tray(arguments: list[str]) -> bool:
    match arguments:
        case [] | ["--home", _]:
            return True
        case [only]:
            return only.startswith("--home=")
    return False


def main(arguments: list[str]) -> NoReturn:
    environment = Environment()
    try:
        environment.ensure()
        if opens_tray(arguments) and sys.platform == "linux":
            _offer_qt_libraries(environment.python)
    except SetupError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        say("\nInterrupted. Run the same command again to go on.")
        sys.exit(130)
    # So that the commands which the app suggests can be typed as they stand.
    words = [Path(sys.orig_argv[0]).name, sys.argv[0]]
    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    os.environ["NINFER_TRAY_COMMAND"] = quote(words)
    _become([str(environment.python), "-P", "-m", "engine_runner", *arguments])


def _offer_qt_libraries(python: Path) -> None:
    """If this is declined or fails, the app goes on to say what is missing."""
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return
    libraries, command = qt_needs(python)
    if command:
        reason = f"The tray needs {', '.join(libraries)}. To install:"
        if (prefix := system_packages.permission(command, reason)) is not None:
            system_packages.install(prefix, command)


def _become(command: list[str]) -> NoReturn:
    if sys.platform == "win32":
        # Windows has no exec. The child gets Ctrl-C too, and decides what it means.
        signal.signal(signal.SIGINT, lambda *_: None)
        windowless = sys.stdout is None  # started by pythonw.exe
        sys.exit(subprocess.call(command, creationflags=subprocess.CREATE_NO_WINDOW if windowless else 0))
    os.execv(command[0], command)
