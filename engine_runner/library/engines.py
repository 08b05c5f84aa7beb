"""Installed engines, side by side."""

import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import look_up
from engine_runner.catalogue.pins import EnginePin, FilePin
from engine_runner.download.addresses import is_address
from engine_runner.download.disk import folder_bytes, hash_with_progress
from engine_runner.download.fetch import fetch, read_address
from engine_runner.download.work import Work
from engine_runner.library.install.c_library import runnable
from engine_runner.library.install.checksums import by_file_name, require_stated_server
from engine_runner.library.install.conda import install_conda
from engine_runner.library.install.image import install_image
from engine_runner.library.install.source import build
from engine_runner.library.install.unpack import Unpack, unpack
from engine_runner.library.places import (
    clear_all_but_models,
    engines_folder,
    walk_unlinked,
)
from engine_runner.library.releases import as_pin, find_release, is_release
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import EngineEntry, Release, Removed
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.operation import Progress
from engine_runner.storage.inventory import EngineRecord, Holdings, Inventory
from engine_runner.system.host import host
from engine_runner.system.paths import Paths

_SAME_INSTALL_NS = 600 * 10**9
_RELEASES_TRIED = 3
_SIGNS_OF_REPLACEMENT = (
    Code.DOWNLOAD_NOT_FOUND,
    Code.DOWNLOAD_REFUSED,
    Code.DOWNLOAD_MISMATCH,
    Code.DOWNLOAD_FAILED,
)


def _installed(record: EngineRecord) -> Iterable[Path]:
    """The record has the install's size but no list, so this goes by when each file came to be there.

    They are the unbroken run of arrivals, the program among them, that adds up to that size.
    """
    files = {path: path.lstat() for _, paths in walk_unlinked(Path(record.folder)) for path in paths}
    arrivals = sorted(files, key=lambda path: (files[path].st_ctime_ns, files[path].st_mtime_ns))
    sizes = [0 if path.is_dir() else files[path].st_size for path in arrivals]  # a link to a folder had none
    if sum(sizes) == record.bytes or not arrivals:
        return arrivals
    program = Path(record.path)
    anchor = arrivals.index(program) if program in files else 0
    starts, total = {0: 0}, 0
    for end, size in enumerate(sizes, 1):
        total += size
        start = starts.get(total - (record.bytes or 0))
        if start is not None and start <= anchor < end:
            return arrivals[start:end]
        starts.setdefault(total, end)
    # Some were changed or removed since. Only those that came just before the program are then sure.
    moment = files[arrivals[anchor]].st_ctime_ns
    return (path for path in arrivals if 0 <= moment - files[path].st_ctime_ns <= _SAME_INSTALL_NS)


