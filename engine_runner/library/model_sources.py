"""Getting a model: from the list, from elsewhere on the disk, and only then from the network."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import Catalogue, find
from engine_runner.catalogue.pins import FilePin, ModelPin
from engine_runner.download.addresses import is_address, shown
from engine_runner.download.disk import checked_sha256, require_room
from engine_runner.download.fetch import fetch
from engine_runner.download.hub import parse_hub_name, resolve
from engine_runner.download.partial import kept_bytes
from engine_runner.download.work import Work
from engine_runner.formats.model_header import read_model_header
from engine_runner.formats.model_header.header import as_id
from engine_runner.library.convert import Conversion, convert
from engine_runner.library.finding import ModelFile, find_model_files, named_by_ollama, projector_beside
from engine_runner.library.models import ModelStore, hashed
from engine_runner.library.places import MODEL_SUFFIXES, caller_path
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.inventory import FileRecord, ModelRecord


def make_converted_model(pin: ModelPin, folder: Path, work: Work) -> FileRecord:
    """Download and verify the checkpoint, write the GGUF in `folder`, and delete the checkpoint."""
    checkpoint = folder / "checkpoint"
    for file in pin.convert:
        assert file.sha256
        fetch(file.url, checkpoint / file.name, file.sha256.lower(), file.bytes, work)
    name = pin.name or pin.id
    model = folder.absolute() / f"{pin.id}-Q8_0.gguf"
    require_room(model, (pin.download_bytes or 0) * 9 // 16)
    sha256 = work.in_child(convert, Conversion(str(checkpoint.absolute()), str(model), name))
    shutil.rmtree(checkpoint)
    return FileRecord.of(model, sha256)


def listed_as(pin: ModelPin, records: Sequence[ModelRecord]) -> ModelRecord | None:
    """The listed model that is this pin's, if its files are there."""
    matching = [
        record
        for record in records
        if (record.files[0].sha256 == pin.sha256.lower() if pin.sha256 else record.source == source_of(pin))
        and all(Path(file.path).is_file() for file in record.files)
    ]
    return max(matching, key=ModelRecord.intact, default=None)


def subfolder(name: str, sha256: str) -> str:
    """One for each content, so that no download can ever replace another."""
    return f"{name}-{sha256[:8].lower()}"


def source_of(pin: ModelPin) -> str:
    return pin.hub or shown(pin.url or pin.convert[-1].url)


