"""Writes that survive a crash, and folders that only their owner can read."""

import os
import stat
from pathlib import Path

from engine_runner.system.host import host


def make_private_folder(folder: Path) -> Path:
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        host.restrict_to_owner(folder)
    return folder


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replace a file whole or not at all. A symlink stays a symlink, and the file keeps its mode."""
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
