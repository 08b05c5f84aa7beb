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
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

from engine_runner.download.disk import BLOCK_BYTES, drive_of, no_room, require_room, sha256_of
from engine_runner.download.work import Meter, Work
from engine_runner.formats.text import MAX_TEXT_BYTES, decode_text
from engine_runner.formats.units import format_bytes
from engine_runner.library.install.checksums import parse_checksums
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Progress, Report
from engine_runner.system.files import is_disk_full
from engine_runner.system.host import host

_FIRST = re.compile(r"\.0*1$")
MAX_ENTRIES = 100_000
MAX_DEPTH = 64
# Refused everywhere, so that an archive is judged alike on every system.
_NOT_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*[:\x00-\x1f].*|[. ]+", re.I | re.S)
_CHECKSUM_LIST = re.compile(r"sha256sums(\.txt)?", re.IGNORECASE)
_7Z_MAGIC = b"7z\xbc\xaf\x27\x1c"


def volumes_of(first: Path) -> list[Path]:
    """NAME.001 with NAME.002 and so on; any other file alone."""
    if not _FIRST.fullmatch(first.suffix):
        return [first]
    found = [first]
    while (later := first.with_suffix(f".{len(found) + 1:0{len(first.suffix) - 1}}")).exists():
        found.append(later)
    return found


class Joined(io.RawIOBase):
    """Joining on disk would need the room twice."""

    def __init__(self, paths: Sequence[Path], moved: Callable[[int, int], None]) -> None:
        self._parts = [(path.open("rb", buffering=0), path.stat().st_size) for path in paths]
        self._size = sum(size for _, size in self._parts)
        self._position = 0
        self._read = 0
        self._moved = moved

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        offset = self._position
        for file, size in self._parts:
            if offset < size:
                file.seek(offset)
                count = file.readinto(buffer) or 0
                self._position += count
                self._read += count
                self._moved(min(self._read, self._size), self._size)
                return count
            offset -= size
        return 0

    def close(self) -> None:
        for file, _ in self._parts:
            file.close()
        super().close()


def unsafe(cause: str) -> TrayError:
    return TrayError(
        Code.UNSAFE_ARCHIVE,
        f"The archive was refused: {cause}.",
        "Nothing was installed. Use another archive.",
    )


class UnpackFolder:
    """Links are made last, so that no file is ever written through one."""

    def __init__(self, root: Path, max_bytes: int) -> None:
        root.mkdir(parents=True)
        self.root = root.resolve()
        self._max_bytes = max_bytes
        self._bytes = 0
        self._entries = 0
        self._links: list[tuple[Path, str]] = []

    def admit(self, name: str, size: int = 0) -> Path:
        """Count an entry against the limits, and give its place."""
        self._entries += 1
        self._bytes += size
        if self._entries > MAX_ENTRIES:
            raise unsafe(f"it has more than {MAX_ENTRIES:,} entries")
        if self._bytes > self._max_bytes:
            raise unsafe(f"it unpacks to more than the limit of {format_bytes(self._max_bytes)}")
        return self._place(name)

    def require_room_for_admitted(self, besides: int = 0) -> None:
        require_room(self.root, self._bytes + besides)

    def add_folder(self, name: str) -> None:
        self.admit(name).mkdir(parents=True, exist_ok=True)

    def add_file(self, name: str, size: int, content: IO[bytes], mode: int) -> None:
        """Neither tarfile nor zipfile gives more than the size that an entry states."""
        path = self.admit(name, size)
        require_room(self.root, size)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file, BLOCK_BYTES)
        path.chmod(0o755 if mode & 0o111 else 0o644)

    def add_copy(self, name: str, original: str) -> None:
        """For a hard link."""
        source = self._place(original)
        if not source.is_file() or source == self._place(name):
            raise unsafe(f"{name!r} is a link to a file that it does not hold")
        with source.open("rb") as content:
            self.add_file(name, source.stat().st_size, content, source.stat().st_mode)

    def add_link(self, name: str, points_to: str) -> None:
        self._links.append((self.admit(name), points_to))

    def make_links(self) -> None:
        for link, points_to in self._links:
            if Path(points_to).is_absolute() or Path(os.path.realpath(link.parent)) != link.parent:
                raise self._escape(link)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(points_to)
        # Only now, because a later link can change where an earlier one leads.
        for link, points_to in self._links:
            climbs = link.relative_to(self.root).parts[:-1] + Path(points_to).parts
            if os.path.normpath(Path(".", *climbs)).startswith(".."):
                raise self._escape(link)  # out and back in, by a name that is about to change
            if not Path(os.path.realpath(link)).is_relative_to(self.root):
                raise self._escape(link)

    def _escape(self, link: Path) -> TrayError:
        return unsafe(f"the link {link.relative_to(self.root).as_posix()!r} leads outside its folder")

    def _place(self, name: str) -> Path:
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
        if name.startswith(("/", "\\")) or any(map(_NOT_ON_WINDOWS.fullmatch, parts)):
            raise unsafe(f"the path {name[:200]!r} leads outside its folder")
        if len(parts) > MAX_DEPTH:
            raise unsafe(f"it nests deeper than {MAX_DEPTH} folders")
        return self.root.joinpath(*parts)


