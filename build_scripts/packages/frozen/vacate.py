"""Getting a program folder out of use before it is replaced or deleted."""

import contextlib
import os
import time
from dataclasses import replace
from pathlib import Path

import psutil

from build_scripts.packages.frozen.layout import LIBRARY
from engine_runner.client import Client
from engine_runner.client.transport import read_contact
from engine_runner.library.places import MODEL_SUFFIXES
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.paths import Paths

_TRAY_FOLLOWS_WITHIN_SECONDS = 20.0


def vacate(folder: Path) -> None:
    """Quit each runner that runs from `folder`, whatever its home. Trays follow their runners.

    Nothing is killed: what is left may be the user's session of Oh My Pi.
    """
    if models := [path for path in (folder / LIBRARY).rglob("*") if path.suffix.lower() in MODEL_SUFFIXES]:
        raise TrayError(
            Code.MODELS_IN_INSTALL_FOLDER,
            f"{models[0]} is among the program's own files, which are about to be deleted.",
            f"Move your models out of {folder / LIBRARY}, then try again.",
        )
    deadline = time.monotonic() + _TRAY_FOLLOWS_WITHIN_SECONDS
    while processes := _running_from(folder):
        if runners := [paths for process in processes if (paths := _home_if_runner(process))]:
            for paths in runners:
                Client(paths).quit()
            deadline = time.monotonic() + _TRAY_FOLLOWS_WITHIN_SECONDS
        elif time.monotonic() > deadline:
            raise TrayError(
                Code.PROGRAM_IN_USE,
                "NInfer Tray is still in use by:",
                "Quit its tray, and end its commands in any terminal. Then try again.",
                tuple(_label(process) for process in processes),
            )
        time.sleep(0.2)


def _running_from(folder: Path) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            program = _program(process)
            is_ours = process.pid != os.getpid() and program.name.lower().startswith("ninfer-tray")
            if is_ours and program.is_absolute() and program.parent.samefile(folder):
                found.append(process)
    return found


def _program(process: psutil.Process) -> Path:
    try:
        return Path(process.exe())
    except OSError:  # Wine does not tell
        return Path(*process.cmdline()[:1])


def _home_if_runner(process: psutil.Process) -> Paths | None:
    """A runner works in the folder that holds its contact file, however its home was chosen."""
    with contextlib.suppress(psutil.Error, OSError):
        paths = replace(Paths.current(), state=Path(process.cwd()).parent)
        if (contact := read_contact(paths)) and contact.pid == process.pid and Client(paths).running():
            return paths
    return None


def _label(process: psutil.Process) -> str:
    with contextlib.suppress(psutil.Error, OSError):
        return f"  process {process.pid}: {' '.join([_program(process).name, *process.cmdline()[1:3]])}"
    return f"  process {process.pid}"
