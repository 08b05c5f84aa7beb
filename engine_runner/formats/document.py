"""A small owner-only JSON file for what the app has learned."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from engine_runner.formats.json_values import UNREADABLE
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.files import make_private_folder, write_atomically

T = TypeVar("T", bound=msgspec.Struct)


class _Versioned(msgspec.Struct):
    version: int


def newer_format(path: Path) -> TrayError:
    return TrayError(
        Code.NEWER_FORMAT,
        f"{path} was written by a newer release of NInfer Tray.",
        "Upgrade NInfer Tray. The file has been left as it is.",
    )


@cache
def _lock_for(path: Path) -> threading.Lock:
    return threading.Lock()


class Document(Generic[T]):
    """One struct on disk, with a `version` beside its fields. Every field of `kind` needs a default.

    All methods block on the disk.
    """

    def __init__(self, path: Path, kind: type[T], version: int = 1) -> None:
        self.path = path
        self._kind = kind
        self._version = version
        self._lock = _lock_for(path)

    def read(self) -> T:
        """A missing file reads as the defaults. So does a damaged one, after it has been set aside."""
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            return self._kind()
        try:
            if msgspec.json.decode(content, type=_Versioned).version > self._version:
                raise newer_format(self.path)
            return msgspec.json.decode(content, type=self._kind)
        except UNREADABLE:
            write_atomically(self.path.with_suffix(".damaged"), content, private=True)
            self.path.unlink(missing_ok=True)
            return self._kind()

    def write(self, value: T) -> None:
        make_private_folder(self.path.parent)
        fields = {"version": self._version, **msgspec.to_builtins(value)}
        write_atomically(self.path, msgspec.json.format(msgspec.json.encode(fields)) + b"\n", private=True)

    def update(self, change: Callable[[T], T]) -> T:
        """Read, change and write as one step among this process's threads."""
        with self._lock:
            before = self.read()
            after = change(before)
            if after != before or after is before:  # `change` may have edited it in place
                self.write(after)
            return after
