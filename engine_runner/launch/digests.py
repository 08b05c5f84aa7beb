"""SHA-256 of large files, worked out once. omp-ninfer's engine ties its checkpoints to these hashes."""

import hashlib
from pathlib import Path

from msgspec import Struct

from engine_runner.families.builds import file_stamp
from engine_runner.formats.document import Document
from engine_runner.storage.container_file import is_container, read_container
from engine_runner.system.paths import Paths

_FILES_KEPT = 64


class _Digest(Struct):
    stamp: str
    sha256: str


class _Known(Struct):
    by_path: dict[str, _Digest] = {}


class Digests:
    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "digests.json", _Known)

    def known(self, path: Path) -> str | None:
        if is_container(path):
            return read_container(path).server_sha256
        digest = self._document.read().by_path.get(str(path.resolve()))
        return digest.sha256 if digest and digest.stamp == file_stamp(path) else None

    def of(self, path: Path) -> str:
        """Reads the whole file unless its hash is known."""
        if sha256 := self.known(path):
            return sha256
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        self.remember(path, sha256)
        return sha256

    def remember(self, path: Path, sha256: str) -> None:
        """For whoever has just hashed the file anyway."""
        entry = {str(path.resolve()): _Digest(file_stamp(path), sha256.lower())}
        self._document.update(lambda old: _Known(dict(list(old.by_path.items())[-_FILES_KEPT:]) | entry))
