"""The list of models: what is in it, and checking it."""

from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import look_up
from engine_runner.download.disk import hash_with_progress
from engine_runner.download.work import Work
from engine_runner.formats.model_header import ModelHeader, read_model_header
from engine_runner.formats.names import unused_name
from engine_runner.library.places import remove_if_empty
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Ability, ModelEntry, Removed
from engine_runner.storage.inventory import FileRecord, Holdings, Inventory, ModelRecord
from engine_runner.system.paths import Paths


class ModelStore:
    """Every method blocks."""

    def __init__(self, paths: Paths, inventory: Inventory) -> None:
        self._paths = paths
        self._inventory = inventory

    def records(self) -> list[ModelRecord]:
        return list(self._inventory.read().models.values())

    def get(self, model_id: str) -> ModelRecord:
        """By id or by path."""
        by_path = next((record for record in self.records() if record.path == model_id), None)
        return by_path or look_up(self._inventory.read().models, model_id, "model", "models list")

    def entries(self, in_use: str | None) -> tuple[ModelEntry, ...]:
        """Those that are or were in use are among them, even if they were never added."""
        listed = [describe(record, in_use) for record in sorted(self.records(), key=lambda one: one.id)]
        earlier = (path for path in self._inventory.read().selections if Path(path).is_file())
        for name in sorted({*filter(None, [in_use]), *earlier} - {entry.path for entry in listed}):
            path = Path(name)
            there = path.is_file()
            own = ModelEntry(
                id=path.name,
                path=name,
                bytes=path.stat().st_size if there else 0,
                verified=False,
                status="unpinned" if there else "missing",
                in_use=name == in_use,
            )
            listed.append(_with_header(own))
        return tuple(listed)

    def save(self, record: ModelRecord, replacing: str | None = None) -> ModelRecord:
        """One record for a path. Another file that still exists keeps its id, and this gets a longer one."""
        saved = record

        def add(held: Holdings) -> Holdings:
            nonlocal saved
            others = {
                key: old for key, old in held.models.items() if old.path not in (record.path, replacing)
            }
            name = unused_name(record.id, {key for key, old in others.items() if Path(old.path).exists()})
            saved = structs.replace(record, id=name)
            moved = {
                record.path if path == replacing else path: each for path, each in held.selections.items()
            }
            selections = {path: structs.replace(each, model=path) for path, each in moved.items()}
            names = {record.path if path == replacing else path: each for path, each in held.names.items()}
            return structs.replace(held, models=others | {name: saved}, selections=selections, names=names)

        self._inventory.update(add)
        return saved

    def forget_unlisted(self, wanted: str, in_use: str | None) -> Removed | None:
        """A file of the user's that was served once, and never added."""
        paths = self._inventory.read().selections.keys() - {
            in_use,
            *(record.path for record in self.records()),
        }
        if path := next((path for path in paths if wanted in (path, Path(path).name)), None):
            file = FileRecord(path, "", 0, 0)
            return self.remove(
                ModelRecord(id=wanted, files=(file,), source=path, downloaded=False, pinned=False)
            )
        return None

    def verify(self, record: ModelRecord, work: Work) -> ModelRecord:
        """Hash it again. A file whose time has changed but whose bytes have not is good again."""
        if not all(Path(file.path).is_file() for file in record.files):
            return record
        now = tuple(hashed(Path(file.path), work) for file in record.files)
        if [file.sha256 for file in now] == [file.sha256 for file in record.files]:
            return self.save(structs.replace(record, files=now, damaged=False))
        return self.save(structs.replace(record, damaged=True))

    def remove(self, record: ModelRecord, *, even_changed: bool = False) -> Removed:
        """Forget it, and delete only what the app downloaded. A changed file may be the user's by now."""
        freed, kept = 0, []
        for file in record.files:
            path = Path(file.path)
            if record.downloaded and path.is_file() and (even_changed or file.unchanged()):
                freed += path.stat().st_size
                path.unlink()
                remove_if_empty(path.parent)
            elif path.exists():
                kept.append(file.path)
        self._inventory.update(_without(record))
        return Removed(record.id, freed, tuple(kept))


def _without(record: ModelRecord) -> Callable[[Holdings], Holdings]:
    return lambda held: structs.replace(
        held,
        models={key: model for key, model in held.models.items() if model.path != record.path},
        selections={path: each for path, each in held.selections.items() if path != record.path},
    )


def hashed(path: Path, work: Work) -> FileRecord:
    """Size and time are read first, so that a change during the hashing is noticed later."""
    return structs.replace(FileRecord.of(path, ""), sha256=hash_with_progress(path, work))


def describe(record: ModelRecord, in_use: str | None) -> ModelEntry:
    entry = ModelEntry(
        id=record.id,
        path=record.path,
        bytes=sum(file.bytes for file in record.files),
        verified=record.pinned and record.intact(),
        status="verified" if record.pinned else "unpinned",
        sha256=record.files[0].sha256,
        source=record.source,
        downloaded=record.downloaded,
        in_use=record.path == in_use,
        projector=record.projector,
    )
    if not all(Path(file.path).is_file() for file in record.files):
        return structs.replace(entry, status="missing")
    if not record.intact():
        entry = structs.replace(entry, status="damaged" if record.damaged else "changed")
    return _with_header(entry)


def _with_header(entry: ModelEntry) -> ModelEntry:
    try:
        header = read_model_header(Path(entry.path))
    except TrayError as error:
        return structs.replace(entry, problem=error.problem.title)
    kind = header.format if header.format == "gguf" else f"{header.format}-{header.version}"
    return structs.replace(
        entry,
        format=kind,
        name=header.name,
        components=tuple(sorted(header.components)),
        quantisation=header.quantisation,
        abilities=_abilities(header, entry.projector),
    )


def _abilities(header: ModelHeader, projector: str | None) -> tuple[Ability, ...]:
    """NInfer runs only Qwen models, which all think and use tools."""
    is_ninfer = header.format == "ninfer"
    has: dict[Ability, object] = {
        "tools": is_ninfer or header.tools,
        "thinking": is_ninfer or header.thinking,
        "images": "vision" in header.components or (projector and Path(projector).is_file()),
    }
    return tuple(ability for ability, is_there in has.items() if is_there)
