"""Unpacking tar, zip and 7z archives, and checking the checksum list inside."""

import io
import os
import re
import shutil
import stat
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import IO

from msgspec import Struct

from engine_runner.formats.text import MAX_TEXT_BYTES
from engine_runner.library.disk import BLOCK_BYTES, drive_of, is_disk_full, no_room, sha256_of
from engine_runner.library.install.checksums import parse_checksums
from engine_runner.library.install.target import Target, unsafe
from engine_runner.library.install.volumes import Joined
from engine_runner.library.meter import Meter
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Progress, Report
from engine_runner.system.host import host

_CHECKSUM_LIST = re.compile(r"sha256sums(\.txt)?", re.IGNORECASE)
_7Z_MAGIC = b"7z\xbc\xaf\x27\x1c"


class Unpack(Struct, frozen=True):
    volumes: tuple[str, ...]
    folder: str
    """Must not exist yet."""
    item: str
    max_bytes: int = 32 * 2**30


def unpack(task: Unpack, report: Report) -> None:
    """For `Work.in_child`. The kind of archive is told by its first bytes."""
    volumes = [Path(volume) for volume in task.volumes]
    target = Target(Path(task.folder), task.max_bytes)
    meter = Meter(report, task.item, "Unpacking")
    with io.BufferedReader(Joined(volumes, meter.update), BLOCK_BYTES) as archive:
        try:
            start = archive.peek(8)
            if start.startswith(_7Z_MAGIC):
                _unpack_7z(archive, volumes, target)
            elif start.startswith(b"PK"):
                _unpack_zip(archive, target)
            else:
                _unpack_tar(archive, target)
            target.make_links()
        except TrayError:
            raise
        except Exception as error:  # each format and each compression has errors of its own
            if is_disk_full(error):
                raise no_room(drive_of(target.root), None) from error
            cause = str(error).partition("\n")[0].rstrip(".:") or type(error).__name__
            raise TrayError(
                "bad_archive",
                f"{volumes[0].name} cannot be unpacked: {cause}.",
                "It must be a whole tar, zip or 7z archive. If it is split, give the first volume "
                "and keep the others beside it.",
            ) from error
    report(Progress(task.item, "Checking the files"))
    for listing in (*target.root.glob("*"), *target.root.glob("*/*")):
        if _CHECKSUM_LIST.fullmatch(listing.name) and listing.is_file():
            _check_listed(listing, target.root)
    report(Progress(task.item, "Unpacked", 1, 1, unit="steps", finished=True))


def _unpack_tar(archive: IO[bytes], target: Target) -> None:
    with tarfile.open(fileobj=archive, mode="r:*") as tar:
        for entry in tar:
            if entry.isdir():
                target.add_folder(entry.name)
            elif entry.issym():
                target.add_link(entry.name, entry.linkname)
            elif entry.islnk():
                target.add_copy(entry.name, entry.linkname)
            elif entry.isfile() and (content := tar.extractfile(entry)):
                target.add_file(entry.name, entry.size, content, entry.mode)
            else:
                raise unsafe(f"{entry.name!r} is a device or a pipe")


def _unpack_zip(archive: IO[bytes], target: Target) -> None:
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            mode = entry.external_attr >> 16
            with zipped.open(entry) as content:
                if entry.filename.endswith(("/", "\\")):
                    target.add_folder(entry.filename)
                elif stat.S_ISLNK(mode):
                    target.add_link(entry.filename, os.fsdecode(content.read(4096)))
                else:
                    target.add_file(entry.filename, entry.file_size, content, mode)


def _unpack_7z(archive: "io.BufferedReader[Joined]", volumes: list[Path], target: Target) -> None:
    """The whole listing is admitted first, since it is another program that writes the files."""
    import py7zr

    with py7zr.SevenZipFile(archive) as packed:
        for entry in packed.files:
            target.admit(entry.filename, entry.uncompressed or 0)
            if entry.is_symlink or entry.is_junction or entry.is_socket:
                raise unsafe(f"{entry.filename!r} is a link, which a 7z archive may not hold")
        target.require_room_for_admitted()
        try:
            packed.extractall(target.root)
            return
        except py7zr.UnsupportedCompressionMethodError:
            pass  # above all BCJ2, which 7-Zip likes for executables
    archive.seek(0)
    _unpack_with_system_tool(archive, volumes, target.root)


def _unpack_with_system_tool(archive: IO[bytes], volumes: list[Path], folder: Path) -> None:
    places = os.pathsep.join(
        [os.environ.get("PATH", ""), str(Path(os.environ.get("PROGRAMFILES", "/"), "7-Zip"))]
    )
    seven_zip = next(filter(None, (shutil.which(name, path=places) for name in ("7zz", "7z", "7za"))), None)
    # The tar of Windows and macOS is libarchive's, which reads 7z.
    tar = shutil.which("bsdtar" if sys.platform == "linux" else "tar")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if seven_zip:
            command = [seven_zip, "x", "-y", f"-o{folder}", "--", str(volumes[0])]
        elif tar:
            with Path(scratch, "whole.7z").open("wb") as whole:
                shutil.copyfileobj(archive, whole, BLOCK_BYTES)
            command = [tar, "-xf", whole.name, "-C", str(folder)]
        else:
            raise TrayError(
                "needs_7zip",
                f"{volumes[0].name} is compressed in a way that needs 7-Zip.",
                "Install it (winget install 7zip.7zip, or sudo apt-get install 7zip) and try again.",
            )
        tree = host.spawn_tree(command, os.environ, folder)
        with tree.output:
            output = tree.output.read()
        code = tree.wait()
        tree.kill()
    if code != 0:
        raise subprocess.SubprocessError(" ".join(output.decode(errors="replace").split()[-30:]))


def _check_listed(listing: Path, root: Path) -> None:
    if listing.stat().st_size > 16 * MAX_TEXT_BYTES:
        raise unsafe(f"its {listing.name} is larger than 16 MiB")
    for name, expected in parse_checksums(listing.read_bytes(), listing.name).items():
        path = Path(os.path.realpath(listing.parent / name))
        if not name or path == listing:
            continue
        if not path.is_relative_to(root):
            raise unsafe(f"its {listing.name} names {name!r}, which is outside its folder")
        if not path.is_file() or sha256_of(path) != expected:
            raise TrayError(
                "archive_checksum",
                f"{name} {'does not match' if path.is_file() else 'is missing from the archive, but is in'} "
                f"the archive's own {listing.name}.",
                "Nothing was installed. The archive is damaged or was packed wrongly; use another.",
            )
