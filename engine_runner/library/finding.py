"""The model files that the user already has, in our folders and in other programs'. Everything blocks."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from string import Template

import msgspec
from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.download.addresses import hub_cache
from engine_runner.formats.json_values import UNREADABLE, field_at
from engine_runner.formats.model_header import ModelHeader, read_model_header
from engine_runner.formats.text import read_text
from engine_runner.library.places import MODEL_SUFFIXES, caller_path
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import FoundModel
from engine_runner.protocol.operation import Caller

_DEPTHS = ("*", "*/*", "*/*/*", "*/*/*/*")
_NOT_THERE = (OSError, TrayError, sqlite3.Error, LookupError, TypeError, *UNREADABLE)


class _Moved(Struct, frozen=True, forbid_unknown_fields=True):
    file: str
    key: str | None = None
    query: str | None = None
    below: str = ""


class _Owner(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    folders: tuple[str, ...]
    moved: tuple[_Moved, ...] = ()
    has_manifests: bool = False


@dataclass(frozen=True)
class ModelFile:
    path: Path
    owner: str = ""
    name: str = ""
    projector: Path | None = None

    @property
    def shown_name(self) -> str:
        return self.name or (self.path.parent.name if self.path.stem == "model" else self.path.stem)


def find_model_files(known_folders: Iterable[str], ours: Path, caller: Caller) -> dict[Path, int]:
    """Each file with its size. Names say nothing here: one name has held four different models."""
    return {file.path: size for file, size in _sized(known_folders, ours, caller)}


def find_models(known_folders: Iterable[str], ours: Path, caller: Caller) -> Iterator[FoundModel]:
    """Only what can be served: no projector, and a model in parts once."""
    for file, _ in _sized(known_folders, ours, caller):
        with contextlib.suppress(TrayError):
            if not (header := read_model_header(file.path)).is_projector:
                projector = str(file.projector or projector_beside(header) or "") or None
                yield FoundModel(
                    path=str(file.path),
                    bytes=header.size_bytes,
                    catalogue_id=None,
                    name=file.shown_name,
                    owner=file.owner,
                    projector=projector,
                    quantisation=header.quantisation,
                )


def named_by_ollama(path: Path, caller: Caller) -> ModelFile | None:
    return None if path.suffix else next((file for file in _of_others(caller) if file.path == path), None)


def projector_beside(model: ModelHeader) -> Path | None:
    """One that fits its width. In a flat cache, their names also begin alike."""
    path = model.files[0]
    for other in sorted(path.parent.glob("*mmproj*.gguf")) if model.width else ():
        with contextlib.suppress(TrayError):
            header, start = read_model_header(other), other.name.partition("mmproj")[0].rstrip("-_.")
            if header.is_projector and header.width == model.width and path.name.startswith(start):
                return other
    return None


def _sized(known_folders: Iterable[str], ours: Path, caller: Caller) -> Iterator[tuple[ModelFile, int]]:
    seen: set[str] = set()
    for file in (*map(ModelFile, _candidates(known_folders, ours, caller)), *_of_others(caller)):
        with contextlib.suppress(OSError):
            real = os.path.realpath(file.path)
            is_named = file.name or file.path.suffix.lower() in MODEL_SUFFIXES
            if is_named and real not in seen and file.path.is_file():
                seen.add(real)
                yield file, file.path.stat().st_size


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


def _of_others(caller: Caller) -> Iterator[ModelFile]:
    for owner in load_resource("model_owners.yaml", list[_Owner]):
        for folder in _folders_of(owner, caller.environment()):
            with contextlib.suppress(OSError):
                if owner.has_manifests:
                    yield from _in_manifests(folder, owner.name)
                else:
                    paths = (path for depth in _DEPTHS for path in folder.glob(f"{depth}.gguf"))
                    yield from (ModelFile(path, owner.name) for path in sorted(paths))


def _folders_of(owner: _Owner, variables: dict[str, str]) -> Iterator[Path]:
    def filled(text: str) -> Path:
        return Path(
            Template(text).substitute({name: value for name, value in variables.items() if value})
        ).expanduser()

    for moved in owner.moved:
        with contextlib.suppress(*_NOT_THERE):
            if (folder := Path(_named_in(filled(moved.file), moved))).is_absolute():
                yield folder / moved.below
    for text in owner.folders:
        with contextlib.suppress(KeyError):
            yield filled(text)


def _named_in(file: Path, moved: _Moved) -> str:
    if moved.query:
        with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
            return str(database.execute(moved.query).fetchone()[0])
    text = read_text(file).text
    return str(msgspec.json.decode(text)[moved.key]) if moved.key else text.strip()


def _in_manifests(folder: Path, owner: str) -> Iterator[ModelFile]:
    for manifest in sorted(folder.glob("manifests/*/*/*/*")):
        with contextlib.suppress(*_NOT_THERE):
            layers = field_at(msgspec.json.decode(read_text(manifest).text), "layers")
            digests = {str(layer["mediaType"]).rpartition(".")[2]: str(layer["digest"]) for layer in layers}
            blobs = {kind: folder / "blobs" / Path(d.replace(":", "-")).name for kind, d in digests.items()}
            name = f"{manifest.parent.name}:{manifest.name}"
            yield ModelFile(blobs["model"], owner, name, blobs.get("projector"))
