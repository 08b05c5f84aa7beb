"""A program and its libraries from conda-forge, with no conda and no compiler."""

import asyncio
import shutil
import tempfile
from pathlib import Path
from typing import Any

from msgspec import Struct

from engine_runner.download.disk import require_room
from engine_runner.download.work import Meter, Work
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Progress, Report

_UNPACKED_RATIO = 5
"""llama.cpp for the CPU is 204 MB to download and 934 MB installed."""


class CondaInstall(Struct, frozen=True):
    spec: str
    executable: str
    stem: str
    """The folder's path, before the version is added to it."""
    cache: str


class Installed(Struct, frozen=True):
    version: str
    folder: str
    executable: str


class Package(Struct, frozen=True):
    version: str
    bytes: int
    """The download, with its libraries."""


def newest_on_conda(spec: str, work: Work) -> Package:
    return work.in_child(_look_up, spec)


def install_conda(spec: str, executable: str, stem: Path, work: Work) -> Installed:
    """Install the newest match in `STEM-VERSION`. Such a folder cannot be moved afterwards."""
    cache = stem.with_name(f".{stem.name}.packages")
    work.on_download(cache)
    installed = work.in_child(_install, CondaInstall(spec, executable, str(stem), str(cache)))
    shutil.rmtree(cache, ignore_errors=True)
    return installed


def _install(task: CondaInstall, report: Report) -> Installed:
    try:
        return asyncio.run(_solve_and_link(task, report))
    except (TrayError, OSError):
        raise
    except Exception as error:  # rattler's errors share no base class
        raise TrayError(
            Code.CONDA_FAILED,
            f"Cannot install {task.spec} from conda-forge.",
            Action(
                f"Check the connection and any proxy, then try again. Or install {task.executable} "
                "yourself and put it on PATH, or name its file in set-up.",
                "setup --lane LANE --engine PATH",
            ),
            tuple(str(error).splitlines()[:8]),
        ) from error


def _look_up(task: str, report: Report) -> Package:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        try:
            return asyncio.run(_solve(task, Path(cache), report))[0]
        except Exception as error:  # rattler's errors share no base class
            raise TrayError(
                Code.CONDA_FAILED,
                f"Cannot look {task} up on conda-forge.",
                "Check the connection and any proxy, then try again.",
                tuple(str(error).splitlines()[:8]),
            ) from error


async def _solve(spec: str, cache: Path, report: Report) -> tuple[Package, list[Any]]:
    import rattler

    name = spec.split()[0]
    report(Progress(name, "Looking it up on conda-forge"))
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    version = next(str(record.version) for record in records if record.name.normalized == name)
    return Package(version, sum(record.size or 0 for record in records)), records


async def _solve_and_link(task: CondaInstall, report: Report) -> Installed:
    import rattler

    name, cache = task.spec.split()[0], Path(task.cache)
    package, records = await _solve(task.spec, cache, report)
    version, total = package.version, package.bytes
    folder = Path(f"{task.stem}-{version}")
    if not _find(folder, task.executable):
        require_room(folder, total * _UNPACKED_RATIO)
    meter = Meter(report, name, "Downloading")
    reporter: Any = _Reporter(meter, total)
    # A virus scanner may have taken the executable out of an install that was whole.
    damaged = None if _find(folder, task.executable) else {name}
    await rattler.install(records, folder, cache / "packages", reinstall_packages=damaged, reporter=reporter)
    if not (executable := _find(folder, task.executable)):
        raise ValueError(f"{name} {version} has no {task.executable}")
    meter.finish("Installed", total)
    return Installed(version, str(folder), str(executable))


def _find(folder: Path, executable: str) -> Path | None:
    places = (folder / "bin" / executable, folder / "Library" / "bin" / f"{executable}.exe")
    return next((place for place in places if place.is_file()), None)


class _Reporter:
    """Adds up rattler's progress, which comes for each package."""

    def __init__(self, meter: Meter, total: int) -> None:
        self._meter = meter
        self._total = total
        self._done: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._done[download_idx] = progress
        self._meter.update(sum(self._done.values()), self._total)

    def __getattr__(self, event: str) -> Any:
        return lambda *_: 0
