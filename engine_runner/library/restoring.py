"""Bringing back a model whose file has gone or is damaged. Everything blocks.

Each way gives the model's new record, which the caller saves in the old one's place. That keeps its id, and
the engine and profile that it had.
"""

from pathlib import Path
from urllib.parse import quote

from msgspec import structs

from engine_runner.catalogue.lanes import Catalogue
from engine_runner.catalogue.pins import FilePin, ModelPin
from engine_runner.download.addresses import is_address
from engine_runner.download.work import Work
from engine_runner.formats.model_header import read_model_header
from engine_runner.library.finding import projector_beside
from engine_runner.library.model_sources import ModelSources, source_of
from engine_runner.library.models import hashed
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.inventory import ModelRecord


def pin_of(record: ModelRecord, catalogue: Catalogue) -> ModelPin | None:
    """The catalogue's model that this is, by its hash or by where it came from."""
    for pin in catalogue.models.values():
        if pin.sha256.lower() == record.files[0].sha256 if pin.sha256 else source_of(pin) == record.source:
            return pin
    return None


def can_download(record: ModelRecord, catalogue: Catalogue) -> bool:
    return pin_of(record, catalogue) is not None or is_address(record.source)


def locate(old: ModelRecord, path: Path, work: Work) -> ModelRecord:
    """The record for the same bytes at this path. The user put them there, so the app never deletes them."""
    header = read_model_header(path)
    is_same_size = [part.stat().st_size for part in header.files] == [file.bytes for file in old.files]
    files = tuple(hashed(part, work) for part in header.files) if is_same_size else ()
    if [file.sha256 for file in files] != [file.sha256 for file in old.files]:
        raise TrayError(
            Code.MODEL_MISMATCH,
            f"{path.name} is not the file that {old.id} had.",
            f"Choose {Path(old.path).name}, or add this one as a model of its own.",
        )
    projector = old.projector if old.projector and Path(old.projector).is_file() else projector_beside(header)
    return structs.replace(
        old, files=files, downloaded=False, damaged=False, projector=str(projector) if projector else None
    )


def download_again(old: ModelRecord, sources: ModelSources) -> ModelRecord:
    if not can_download(old, sources.catalogue):
        raise not_downloaded(old.id)
    if old.damaged and old.downloaded and all(file.unchanged() for file in old.files):
        for file in old.files:  # nobody wrote to it, so the disk has damaged it
            Path(file.path).unlink()
    if pin := pin_of(old, sources.catalogue):
        new = sources.obtain(pin)
    else:
        new = sources.obtain_files(_pins_of_files(old), old.source, old.id)
    return structs.replace(new, id=old.id, projector=new.projector or old.projector)


def not_downloaded(model_id: str) -> TrayError:
    return TrayError(
        Code.MODEL_MISSING,
        f"{model_id} is a file of your own, so it is not known where to download it.",
        Action("Say where it is now.", f"models restore {model_id} --from PATH"),
    )


def _pins_of_files(record: ModelRecord) -> list[FilePin]:
    """The source is the first file's address. A split model's other parts lie beside it."""
    folder = record.source.rpartition("/")[0]
    others = (f"{folder}/{quote(Path(file.path).name)}" for file in record.files[1:])
    return [
        FilePin(url=url, sha256=file.sha256, bytes=file.bytes)
        for url, file in zip((record.source, *others), record.files, strict=True)
    ]
