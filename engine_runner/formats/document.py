"""A small owner-only JSON file for what the app has learned."""

import contextlib
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from engine_runner.formats.json_values import UNREADABLE
from engine_runner.formats.text import decode_text
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.snapshot import Notice
from engine_runner.system.files import make_private_folder, write_atomically
from engine_runner.system.paths import Paths

T = TypeVar("T", bound=msgspec.Struct)


_WITHOUT = {
    "machines": "The machines must be added again",
    "inventory": "The models are still on the disk, and can be found and added again",
    "history": "The history starts anew",
}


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

    def __init__(self, path: Path, kind: type[T], version: int = 1, *, is_cache: bool = False) -> None:
        """A cache can be learned again, so one that cannot be read counts as empty, and has no spare copy."""
        self.path = path
        self._spare = path.with_suffix(".spare")
        self._kind = kind
        self._version = version
        self._is_cache = is_cache
        self._lock = _lock_for(path)

    def read(self) -> T:
        """A missing file reads as the defaults. A damaged one is set aside, and its spare copy put back."""
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            return self._kind()
        if (value := self._decoded(content)) is not None:
            return value
        if self._is_cache:
            return self._kind()
        write_atomically(self.path.with_suffix(".damaged"), content, private=True)
        spare = self._spare.read_bytes() if self._spare.exists() else b""
        if (value := self._decoded(spare)) is not None:
            write_atomically(self.path, spare, private=True)
            return value
        self.path.unlink(missing_ok=True)
        return self._kind()

    def write(self, value: T) -> None:
        make_private_folder(self.path.parent)
        fields = {"version": self._version, **msgspec.to_builtins(value)}
        content = msgspec.json.format(msgspec.json.encode(fields)) + b"\n"
        write_atomically(self.path, content, private=True)
        if not self._is_cache:
            with contextlib.suppress(OSError):
                write_atomically(self._spare, content, private=True)

    def update(self, change: Callable[[T], T]) -> T:
        """Read, change and write as one step among this process's threads."""
        with self._lock:
            before = self.read()
            after = change(before)
            if after != before or after is before:  # `change` may have edited it in place
                self.write(after)
            return after

    def _decoded(self, content: bytes) -> T | None:
        try:
            text = decode_text(content, str(self.path)).text
            if msgspec.json.decode(text, type=_Versioned).version <= self._version:
                return msgspec.json.decode(text, type=self._kind)
        except (*UNREADABLE, TrayError):
            return None
        if self._is_cache:
            return None
        raise newer_format(self.path)


def damage_notices(paths: Paths) -> tuple[Notice, ...]:
    """About the files that any process has set aside within a day. Blocks."""
    told = []
    for aside in (
        each for folder in (paths.config, paths.state, paths.data) for each in folder.glob("*.damaged")
    ):
        with contextlib.suppress(OSError):
            if time.time() - aside.stat().st_ctime < 86400:
                is_back = aside.with_suffix(".spare").exists() and aside.with_suffix(".json").exists()
                outcome = (
                    "Its last good copy is in use" if is_back else _WITHOUT.get(aside.stem, "It starts anew")
                )
                told.append(f"{outcome}, and the damaged one is kept as {aside}.")
    title = (
        "A file of NInfer Tray's was damaged." if len(told) == 1 else "Files of NInfer Tray's were damaged."
    )
    return (Notice(Code.FILE_DAMAGED, title, " ".join(told), "warning"),) if told else ()
