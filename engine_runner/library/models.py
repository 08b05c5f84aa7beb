"""The list of models: what is in it, checking it, and finding the files that the user already has."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import look_up
from engine_runner.download.addresses import hub_cache
from engine_runner.download.disk import hash_with_progress
from engine_runner.download.work import Work
from engine_runner.formats.model_header import read_model_header
from engine_runner.library.places import MODEL_SUFFIXES, caller_path, remove_if_empty
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import ModelEntry, Removed
from engine_runner.protocol.operation import Caller
from engine_runner.storage.inventory import FileRecord, Holdings, Inventory, ModelRecord
from engine_runner.system.paths import Paths


def find_model_files(known_folders: Iterable[str], ours: Path, caller: Caller) -> dict[Path, int]:
    """Each file with its size. Names say nothing here: one name has held four different models."""
    found: dict[Path, int] = {}
    seen: set[str] = set()
    for path in _candidates(known_folders, ours, caller):
        with contextlib.suppress(OSError):
            real = os.path.realpath(path)
            if path.suffix.lower() in MODEL_SUFFIXES and real not in seen and path.is_file():
                seen.add(real)
                found[path] = path.stat().st_size
    return found


def _candidates(known_folders: Iterable[str], ours: Path, caller: Caller) -> Iterator[Path]:
    variables = caller.variables
    if model := variables.get("NINFER_MODEL"):
        yield caller_path(model, caller)
    named = [variables.get("NINFER_MODEL_DIR"), *map(os.path.expandvars, known_folders)]
    places = [(caller_path(folder, caller), "*") for folder in named if folder]
    if server := variables.get("NINFER_SERVER"):
        places.append((caller_path(server, caller).parent, "models/*"))
    hub = caller_path(str(hub_cache(variables)), caller)
    places += [
        (ours, "*"),
        (ours, "*/*"),
        (hub, "models--*/snapshots/*/*"),
        (hub, "models--*/snapshots/*/*/*"),
    ]
    for folder, pattern in places:
        with contextlib.suppress(OSError):
            yield from sorted(folder.glob(pattern))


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
        """The model in use is among them even if it was never added."""
        listed = [describe(record, in_use) for record in sorted(self.records(), key=lambda one: one.id)]
        if in_use and not any(entry.in_use for entry in listed):
            path = Path(in_use)
            there = path.is_file()
            own = ModelEntry(
                id=path.name,
                path=in_use,
                bytes=path.stat().st_size if there else 0,
                verified=False,
                status="unpinned" if there else "missing",
                in_use=True,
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
            name, number = record.id, 1
            while name in others and Path(others[name].path).exists():
                number += 1
                name = f"{record.id}-{number}"
            saved = structs.replace(record, id=name)
            return structs.replace(held, models=others | {name: saved})

        self._inventory.update(add)
        return saved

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
    return lambda held: structs.replace(held, models={k: m for k, m in held.models.items() if k != record.id})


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
    return structs.replace(entry, format=kind, name=header.name, components=tuple(sorted(header.components)))
