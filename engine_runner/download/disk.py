"""Room on the disk, and the hashes of files."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from engine_runner.download.work import Meter, Work
from engine_runner.formats.units import format_bytes
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

BLOCK_BYTES = 1024 * 1024


def _nearest_folder(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if place.is_dir())


def drive_of(path: Path) -> Path:
    folder = _nearest_folder(path).resolve()
    return next((place for place in (folder, *folder.parents) if os.path.ismount(place)), folder)


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(_nearest_folder(path)).free


def folder_bytes(folder: Path) -> int:
    return sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)


def no_room(drive: Path | str, shortfall: int | None) -> TrayError:
    amount = f"{format_bytes(shortfall)} more" if shortfall else "some space"
    return TrayError(
        Code.DISK_FULL,
        f"There is not enough disk space on {drive}.",
        Action(
            f"What was already downloaded is kept. Free {amount} there and try again, or put models "
            "elsewhere.",
            "models move FOLDER",
        ),
    )


def require_room(path: Path, needed: int) -> None:
    if (shortfall := needed - free_bytes(path)) > 0:
        raise no_room(drive_of(path), shortfall)


def sha256_of(path: Path, advance: Callable[[int], None] = lambda _: None) -> str:
    """`advance` gets the bytes read so far, and may raise to stop."""
    digest, done = hashlib.sha256(), 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(BLOCK_BYTES):
            digest.update(block)
            done += len(block)
            advance(done)
    return digest.hexdigest()


def hash_with_progress(path: Path, work: Work) -> str:
    """A thread will do: reading and hashing both release the interpreter's lock."""
    size = path.stat().st_size
    meter = Meter(work.report, path.name, "Checking")

    def advance(done: int) -> None:
        work.check()
        meter.update(done, size)

    digest = sha256_of(path, advance)
    meter.finish("Checked", size)
    return digest


def checked_sha256(text: str) -> str:
    """A hash as people paste it: in either case, perhaps with `sha256:` before it."""
    digits = text.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise TrayError(Code.BAD_HASH, f"{text[:80]!r} is not a SHA-256.", "Give its 64 hexadecimal digits.")
    return digits
