"""The models, engines and Oh My Pi binary that the app has installed or been shown."""

import hashlib
from pathlib import Path

from msgspec import Struct, structs

from engine_runner.formats.document import Document
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Release, Selection
from engine_runner.storage.container_file import is_container, read_container
from engine_runner.system.paths import Paths

_HASHES_KEPT = 64


class FileRecord(Struct, frozen=True):
    """A file as it was when it was hashed."""

    path: str
    sha256: str
    bytes: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path, sha256: str) -> "FileRecord":
        status = path.stat()
        return cls(str(path), sha256, status.st_size, status.st_mtime_ns)

    def unchanged(self) -> bool:
        try:
            return self == FileRecord.of(Path(self.path), self.sha256)
        except OSError:
            return False


class ModelRecord(Struct, frozen=True, kw_only=True):
    id: str
    files: tuple[FileRecord, ...]
    """The engine is given the first."""
    source: str
    downloaded: bool
    """The app put it there, and so may delete it."""
    pinned: bool
    """Its hash is one that the catalogue, the hub or the user stated beforehand."""
    damaged: bool = False
    projector: str | None = None
    """The file that lets it read images."""

    @property
    def path(self) -> str:
        return self.files[0].path

    def intact(self) -> bool:
        return not self.damaged and all(file.unchanged() for file in self.files)


class EngineRecord(Struct, frozen=True, kw_only=True):
    id: str
    pin: str
    """Its id in the catalogue. A conda package or a latest release has one pin and many versions."""
    name: str
    path: str
    folder: str
    bytes: int | None = None
    options: dict[str, str] = {}
    release: Release | None = None
    """What was installed, where the catalogue asks for the publisher's latest."""


class Holdings(Struct):
    models: dict[str, ModelRecord] = {}
    engines: dict[str, EngineRecord] = {}
    """The latest to be installed is last."""
    omp: FileRecord | None = None
    previous: Selection | None = None
    """What a rollback goes back to."""
    before_trial: Selection | None = None
    """Set while a new engine has yet to prove itself, so that a crash meanwhile ends in a rollback."""
    hashed: tuple[FileRecord, ...] = ()
    """Other files whose hash a launch has needed, the latest last."""
    selections: dict[str, Selection] = {}
    """By a model's path, what it was last served with."""
    names: dict[str, str] = {}
    """By path, for each model whose own name another had first."""
    served_as: dict[str, str] = {}
    """By path, the name that clients last knew each model by. A file that has gone can no longer tell it."""


class Inventory(Document[Holdings]):
    """Anyone may read it. Only the runner writes."""

    def __init__(self, paths: Paths) -> None:
        super().__init__(paths.state / "inventory.json", Holdings)

    def launch_options(self, engine: Path) -> dict[str, str]:
        """The serving options that came with this build, such as a durable release's identity."""
        return next((e.options for e in self.read().engines.values() if Path(e.path) == engine), {})

    def projector_of(self, model: Path) -> str | None:
        records = self.read().models.values()
        found = next((record.projector for record in records if Path(record.path) == model), None)
        return found if found and Path(found).is_file() else None

    def require_unchanged(self, model: Path) -> None:
        """Refuse a verified model that has changed since. It reads no more than sizes and times."""
        for record in self.read().models.values():
            if Path(record.path) == model and record.pinned and model.exists() and not record.intact():
                raise TrayError(
                    Code.MODEL_CHANGED,
                    f"The model {model} {'is damaged' if record.damaged else 'has changed'} "
                    "since it was verified.",
                    Action("Verify it again.", f"models verify {record.id}"),
                )

    def known_sha256(self, path: Path) -> str | None:
        if is_container(path):
            return read_container(path).server_sha256
        held = self.read()
        files = (*held.hashed, *(model.files[0] for model in held.models.values() if not model.damaged))
        return next((file.sha256 for file in files if Path(file.path) == path and file.unchanged()), None)

    def sha256(self, path: Path) -> str:
        """Reads the whole file unless its hash is known."""
        if not (digest := self.known_sha256(path)):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            self.remember_sha256(path, digest)
        return digest

    def remember_sha256(self, path: Path, digest: str) -> None:
        record = FileRecord.of(path, digest)
        self.update(lambda held: structs.replace(held, hashed=(*held.hashed[-_HASHES_KEPT:], record)))

    def installed_omp(self) -> Path | None:
        omp = self.read().omp
        return Path(omp.path) if omp and Path(omp.path).is_file() else None
