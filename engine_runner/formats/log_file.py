"""Logs of bounded size, and reading them page by page across rotations."""

import contextlib
import logging
import os
from pathlib import Path
from typing import BinaryIO

from engine_runner.protocol.lifecycle import LogPage, LogSource
from engine_runner.system.files import make_private_folder
from engine_runner.system.paths import Paths

MAX_LOG_BYTES = 5 * 2**20
_MAX_PAGE_BYTES = 2**20
_TRIES_FOR_EACH_LOG_FULL = 100


def log_path(paths: Paths, source: LogSource) -> Path:
    return paths.logs / f"{source}.log"


def _previous(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")


class LogWriter:
    """Appends to a file and keeps one full predecessor. It never waits. For one thread at a time."""

    def __init__(self, path: Path, limit: int = MAX_LOG_BYTES) -> None:
        self._path = path
        self._limit = self._rotate_at = limit
        self._file: BinaryIO | None = None

    def write(self, text: str) -> None:
        # A full disk loses log lines. It must not stop the caller from draining the engine's pipe.
        with contextlib.suppress(OSError):
            if self._file and (size := self._file.tell()) >= self._rotate_at:
                self._rotate(size)
            if not self._file:
                make_private_folder(self._path.parent)
                self._file = self._path.open("ab", buffering=0)
            self._file.write(text.encode(errors="replace"))

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _rotate(self, size: int) -> None:
        self.close()
        try:
            self._path.replace(_previous(self._path))  # not host.replace, which waits for the holder
        except OSError:  # On Windows a viewer has one of the two files open, perhaps for hours.
            self._rotate_at = size + self._limit // _TRIES_FOR_EACH_LOG_FULL
        else:
            self._rotate_at = self._limit


class LogHandler(logging.Handler):
    """While a viewer holds the file, RotatingFileHandler deletes the older one and drops every record."""

    def __init__(self, path: Path, limit: int = MAX_LOG_BYTES) -> None:
        super().__init__()
        self._writer = LogWriter(path, limit)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._writer.write(self.format(record) + "\n")
        except Exception:
            self.handleError(record)

    def close(self) -> None:
        self._writer.close()
        super().close()


def read_log(path: Path, cursor: str | None, limit: int) -> LogPage:
    """Whole lines after `cursor`; without one, the last `limit` lines."""
    identity, _, offset = (cursor or "").partition(":")
    start = int(offset) if offset.isdecimal() else None
    content, end = _read_from(path, identity, start)
    if start is None or not end.startswith(f"{identity}:"):
        older, older_end = _read_from(_previous(path), identity, start)
        if start is None or older_end.startswith(f"{identity}:"):
            content = older + content
    lines = [line.rstrip("\r") for line in content.decode(errors="replace").split("\n")[:-1]]
    return LogPage(tuple(lines[max(0, len(lines) - limit) :] if start is None else lines), end)


def _read_from(path: Path, identity: str, start: int | None) -> tuple[bytes, str]:
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if start is None or str(status.st_ino) != identity or start > status.st_size:
                start = 0
            position = max(start, status.st_size - _MAX_PAGE_BYTES)
            file.seek(position)
            content = file.read(_MAX_PAGE_BYTES)
    except FileNotFoundError:
        return b"", "none:0"
    first = content.find(b"\n") + 1 if position > start else 0
    last = content.rfind(b"\n") + 1
    return content[first:last], f"{status.st_ino}:{position + last}"
