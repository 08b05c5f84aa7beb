"""An archive that was cut into volumes, read as one file."""

import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_FIRST = re.compile(r"\.0*1$")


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