class Unpack(Struct, frozen=True):
    volumes: tuple[str, ...]
    folder: str
    """Must not exist yet."""
    item: str
    max_bytes: int = 32 * 2**30


def unpack(task: Unpack, report: Report) -> None:
    """For `Work.in_child`. The kind of archive is told by its first bytes."""
    volumes = [Path(volume) for volume in task.volumes]
    target = UnpackFolder(Path(task.folder), task.max_bytes)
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
                Code.BAD_ARCHIVE,
                f"{volumes[0].name} cannot be unpacked: {cause}.",
                "It must be a whole tar, zip or 7z archive. If it is split, give the first volume "
                "and keep the others beside it.",
            ) from error
    report(Progress(task.item, "Checking the files"))
    for listing in (*target.root.glob("*"), *target.root.glob("*/*")):
        if _CHECKSUM_LIST.fullmatch(listing.name) and listing.is_file():
            _check_listed(listing, target.root)
    report(Progress(task.item, "Unpacked", 1, 1, unit="steps", finished=True))


def _unpack_tar(archive: IO[bytes], target: UnpackFolder) -> None:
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


def _unpack_zip(archive: IO[bytes], target: UnpackFolder) -> None:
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


def _unpack_7z(archive: "io.BufferedReader[Joined]", volumes: list[Path], target: UnpackFolder) -> None:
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
    _unpack_with_system_tool(archive, volumes, target)


def _unpack_with_system_tool(archive: IO[bytes], volumes: list[Path], target: UnpackFolder) -> None:
    folder = target.root
    places = os.pathsep.join(
        [os.environ.get("PATH", ""), str(Path(os.environ.get("PROGRAMFILES", "/"), "7-Zip"))]
    )
    seven_zip = next(filter(None, (shutil.which(name, path=places) for name in ("7zz", "7z", "7za"))), None)
    tar = _tar_that_reads_7z()
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if seven_zip:
            command = [seven_zip, "x", "-y", f"-o{folder}", "--", str(volumes[0])]
        elif tar:  # it reads no volumes, so they are joined first
            target.require_room_for_admitted(besides=sum(volume.stat().st_size for volume in volumes))
            with Path(scratch, "whole.7z").open("wb") as whole:
                shutil.copyfileobj(archive, whole, BLOCK_BYTES)
            command = [tar, "-xf", whole.name, "-C", str(folder)]
        else:
            raise TrayError(
                Code.NEEDS_7ZIP,
                f"{volumes[0].name} is compressed in a way that needs 7-Zip.",
                "Install it (winget install 7zip.7zip, or sudo apt-get install 7zip) and try again.",
            )
        said: list[str] = []
        if Work().follow(host.spawn_tree(command, os.environ, folder), said.append):
            raise subprocess.SubprocessError(" ".join(" ".join(said).split()[-30:]))


def _tar_that_reads_7z() -> str | None:
    """libarchive's. Windows has it as tar, but under Git Bash the first tar on the PATH is GNU's."""
    if sys.platform == "win32":
        own = Path(os.environ["SYSTEMROOT"], "System32", "tar.exe")
        return str(own) if own.is_file() else None
    return shutil.which("bsdtar")


def _check_listed(listing: Path, root: Path) -> None:
    if listing.stat().st_size > 16 * MAX_TEXT_BYTES:
        raise unsafe(f"its {listing.name} is larger than 16 MiB")
    for name, expected in parse_checksums(decode_text(listing.read_bytes(), listing.name).text).items():
        path = Path(os.path.realpath(listing.parent / name))
        if not name or path == listing:
            continue
        if not path.is_relative_to(root):
            raise unsafe(f"its {listing.name} names {name!r}, which is outside its folder")
        if not path.is_file() or sha256_of(path) != expected:
            raise TrayError(
                Code.ARCHIVE_CHECKSUM,
                f"{name} {'does not match' if path.is_file() else 'is missing from the archive, but is in'} "
                f"the archive's own {listing.name}.",
                "Nothing was installed. The archive is damaged or was packed wrongly; use another.",
            )
