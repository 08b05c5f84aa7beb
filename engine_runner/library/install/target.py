"""The folder that an archive is unpacked into, which nothing in the archive may leave."""

import os
import re
import shutil
from pathlib import Path
from typing import IO

from engine_runner.formats.units import format_bytes
from engine_runner.library.disk import BLOCK_BYTES, require_room
from engine_runner.protocol.errors import TrayError

MAX_ENTRIES = 100_000
MAX_DEPTH = 64

# Refused everywhere, so that an archive is judged alike on every system.
_NOT_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*[:\x00-\x1f].*|[. ]+", re.I | re.S)


def unsafe(cause: str) -> TrayError:
    return TrayError(
        "unsafe_archive", f"The archive was refused: {cause}.", "Nothing was installed. Use another archive."
    )


class Target:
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

    def require_room_for_admitted(self) -> None:
        require_room(self.root, self._bytes)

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