class EngineStore:
    """Every method blocks. An engine is listed only once it is whole."""

    def __init__(self, paths: Paths, inventory: Inventory) -> None:
        self._paths = paths
        self._inventory = inventory
        self._folder = engines_folder(paths)

    def entries(self, in_use: str | None) -> tuple[EngineEntry, ...]:
        held = self._inventory.read()
        previous = held.previous.engine if held.previous else None
        rows = {e.path: (e.id, e.name, e.bytes) for e in held.engines.values()}
        releases = {e.path: e.release for e in held.engines.values()}
        for own in filter(None, (in_use, previous)):
            rows.setdefault(own, (Path(own).name, "Your own executable", None))
        return tuple(
            EngineEntry(
                id=name,
                name=title,
                path=path,
                installed=size is not None,
                bytes=size,
                missing=not Path(path).is_file(),
                in_use=path == in_use,
                previous=path == previous != in_use,
                release=releases.get(path),
            )
            for path, (name, title, size) in rows.items()
        )

    def installed(self, pin_id: str) -> EngineRecord | None:
        return next(iter(self._versions(pin_id)), None)

    def at(self, path: str | None) -> EngineRecord | None:
        return next((e for e in self._inventory.read().engines.values() if e.path == path), None)

    def holding(self, pin: EnginePin, release: Release) -> EngineRecord | None:
        return next((e for e in self._versions(pin.id) if is_release(e, release)), None)

    def _versions(self, pin_id: str) -> list[EngineRecord]:
        """The latest to be installed is first."""
        records = reversed(self._inventory.read().engines.values())
        return [e for e in records if e.pin == pin_id and Path(e.path).is_file()]

    def install(
        self, pin: EnginePin, work: Work, *, newest: bool = False, gpu: Gpu | None = None
    ) -> EngineRecord:
        """With `newest`, a conda package or a release is looked up again although a version is installed.

        An image always is, since Docker may have been told to drop it. A release must be built for `gpu`.
        """
        look_again = pin.image or (newest and (pin.conda or pin.release))
        if (present := self.installed(pin.id)) and not look_again:
            return present
        self._folder.mkdir(parents=True, exist_ok=True)
        if pin.release:
            return self._install_latest(pin, gpu, work)
        folder, name = self._folder / pin.id, pin.name or pin.id
        if pin.conda:
            package = install_conda(pin.conda, pin.executable, folder, work)
            folder = Path(package.folder)
            program = Path(package.executable)
            name = f"{name} {package.version}"
        elif pin.source:
            program = _find_server(build(pin, folder, self._paths.logs / "build.log", work), pin)
        elif pin.archive:
            program = self._install_archive(pin, folder, self._folder / f".{pin.id}.download", work)
        else:
            program = install_image(pin, folder, work)
        return self._record(pin, name, folder, program)

    def _install_latest(self, pin: EnginePin, gpu: Gpu | None, work: Work) -> EngineRecord:
        """The publisher may replace the release at any moment, and delete the one that is arriving."""
        release, tries = find_release(pin, work, gpu), _RELEASES_TRIED
        while not (present := self.holding(pin, release)):
            try:
                return self._install_release(pin, release, work)
            except TrayError as error:
                tries -= 1
                if not tries or error.problem.code not in _SIGNS_OF_REPLACEMENT:
                    raise
                failed, release = release, _successor(release, error, pin, gpu, work)
                work.report(Progress(f"Release {failed.tag}", f"Replaced by {release.tag}", finished=True))
        return present

    def _install_release(self, pin: EnginePin, release: Release, work: Work) -> EngineRecord:
        exact, mark = as_pin(pin, release), release.hashes[0][:8]
        downloads = self._folder / f".{pin.id}@{mark}.download"
        # No later run could finish these, as their releases are gone.
        outdated = {*self._folder.glob(f".{pin.id}@*.download")} - {downloads}
        for folder in outdated:
            shutil.rmtree(folder, ignore_errors=True)
        same_tag = self._inventory.read().engines.get(exact.id)
        taken = same_tag and not is_release(same_tag, release)
        folder = self._folder / (f"{exact.id}-{mark}" if taken else exact.id)
        program = self._install_archive(exact, folder, downloads, work)
        return self._record(pin, exact.name, folder, program, release)

    def _record(
        self, pin: EnginePin, name: str, folder: Path, program: Path, release: Release | None = None
    ) -> EngineRecord:
        record = EngineRecord(
            id=folder.name,
            pin=pin.id,
            name=name,
            path=str(program),
            folder=str(folder),
            bytes=folder_bytes(folder),
            options=pin.options,
            release=release,
        )

        def add(held: Holdings) -> Holdings:
            held.engines.pop(record.id, None)
            held.engines[record.id] = record
            return held

        self._inventory.update(add)
        return record

    def remove(self, engine_id: str, in_use: str | None) -> Removed:
        record = look_up(self._inventory.read().engines, engine_id, "engine", "engines list")
        if in_use and Path(in_use).is_relative_to(record.folder):
            raise TrayError(
                Code.ENGINE_IN_USE,
                f"{record.id} is the engine in use.",
                Action("Switch to another first.", "engines upgrade ID"),
            )
        freed, kept = clear_all_but_models(Path(record.folder), set(_installed(record)))

        def forget(held: Holdings) -> Holdings:
            del held.engines[record.id]
            if held.previous and held.previous.engine == record.path:
                held.previous = None
            return held

        self._inventory.update(forget)
        return Removed(record.id, freed, tuple(map(str, kept)))

    def _install_archive(self, pin: EnginePin, folder: Path, downloads: Path, work: Work) -> Path:
        draft = self._folder / f".{pin.id}.new"
        volumes = [
            str(fetch(v.url, downloads / v.name, v.sha256, v.bytes, work)) if is_address(v.url) else v.url
            for v in _with_hashes(pin, work)
            if v.sha256
        ]
        shutil.rmtree(draft, ignore_errors=True)
        try:
            work.in_child(unpack, Unpack(tuple(volumes), str(draft), pin.id))
            inside = _find_server(draft, pin).relative_to(draft)
            if pin.server_sha256:
                require_stated_server(pin, hash_with_progress(draft / inside, work))
            (draft / inside).chmod(0o755)  # zip files made on Windows carry no modes
            start = runnable(draft / inside, downloads, work).relative_to(draft)
            clear_all_but_models(folder)  # what is left of a damaged install
            _move_into(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(downloads, ignore_errors=True)
        if pin.server_sha256:
            self._inventory.remember_sha256(folder / inside, pin.server_sha256.lower())
        return folder / start


def _successor(failed: Release, error: TrayError, pin: EnginePin, gpu: Gpu | None, work: Work) -> Release:
    """The release that replaced one whose download failed. If none did, that failure is the cause to give."""
    try:
        latest = find_release(pin, work, gpu)
    except TrayError:
        if error.problem.code == Code.DOWNLOAD_NOT_FOUND:
            raise
        raise error from None
    if (latest.tag, latest.hashes) == (failed.tag, failed.hashes):
        raise error
    return latest


def _move_into(source: Path, target: Path) -> None:
    """Rename, but leave alone what is already there."""
    if not target.exists():
        host.replace(source, target)
    elif source.is_dir():
        for child in source.iterdir():
            _move_into(child, target / child.name)


def _with_hashes(pin: EnginePin, work: Work) -> list[FilePin]:
    """Each volume with its hash in lower case. One that is on this disk has been checked against it."""
    address = None if all(volume.sha256 for volume in pin.archive) else pin.checksums
    listed = by_file_name(work.in_child(read_address, address)) if address else {}
    volumes = []
    for volume in pin.archive:
        if not (sha256 := volume.sha256 or listed.get(volume.name) or listed.get("")):
            raise TrayError(
                Code.NO_CHECKSUM,
                f"The release's checksum file does not list {volume.name}.",
                Action(
                    "Download the archive yourself, and install it from the file.", "engines install PATH"
                ),
            )
        if not is_address(volume.url) and hash_with_progress(Path(volume.url), work) != sha256.lower():
            raise TrayError(
                Code.DOWNLOAD_MISMATCH,
                f"{volume.url} does not have the SHA-256 {sha256}.",
                "Download it again, or check the hash.",
            )
        volumes.append(structs.replace(volume, sha256=sha256.lower()))
    return volumes


def _find_server(folder: Path, pin: EnginePin) -> Path:
    """The shallowest, because ninfer-all's launcher sits above its backends."""
    suffix = r"\.exe" if sys.platform == "win32" else ""
    for name in dict.fromkeys((pin.executable, "ninfer-serve", "llama-server")):
        wanted = re.compile(re.escape(name.removesuffix(".exe")) + suffix, re.IGNORECASE)
        if found := [path for path in folder.rglob("*") if wanted.fullmatch(path.name) and path.is_file()]:
            return min(found, key=lambda path: (len(path.parts), path))
    raise TrayError(
        Code.NO_SERVER,
        f"{pin.name or pin.id} holds no {pin.executable} for this system.",
        "Check that it is an engine's release, and that it is the one for this operating system.",
    )
