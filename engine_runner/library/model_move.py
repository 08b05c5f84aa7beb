"""Moving downloaded files to another folder. Until the copy is whole and listed, the original stays."""

import hashlib
import os
import sys
from pathlib import Path

from msgspec import structs

from engine_runner.download.disk import BLOCK_BYTES, drive_of, no_room, require_room
from engine_runner.download.work import Meter, Work
from engine_runner.library.models import hashed
from engine_runner.library.places import engines_folder, remove_if_empty
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.inventory import FileRecord, ModelRecord
from engine_runner.system.files import is_disk_full
from engine_runner.system.host import host
from engine_runner.system.paths import Paths


def prepare_folder(folder: Path, paths: Paths) -> tuple[Notice, ...]:
    folder.mkdir(parents=True, exist_ok=True)
    program = Path(sys.executable).parent if getattr(sys, "frozen", False) else Path(sys.prefix)
    if not any(folder.resolve().is_relative_to(p.resolve()) for p in (program, engines_folder(paths))):
        return ()
    return (
        Notice(
            Code.MODELS_IN_INSTALL_FOLDER,
            f"{folder} is inside a folder that belongs to an installed program.",
            "Reinstalling it could delete your models. Choose a folder of your own.",
            "warning",
        ),
    )


def _new_place(path: Path, folder: Path) -> Path:
    """Each model keeps the subfolder that it was downloaded into."""
    return folder / path.parent.name / path.name


def is_in(record: ModelRecord, folder: Path) -> bool:
    """Also by another name: a move onto itself would end by deleting the only copy."""
    there = _new_place(Path(record.path), folder).parent
    return there.exists() and there.samefile(Path(record.path).parent)


def copy_model(record: ModelRecord, folder: Path, work: Work) -> ModelRecord:
    files = []
    for file in record.files:
        source = Path(file.path)
        target = _new_place(source, folder)
        sha256 = hashed(target, work).sha256 if target.exists() else link_or_copy(source, target, work)
        if sha256 not in (None, file.sha256):
            raise TrayError(
                Code.FILE_IN_THE_WAY,
                f"{target} is not the same as {record.id} was when it was verified.",
                Action(
                    "Nothing was deleted. Move that file away, and verify the model.",
                    f"models verify {record.id}",
                ),
            )
        files.append(FileRecord.of(target, file.sha256))
    return structs.replace(record, files=tuple(files))


def delete_originals(record: ModelRecord) -> None:
    for file in record.files:
        Path(file.path).unlink()
        remove_if_empty(Path(file.path).parent)


def link_or_copy(source: Path, target: Path, work: Work) -> str | None:
    """Gives the SHA-256 of what was copied, or None where a link on the same drive did it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        return _copy(source, target, work)
    return None


def _copy(source: Path, target: Path, work: Work) -> str:
    size = source.stat().st_size
    require_room(target, size)
    draft, digest = target.with_name(f"{target.name}.moving"), hashlib.sha256()
    meter = Meter(work.report, source.name, "Moving")
    try:
        with source.open("rb") as reader, draft.open("wb") as writer:
            while block := reader.read(BLOCK_BYTES):
                work.check()
                digest.update(block)
                writer.write(block)
                meter.update(reader.tell(), size)
            writer.flush()
            os.fsync(writer.fileno())
        host.replace(draft, target)
    except OSError as error:
        if is_disk_full(error):
            raise no_room(drive_of(target), size) from error
        raise
    finally:
        draft.unlink(missing_ok=True)
    meter.finish("Moved", size)
    return digest.hexdigest()
