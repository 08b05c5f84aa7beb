"""Installs NInfer Tray on another machine. It arrives on `python3 -` there, with a call to `install`.

It uses the standard library alone, and only what Python 3.8 has, to be able to say that Python is too old.
"""

from __future__ import annotations

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 11))"


class _Failure(Exception):
    """Its arguments are a Problem's fields."""


def install(mark: str, order: str) -> None:
    def tell(**message: object) -> None:
        print(f"\n{mark}{json.dumps(message)}", flush=True)

    wanted = json.loads(order)
    folder = _folder(wanted["home"])
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    try:
        tell(phase="Making a Python environment")
        pip = _prepare(folder, str(programs / "python"))
        tell(phase="Installing the libraries")
        _run([*pip, *wanted["requirements"]], "Check that pip there can reach its package index.")
        tell(phase="Installing NInfer Tray")
        with tempfile.TemporaryDirectory() as scratch:
            wheel = Path(scratch, wanted["wheel_name"])
            wheel.write_bytes(base64.b64decode(wanted["wheel"]))
            _run([*pip, "--no-index", "--no-deps", "--force-reinstall", str(wheel)], "Check the disk there.")
        program = programs / ("ninfer-tray.exe" if os.name == "nt" else "ninfer-tray")
        _run([str(program), "--version"], f"Delete {folder} there, and install again.")
        if os.name != "nt" and not wanted["home"]:
            _put_on_path(program)
        tell(program=str(program))
    except _Failure as failure:
        tell(problem=dict(zip(("code", "title", "hint", "details"), failure.args)))  # noqa: B905
    except OSError as error:
        tell(problem={"code": "install_failed", "title": f"{error}.", "hint": f"Check {folder} there."})


def _folder(home: str | None) -> Path:
    if home:
        return Path(home).expanduser().absolute() / "app"
    data = os.environ["LOCALAPPDATA"] if os.name == "nt" else os.environ.get("XDG_DATA_HOME")
    return Path(data or Path.home() / ".local" / "share", "ninfer-tray", "app")


def _prepare(folder: Path, python: str) -> list[str]:
    """Make the environment, or keep a sound one, and give the command that installs into it."""
    pip = [python, "-m", "pip", "install", "--disable-pip-version-check", "--no-input"]
    if _works([python, "-c", f"import pip; {_NEW_ENOUGH}"]):
        return pip
    candidates = [sys.executable, *(shutil.which(f"python3.{minor}") for minor in range(20, 10, -1))]
    usable = [each for each in candidates if each and _works([each, "-c", _NEW_ENOUGH])]
    if any(_works([each, "-m", "venv", str(folder)]) for each in usable):
        return pip
    if uv := shutil.which("uv"):
        if not _works([python, "-c", _NEW_ENOUGH]):
            _run([uv, "venv", "--allow-existing", "--python", ">=3.11", str(folder)], "Install Python 3.11.")
        return [uv, "pip", "install", "--python", python]
    if usable:
        raise _Failure(
            "python_lacks_venv",
            "Python cannot make a virtual environment.",
            "Run `sudo apt-get install python3-venv` there, or install uv, and try again.",
        )
    raise _Failure(
        "python_too_old",
        f"Python is {sys.version.split()[0]}, and NInfer Tray needs 3.11 or newer.",
        "Install it there (on Ubuntu 22.04, `sudo apt-get install python3.11-venv`), or install uv.",
    )


def _put_on_path(program: Path) -> None:
    link = Path.home() / ".local" / "bin" / program.name
    if not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(program)


def _works(command: list[str]) -> bool:
    try:
        _run(command, "")
    except (_Failure, OSError):
        return False
    return True


def _run(command: list[str], hint: str) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        lines = done.stdout.decode(errors="replace").splitlines()
        raise _Failure("install_failed", "The install failed.", hint, [line[:300] for line in lines[-6:]])
