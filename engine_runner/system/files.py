"""Writes that survive a crash, and folders that only their owner can read."""

import contextlib
import errno
import os
import stat
from pathlib import Path

from engine_runner.system.host import host

_RESERVE_BYTES = 2**19
_reserves: list[Path] = []


def make_private_folder(folder: Path) -> Path:
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        host.restrict_to_owner(folder)
    return folder


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def keep_reserve(path: Path) -> None:
    """Set a little disk aside, which this process gives up to write the files that freeing more needs."""
    _reserves.append(path)
    with contextlib.suppress(OSError):
        if not path.exists() or path.stat().st_size < _RESERVE_BYTES:
            path.write_bytes(os.urandom(_RESERVE_BYTES))


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replace a file whole or not at all. A symlink stays a symlink, and the file keeps its mode."""
    try:
        _write(path, content, private)
    except OSError as error:
        error.filename = error.filename or str(path)
        if not is_disk_full(error) or not _reserves:
            raise
        _reserves.pop().unlink(missing_ok=True)
        write_atomically(path, content, private=private)


def write_despite_full_disk(path: Path, content: bytes) -> None:
    """Write a small private file. On a full disk, overwrite its earlier copy, which needs no new space.

    A reader may then see it half written, so this is only for a file whose readers try again.
    """
    try:
        _write(path, content, private=True)
    except OSError as error:
        if not is_disk_full(error):
            raise
        try:
            _overwrite_earlier_copy(path, content)
        except OSError:  # there is none, or this file system never writes in place
            write_atomically(path, content, private=True)


def remove_but_keep_its_space(path: Path) -> None:
    """Take a file out of sight, and keep it as the earlier copy for `write_despite_full_disk`."""
    path.replace(_spare_of(path))


def _spare_of(path: Path) -> Path:
    return path.with_suffix(".spare")


def _overwrite_earlier_copy(path: Path, content: bytes) -> None:
    earlier = path if path.exists() else _spare_of(path)
    with earlier.open("r+b") as file:
        file.write(content)
        file.truncate()
    if earlier != path:
        host.replace(earlier, path)


def _write(path: Path, content: bytes, private: bool) -> None:
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    mode = 0o600 if private or target.exists() else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if private:
                host.restrict_to_owner(draft)
            elif target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        host.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
