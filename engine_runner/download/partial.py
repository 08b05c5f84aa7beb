"""A file that is still arriving, and the journal that says which of its bytes are there."""

import hashlib
import os
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

from engine_runner.download.disk import BLOCK_BYTES
from engine_runner.system.host import host

Span = tuple[int, int]
"""From the first position up to, but not including, the second."""
_VERSION = 1
_JOURNAL_EVERY_BYTES = 8 * 1024 * 1024


def merged(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        elif start < end:
            result.append((start, end))
    return result


def gaps(spans: list[Span], start: int, end: int) -> list[Span]:
    """The parts of `start` to `end` that `spans` leave out."""
    result = []
    for held_start, held_end in spans:
        if held_start >= end:
            break
        if held_start > start:
            result.append((start, held_start))
        start = max(start, held_end)
    return [*result, (start, end)] if start < end else result


def length(spans: list[Span]) -> int:
    return sum(end - start for start, end in spans)


class Journal(Struct, frozen=True):
    version: int = _VERSION
    size: int | None = None
    boot_time: float = 0.0
    written: list[Span] = []
    """Handed to the system. These bytes survive the end of the process, but not a power cut."""
    synced: list[Span] = []
    """Known to be on the disk."""


def partial_path(destination: Path, sha256: str) -> Path:
    """The hash is in the name, so that parts of two files with one name are never joined."""
    return destination.with_name(f"{destination.name}.{sha256[:12]}.part")


def journal_path(partial: Path) -> Path:
    return partial.with_name(f"{partial.name}.json")


def lock_path(partial: Path) -> Path:
    return partial.with_name(f"{partial.name}.lock")


def read_journal(partial: Path) -> Journal:
    """What can be trusted of a partial file now, in `written`."""
    try:
        journal = msgspec.json.decode(journal_path(partial).read_bytes(), type=Journal)
        on_disk = partial.stat().st_size
    except (OSError, ValueError):
        return Journal()
    if journal.version != _VERSION:
        return Journal()
    same_boot = abs(journal.boot_time - psutil.boot_time()) < 2

    def present(spans: list[Span]) -> list[Span]:
        return merged((max(start, 0), min(end, on_disk)) for start, end in spans)

    written = present(journal.written if same_boot else journal.synced)
    return Journal(size=journal.size, written=written, synced=present(journal.synced))


def kept_bytes(destination: Path, sha256: str) -> int:
    """How much of a download need not be fetched again."""
    if destination.is_file():
        return destination.stat().st_size
    return length(read_journal(partial_path(destination, sha256)).written)


def destination_of(partial: Path) -> Path:
    return partial.with_name(partial.name.rsplit(".", 2)[0])


def discard(partial: Path) -> None:
    for suffix in (".json", ".json.new", ""):
        partial.with_name(partial.name + suffix).unlink(missing_ok=True)


class PartialFile:
    """Each byte is written once and then hashed from the file, so what was hashed is what is there.

    Safe to use from several threads.
    """

    def __init__(self, path: Path, size: int | None) -> None:
        journal = read_journal(path)
        if size is not None and journal.size not in (None, size):
            journal = Journal()
        self.path = path
        self.size = size if size is not None else journal.size
        self.held = journal.written
        self.hashed = 0
        self._synced = journal.synced
        self._journalled = length(self.held)
        self._boot_time = psutil.boot_time()
        self._digest = hashlib.sha256()
        self._lock = threading.Lock()
        self._writer = path.open("r+b" if self.held else "w+b", buffering=0)
        self._reader = path.open("rb", buffering=0)

    @property
    def done(self) -> int:
        return length(self.held)

    @property
    def unsynced(self) -> int:
        return self.done - length(self._synced)

    @property
    def complete(self) -> bool:
        return self.size is not None and not gaps(self.held, 0, self.size)

    def store(self, offset: int, data: bytes) -> int:
        """Write those of the bytes that are still missing, and give their number."""
        end = offset + len(data) if self.size is None else min(offset + len(data), self.size)
        with self._lock:
            missing = gaps(self.held, offset, end)
            for start, stop in missing:
                self._writer.seek(start)
                rest = memoryview(data)[start - offset : stop - offset]
                while rest:
                    rest = rest[self._writer.write(rest) :]
                self.held = merged([*self.held, (start, stop)])
            if self.done - self._journalled >= _JOURNAL_EVERY_BYTES:
                self._write_journal()
        return length(missing)

    def hash_more(self) -> bool:
        """Hash the next block, while the system still has it cached. False if it has not arrived."""
        held = self.held
        ready = held[0][1] - self.hashed if held and held[0][0] == 0 else 0
        if ready <= 0:
            return False
        block = self._reader.read(min(ready, BLOCK_BYTES))
        if not block:
            raise OSError(0, "another program shortened it", str(self.path))
        self._digest.update(block)
        self.hashed += len(block)
        return True

    def sha256(self) -> str:
        return self._digest.hexdigest()

    def sync(self) -> None:
        held, hashed = self.held, self.hashed
        if held != self._synced:
            os.fsync(self._writer.fileno())
            self._synced = held
            self.save()
            if sys.platform == "linux" and hashed:
                # Otherwise 20 GB would push every other program's files out of the cache.
                os.posix_fadvise(self._writer.fileno(), 0, hashed, os.POSIX_FADV_DONTNEED)

    def save(self) -> None:
        with self._lock:
            self._write_journal()

    def close(self) -> None:
        with self._lock:
            if self.size is not None and self.complete and self.path.stat().st_size > self.size:
                self._writer.truncate(self.size)
            self._writer.close()
            self._reader.close()

    def _write_journal(self) -> None:
        if self._writer.closed:
            return
        journal = journal_path(self.path)
        draft = journal.with_name(f"{journal.name}.new")
        content = Journal(_VERSION, self.size, self._boot_time, self.held, self._synced)
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(content))
        host.replace(draft, journal)
        self._journalled = self.done


class Patience(Struct, frozen=True):
    """Times are in seconds."""

    stall: float = 20.0
    first_tries: int = 4
    """Requests that may fail before the first byte. With no network, the error should come soon."""
    tries: int = 12
    """Requests in a row that may fail after that: about three minutes of them."""
    first_pause: float = 0.5
    longest_retry_after: float = 900.0


class Download(Struct, frozen=True):
    url: str
    destination: str
    sha256: str
    size: int | None = None
    bytes_per_second: float | None = None
    patience: Patience = Patience()
