"""Several files changed together or not at all."""

import contextlib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.files import write_atomically


@dataclass(frozen=True)
class Write:
    """None stands for no file."""

    path: Path
    before: bytes | None
    after: bytes | None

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
        except (OSError, TrayError) as error:
            for done in writes[:position]:
                _put(done.path, done.before)
            if isinstance(error, TrayError):
                raise
            raise TrayError(
                Code.FILE_ERROR,
                f"Cannot write {write.path}: {error.strerror}. Nothing was changed.",
                "Make it and its folder writable, or paste in the output of `ninfer-tray omp config`.",
            ) from error


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _put(path: Path, content: bytes | None) -> None:
    if content is not None:
        write_atomically(path, content, private=not path.exists())
        return
    path.resolve().unlink(missing_ok=True)
    if path.parent.name == "extensions":
        with contextlib.suppress(OSError):  # it holds the user's own too
            path.parent.rmdir()


def digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()