@dataclass(frozen=True)
class ModelSources:
    """Every method blocks."""

    store: ModelStore
    catalogue: Catalogue
    folder: Path
    work: Work

    def add(self, source: str, sha256: str | None) -> ModelRecord:
        source = source.strip()
        expected = None if sha256 is None else checked_sha256(sha256)
        if is_address(source) and expected:
            return self.obtain_files([FilePin(url=source, sha256=expected)], shown(source))
        if not is_address(source):
            if (pin := find(self.catalogue.models, source)) and not expected:
                return self.obtain(pin)
            path = caller_path(source, self.work.caller)
            if path.is_file() or _meant_as_path(source, path):
                return self._add_in_place(path, expected)
        if name := parse_hub_name(source):
            files = self.work.in_child(resolve, name)
            if expected and expected != files[0].sha256:
                raise _not_as_stated(files[0].name, files[0].sha256, expected)
            return self.obtain_files(files, files[0].url)
        if is_address(source):
            raise TrayError(Code.HASH_NEEDED, "A download needs its SHA-256.", "Give it with --sha256.")
        raise TrayError(
            Code.UNKNOWN_MODEL,
            f"{source} is no file, catalogue id, Hugging Face name or address.",
            "Give a path, OWNER/REPO/FILE, a URL with --sha256, or one of these ids.",
            tuple(self.catalogue.models),
        )

    def obtain(self, pin: ModelPin) -> ModelRecord:
        if record := self._already_listed(pin):
            return record
        if pin.convert:
            file = make_converted_model(pin, self.folder / pin.id, self.work)
            return self._save(pin.id, [file], source_of(pin), downloaded=True)
        if pin.url:
            files = [FilePin(url=pin.url, sha256=pin.sha256, bytes=pin.bytes)]
        elif name := parse_hub_name(pin.hub or ""):
            files = list(self.work.in_child(resolve, name))
            files[0] = structs.replace(files[0], sha256=pin.sha256 or files[0].sha256)
        else:
            raise TrayError(Code.BAD_LANE, f"{pin.hub} is no Hugging Face name.", "Write OWNER/REPO/FILE.")
        return self.obtain_files(files, source_of(pin), pin.id)

    def _already_listed(self, pin: ModelPin) -> ModelRecord | None:
        record = listed_as(pin, self.store.records())
        if record and not record.intact() and not record.damaged:
            record = self.store.verify(record, self.work)
        if record and record.intact():
            return record if record.pinned else self.store.save(structs.replace(record, pinned=True))
        if record and record.downloaded:
            if not all(file.unchanged() for file in record.files):
                raise TrayError(
                    Code.FILE_IN_THE_WAY,
                    f"{record.path} has been changed since it was downloaded.",
                    Action(
                        "Before you try again, move it away or delete it.",
                        f"models remove --force {record.id}",
                    ),
                )
            self.store.remove(record)  # nobody wrote to it, so the disk has damaged it
        return None

    def obtain_files(self, files: Sequence[FilePin], source: str, name: str | None = None) -> ModelRecord:
        first, hashes = files[0], [(file.sha256 or "").lower() for file in files]
        known = self._in_catalogue(hashes[0])
        name = name or (known.id if known else as_id(Path(first.name).stem))
        if record := self._already_listed(ModelPin(id=name, format="gguf", url=first.url, sha256=hashes[0])):
            return record
        folder = self.folder / subfolder(name, hashes[0])
        if not (folder / first.name).exists() and (found := self._find_elsewhere(files, known)):
            return self._save(name, found, source, downloaded=False)
        places = [folder / file.name for file in files]
        there = sum(kept_bytes(place, sha256) for place, sha256 in zip(places, hashes, strict=True))
        require_room(folder, sum(file.bytes or 0 for file in files) - there)
        records = [
            FileRecord.of(fetch(file.url, place, sha256, file.bytes, self.work), sha256)
            for file, place, sha256 in zip(files, places, hashes, strict=True)
        ]
        return self._save(name, records, source, downloaded=True)

    def _find_elsewhere(self, files: Sequence[FilePin], known: ModelPin | None) -> list[FileRecord]:
        first = files[0]
        size = first.bytes or (known.bytes if known else None)
        others = {record.path for record in self.store.records() if record.intact()}
        for path, found_size in find_model_files(
            self.catalogue.model_folders, self.folder, self.work.caller
        ).items():
            if str(path) in others or not (found_size == size if size else path.name == first.name):
                continue
            records = []
            for file, place in zip(files, [path, *(path.with_name(f.name) for f in files[1:])], strict=True):
                try:
                    records.append(hashed(place, self.work))
                except OSError:
                    break
                if records[-1].sha256 != (file.sha256 or "").lower():
                    break
            else:
                return records
        return []

    def _add_in_place(self, path: Path, expected: str | None) -> ModelRecord:
        if not path.is_file():
            raise TrayError(Code.MODEL_MISSING, f"There is no file {path}.", "Check the path.")
        old = next((record for record in self.store.records() if record.path == str(path)), None)
        if old and old.intact() and expected in (None, old.files[0].sha256):
            return self.store.save(structs.replace(old, pinned=old.pinned or bool(expected)))
        try:
            (header := read_model_header(path)).require_servable()
            parts, projector = header.files, projector_beside(header)
        except TrayError as error:
            if not expected or error.problem.code != Code.MODEL_UNRECOGNISED:
                raise
            # The user vouches for it, and its format may be newer than this release.
            parts = (path,)
            projector = None
        files = [hashed(part, self.work) for part in parts]
        if expected and expected != files[0].sha256:
            raise _not_as_stated(str(path), files[0].sha256, expected)
        known = self._in_catalogue(files[0].sha256)
        tagged = named_by_ollama(path, self.work.caller) or ModelFile(path, projector=projector)
        record = ModelRecord(
            id=known.id if known else as_id(tagged.shown_name),
            files=tuple(files),
            source=str(path),
            downloaded=bool(old and old.downloaded and old.files[0].sha256 == files[0].sha256),
            pinned=bool(expected or known),
            projector=str(tagged.projector) if tagged.projector else None,
        )
        return self.store.save(record)

    def _in_catalogue(self, sha256: str) -> ModelPin | None:
        return next((p for p in self.catalogue.models.values() if (p.sha256 or "").lower() == sha256), None)

    def _save(self, name: str, files: list[FileRecord], source: str, *, downloaded: bool) -> ModelRecord:
        record = ModelRecord(id=name, files=tuple(files), source=source, downloaded=downloaded, pinned=True)
        return self.store.save(record)


def _meant_as_path(source: str, path: Path) -> bool:
    """So that a mistyped path is not sent to the hub as a name."""
    if source.startswith((".", "~", "/", '"')) or "\\" in source or Path(source).is_absolute():
        return True
    names_a_file = path.suffix.lower() in MODEL_SUFFIXES and ":" not in source
    return names_a_file and (source.count("/") < 2 or path.parent.is_dir())


def _not_as_stated(name: str, actual: str | None, expected: str) -> TrayError:
    return TrayError(
        Code.DOWNLOAD_MISMATCH,
        f"The SHA-256 of {name} is {actual} instead of {expected}.",
        "It is another file or a damaged one. Check the hash, or download it again.",
    )
