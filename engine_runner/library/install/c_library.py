"""Running an engine on a Linux whose C library is older than the one that it was built against.

A release names only its build machine's version, which says little. So the system's own loader is asked
what the unpacked files really lack. If they lack anything, the engine gets newer libraries and a loader of
its own, and a small script starts it through them. Nothing outside the engine's folder changes.
"""

import re
import shlex
import shutil
import tempfile
from functools import cache
from pathlib import Path

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.download.fetch import fetch
from engine_runner.download.work import Work
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Report
from engine_runner.system.commands import run_command

_LIBRARIES = "c-library"
_LACKING = re.compile(r"version `((?:GLIBC|GLIBCXX|CXXABI|GCC)_[\w.]+)' not found")
_SCRIPT = """#!/bin/sh
# Starts the engine with its own C library, since this system's is too old for it.
here=$(dirname "$0")
exec "$here"/{loader} --library-path "$here/{libraries}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" "$here"/{program} "$@"
"""  # noqa: E501


class _Package(Struct, frozen=True, forbid_unknown_fields=True):
    file: str
    bytes: int
    sha256: str
    folder: str
    take: tuple[str, ...]


class CLibrary(Struct, frozen=True, forbid_unknown_fields=True):
    channel: str
    glibc: str
    system_loader: str
    packages: tuple[_Package, ...]


@cache
def c_library() -> CLibrary:
    return load_resource("c_library.yaml", CLibrary)


def runnable(program: Path, downloads: Path, work: Work) -> Path:
    """The program itself if this system can load it, else a script beside it that brings newer libraries.

    Raises TrayError if those are too old as well. `downloads` is the caller's to remove.
    """
    system_loader = Path(c_library().system_loader)
    if not (system_loader.exists() and lacking_versions([str(system_loader)], program)):
        return program
    libraries = program.with_name(_LIBRARIES)
    fetch_libraries(libraries, downloads, work)
    # Beside the program, and no link: ninfer-all looks for its back ends beside the running executable.
    loader = (libraries / system_loader.name).replace(program.with_name(f"{program.name}-loader"))
    if lacking := lacking_versions([str(loader), "--library-path", str(libraries)], program):
        raise TrayError(
            Code.SYSTEM_TOO_OLD,
            f"This engine needs {', '.join(lacking)}, and the app can bring only glibc {c_library().glibc}.",
            Action("Use a newer Linux, such as Debian 13, or choose another set-up.", "setup"),
        )
    script = program.with_name(f"{program.name}.sh")
    names = {"loader": shlex.quote(loader.name), "program": shlex.quote(program.name)}
    script.write_text(_SCRIPT.format(libraries=_LIBRARIES, **names), encoding="utf-8")
    script.chmod(0o755)
    return script


def lacking_versions(loader: list[str], program: Path) -> list[str]:
    """What the program, or a library in its folder, needs and this loader cannot find. It is not run."""
    files = [program, *(path for path in program.parent.rglob("*.so*") if _LIBRARIES not in path.parts)]
    lacking: set[str] = set()
    for file in files:
        traced = run_command([*loader, str(file)], {"LD_TRACE_LOADED_OBJECTS": "1"}, seconds=60)
        lacking.update(_LACKING.findall(traced.stdout + traced.stderr))
    return sorted(lacking)


def fetch_libraries(target: Path, downloads: Path, work: Work) -> None:
    """Download the pinned packages, and put their libraries and their loader in `target`."""
    channel = work.in_child(_address_of, c_library().channel)
    for package in c_library().packages:
        archive = downloads / Path(package.file).name
        fetch(channel + package.file, archive, package.sha256, package.bytes, work)
        work.in_child(_take_libraries, _Taking(str(archive), package, str(target)))


class _Taking(Struct, frozen=True):
    archive: str
    package: _Package
    target: str


def _address_of(task: str, report: Report) -> str:
    import rattler

    return str(rattler.Channel(task).base_url)


def _take_libraries(task: _Taking, report: Report) -> bool:
    from rattler.package_streaming import extract

    target = Path(task.target)
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target) as unpacked:
        extract(Path(task.archive), Path(unpacked))
        for name in task.package.take:
            shutil.copy(Path(unpacked, task.package.folder, name), target / name)
    return True
