"""Several files changed together or not at all."""

import contextlib
import hashlib
import io
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.files import make_private_folder, write_atomically
from engine_runner.system.paths import Paths

RUN_FOLDER = "omp-run"
_FOLDERS_THAT_WE_MAKE = ("extensions", "plugins", "ninfer-tray")
_UNUSED_FILES_KEPT_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Write:
    """None stands for no file."""

    path: Path
    before: bytes | None
    after: bytes | None
    is_program: bool = False

    @property
    def changes(self) -> bool:
        return self.before != self.after


def changed_meanwhile(what: Path | str) -> TrayError:
    return TrayError(
        Code.OMP_FILE_CHANGED,
        f"{what} has changed since the diff was made, so nothing was written.",
        "Look at the new diff and try again.",
    )


def write_all(writes: Sequence[Write]) -> None:
    for position, write in enumerate(writes):
        try:
            if content_of(write.path) != write.before:
                raise changed_meanwhile(write.path)
            _put(write.path, write.after)
            if write.is_program and write.after is not None:
                write.path.chmod(0o700)
        except (OSError, TrayError) as error:
            for done in writes[:position]:
                _put(done.path, done.before)
            if isinstance(error, TrayError):
                raise
            raise TrayError(
                Code.FILE_ERROR,
                f"Cannot write {write.path}: {error.strerror}. Nothing was changed.",
                "Make it and its folder writable, or paste the settings in by hand.",
            ) from error


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _put(path: Path, content: bytes | None) -> None:
    if content is not None and path.exists() and path.stat().st_nlink > 1:
        _write_in_place(path, content)
        return
    if content is not None:
        write_atomically(path, content, private=not path.exists())
        return
    path.resolve().unlink(missing_ok=True)
    if path.parent.name in _FOLDERS_THAT_WE_MAKE:
        with contextlib.suppress(OSError):  # it holds the user's own too
            path.parent.rmdir()


def _write_in_place(path: Path, content: bytes) -> None:
    """Keeps a hard link, which replacing the file would cut. The backup stands in for atomicity."""
    before = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        try:
            _fill(file, content)
        except OSError:  # a full disk still has the room that the old bytes took
            _fill(file, before)
            raise


def _fill(file: io.FileIO, content: bytes) -> None:
    file.seek(0)
    while content:
        content = content[file.write(content) :]
    file.truncate()
    os.fsync(file.fileno())


def digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def keep_for_run(paths: Paths, stem: str, suffix: str, text: str) -> str:
    """Named by its content, since a run that is still open may read its own files again."""
    folder = make_private_folder(make_private_folder(paths.state) / RUN_FOLDER)
    content = text.encode()
    path = folder / f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}{suffix}"
    write_atomically(path, content, private=True)
    for old in folder.glob(f"{stem}-*"):
        if time.time() - old.stat().st_mtime > _UNUSED_FILES_KEPT_SECONDS:
            old.unlink(missing_ok=True)
    return str(path)
