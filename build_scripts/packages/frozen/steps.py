"""`ninfer-tray --package STEP`. An installer calls only its own release, so these are no public interface."""

import importlib
import io
import json
import sys
from pathlib import Path

from build_scripts.packages.frozen.vacate import vacate
from engine_runner.protocol.errors import TrayError, problem_from

# The app imports these late, so a build that lacks one would seem to work.
_LATE_IMPORTS = ("gguf", "numpy", "py7zr", "pynvml", "rattler", "sqlite3", "ssl", "truststore")


def main(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        return _take_step(arguments)
    except KeyboardInterrupt:
        return 130
    except (TrayError, OSError) as error:
        problem = problem_from(error)
        print(f"Error: {problem.title}", *problem.details, problem.hint, sep="\n", file=sys.stderr)
        return 1


def _take_step(arguments: list[str]) -> int:
    if sys.platform == "win32":
        from build_scripts.packages.frozen import windows as system
    else:
        from build_scripts.packages.frozen import linux as system

    match arguments:
        case ["vacate", folder]:
            vacate(Path(folder))
        case ["install", *options]:
            system.install(options)
        case ["uninstall", *options]:
            return system.uninstall(options)
        case ["describe"]:
            print(json.dumps(_describe()))
        case _:
            print(f"Unknown step: {' '.join(arguments)}", file=sys.stderr)
            return 2
    return 0


def _describe() -> dict[str, object]:
    """What freezing can lose without a sound, for the build to check."""
    import keyring
    from PySide6.QtGui import QImageReader

    from engine_runner.machines.reach.install import own_wheel

    for name in _LATE_IMPORTS:
        importlib.import_module(name)
    return {
        "keyring": type(keyring.get_keyring()).__module__,
        "image_formats": [bytes(name.data()).decode() for name in QImageReader.supportedImageFormats()],
        "own_wheel": own_wheel()[1].hex(),
    }
