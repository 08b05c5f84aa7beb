"""Writes Oh My Pi's files, and keeps the backups and the record that undo needs. Every call blocks.

Front ends connect and undo; the runner follows the engine. A file lock keeps them apart.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec import Struct, structs

from engine_runner.agents import omp_edits
from engine_runner.agents.ledger import Change, Ledger
from engine_runner.agents.omp_entry import ENTRY, Target, is_ours, section
from engine_runner.agents.omp_files import FILE_KINDS, FileKind, OmpFile, digest, read_omp_file
from engine_runner.agents.omp_schema import mistakes_in
from engine_runner.formats.yaml_splice import MISSING, value_at
from engine_runner.protocol.agents import ConnectChoices, ConnectionStatus, ConnectOutcome
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import Served
from engine_runner.storage.document import Document
from engine_runner.system.files import make_private_folder, write_atomically
from engine_runner.system.paths import Paths

_BACKUPS_KEPT = 20
_LOCK_SECONDS = 30


class FileRecord(Struct, frozen=True):
    changes: tuple[Change, ...] = ()
    original: str | None = None
    """The name of the backup from before our first change; None if we made the file."""
    untouched: str | None = None
    """The file's digest for as long as only we have edited it. Until then, undo puts `original` back."""


class Connection(Struct, frozen=True):
    choices: ConnectChoices
    served: Served
    """What the files were last brought in step with."""
    files: dict[FileKind, FileRecord] = {}
    accepted: tuple[str, ...] = ()
    """What our schema calls mistakes but the user's newer Oh My Pi loads."""


class _Stored(Struct, frozen=True):
    folders: dict[str, Connection] = {}


@dataclass(frozen=True)
class Draft:
    """A file as it is, and as our edits so far would leave it."""

    file: OmpFile
    ledger: Ledger

    @property
    def content(self) -> bytes | None:
        unchanged = self.ledger.text == self.file.saved.text
        return self.file.content if unchanged else self.file.encode(self.ledger.text)


Drafts = dict[FileKind, Draft]


class Connections:
    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "omp-connections.json", _Stored)
        self._backups = paths.state / "omp-backups"

    def folders(self) -> list[Path]:
        return [Path(folder) for folder in self._document.read().folders]

    def find(self, folder: Path) -> Connection | None:
        return self._document.read().folders.get(_key(folder))

    def drafts(self, folder: Path) -> Drafts:
        known = self.find(folder)
        drafts = {}
        for kind in FILE_KINDS:
            file = read_omp_file(folder, kind)
            record = known.files.get(kind) if known else None
            drafts[kind] = Draft(file, Ledger(file.saved.text, list(record.changes if record else ())))
        return drafts

    @contextmanager
    def locked(self) -> Iterator[None]:
        make_private_folder(self._document.path.parent)
        try:
            with FileLock(self._document.path.with_suffix(".lock"), timeout=_LOCK_SECONDS):
                yield
        except Timeout as error:
            raise TrayError(
                "omp_files_busy", "Oh My Pi's files are being changed already.", "Try again in a moment."
            ) from error

    def save(self, folder: Path, drafts: Drafts, connection: Connection) -> ConnectOutcome:
        """Write both files or neither. Call it, and make the drafts, while `locked`."""
        known = self.find(folder)
        changed = {kind: draft for kind, draft in drafts.items() if draft.content != draft.file.content}
        backups = {kind: self._back_up(draft.file) for kind, draft in changed.items()}
        records: dict[FileKind, FileRecord] = {}
        for kind, draft in drafts.items():
            record = known.files.get(kind) if known else None
            if record is None and kind in changed:
                backup = backups[kind]
                record = FileRecord((), backup.name if backup else None, digest(draft.file.content))
            if record or draft.ledger.changes:
                record = record or FileRecord()
                untouched = digest(draft.content) if record.untouched == digest(draft.file.content) else None
                records[kind] = FileRecord(tuple(draft.ledger.changes), record.original, untouched)
        # The record goes first: after a crash in between, undo finds nothing of ours and changes nothing.
        self._remember(folder, structs.replace(connection, files=records))
        try:
            _write_all([(draft.file, draft.content) for draft in changed.values()])
        except TrayError:
            self._remember(folder, known)
            raise
        self._prune_backups()
        return _outcome([draft.file for draft in changed.values()], list(backups.values()))

    def follow(self, folder: Path, target: Target) -> bool:
        """Whether anything had to change."""
        with self.locked():
            known = self.find(folder)
            if known is None:
                return False
            drafts = self.drafts(folder)
            ledgers = drafts["models"].ledger, drafts["config"].ledger
            omp_edits.follow(*ledgers, target, known.choices, known.served)
            return bool(self.save(folder, drafts, structs.replace(known, served=target.served)).changed)

    def undo(self, folder: Path) -> ConnectOutcome:
        with self.locked():
            known = self.find(folder)
            if known is None:
                return ConnectOutcome()
            drafts = self.drafts(folder)
            warnings = list(_take_back(drafts))
            writes = []
            for kind, record in reversed(known.files.items()):  # the roles go before their provider does
                content = self._restored(drafts[kind], record)
                if content != drafts[kind].file.content:
                    writes.append((drafts[kind].file, content))
            backups = [self._back_up(file) for file, _ in writes]
            _write_all(writes)
            self._remember(folder, None)
            return _outcome([file for file, _ in writes], backups, warnings)

    def status(self, folder: Path, target: Target | None) -> ConnectionStatus:
        known = self.find(folder)
        choices = known.choices if known else None
        absent = ConnectionStatus(state="not_connected", folder=str(folder))
        try:
            drafts = self.drafts(folder)
        except TrayError as error:
            drift = (str(error),)
            return structs.replace(absent, state="drifted", drift=drift, choices=choices) if known else absent
        models, config = drafts["models"], drafts["config"]
        entry = value_at(models.file.values, ENTRY)
        if known is None and entry is MISSING:
            return absent
        found = [
            models.file.mistake(
                mistake.path, f"{mistake} Oh My Pi ignores the whole file until that is mended."
            )
            for mistake in mistakes_in(models.file.values)
            if not (known and str(mistake) in known.accepted)
        ]
        if target:
            found += omp_edits.drift(
                models.ledger, config.ledger, target, choices or omp_edits.choices_in(entry)
            )
        return ConnectionStatus(
            state="drifted" if found else "connected", folder=str(folder), drift=tuple(found), choices=choices
        )

    def _restored(self, draft: Draft, record: FileRecord) -> bytes | None:
        if record.untouched == digest(draft.file.content):
            if record.original is None:
                return None
            if (self._backups / record.original).is_file():
                return (self._backups / record.original).read_bytes()
        return draft.content

    def _remember(self, folder: Path, connection: Connection | None) -> None:
        others = {key: value for key, value in self._document.read().folders.items() if key != _key(folder)}
        self._document.update(lambda _: _Stored(others | ({_key(folder): connection} if connection else {})))

    def _back_up(self, file: OmpFile) -> Path | None:
        """Backups are owner-only and away from the file: they hold keys, and it may be in a repository."""
        if file.content is None:
            return None
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{digest(file.content)[:8]}-{file.path.name}"
        write_atomically(make_private_folder(self._backups) / name, file.content, private=True)
        return self._backups / name

    def _prune_backups(self) -> None:
        connections = self._document.read().folders.values()
        needed = {record.original for connection in connections for record in connection.files.values()}
        spare = sorted(backup for backup in self._backups.glob("*") if backup.name not in needed)
        for backup in spare[:-_BACKUPS_KEPT]:
            backup.unlink(missing_ok=True)


def changed_meanwhile(path: Path | str) -> TrayError:
    return TrayError(
        "omp_file_changed",
        f"{path} has changed since the diff was made, so nothing was written.",
        "Look at the new diff and try again.",
    )


def _key(folder: Path) -> str:
    return os.path.realpath(folder)


def _take_back(drafts: Drafts) -> Iterator[str]:
    models, config = drafts["models"].ledger, drafts["config"].ledger
    entry = models.change_at(ENTRY)
    if entry and value_at(models.values, ENTRY) not in (entry.written, MISSING):
        yield "Your own edits inside the provider ninfer went with it. The backup has them."
    for change in (*models.take_back(), *config.take_back()):
        yield f"{'.'.join(change.path)} was changed after connecting, so it stays as it is."
    if value_at(models.values, ENTRY) is MISSING:
        for name, role in section(config.values, "modelRoles").items():
            if is_ours(role):
                yield f"Your role {name} still names {role}. Oh My Pi will pick another model for it."


def _outcome(
    files: list[OmpFile], backups: list[Path | None], warnings: Sequence[str] = ()
) -> ConnectOutcome:
    return ConnectOutcome(
        changed=tuple(str(file.path) for file in files),
        backups=tuple(str(backup) for backup in backups if backup),
        warnings=tuple(warnings),
    )


def _write_all(writes: list[tuple[OmpFile, bytes | None]]) -> None:
    done: list[OmpFile] = []
    for file, content in writes:
        try:
            if (file.path.read_bytes() if file.path.exists() else None) != file.content:
                raise changed_meanwhile(file.path)
            _put(file.path, content)
        except (OSError, TrayError) as error:
            for written in done:
                _put(written.path, written.content)
            if isinstance(error, TrayError):
                raise
            raise TrayError(
                "file_error",
                f"Cannot write {file.path}: {error.strerror}. Nothing was changed.",
                "Make it and its folder writable, or paste in the output of `ninfer-tray omp config`.",
            ) from error
        done.append(file)


def _put(path: Path, content: bytes | None) -> None:
    if content is None:
        path.resolve().unlink(missing_ok=True)
    else:
        write_atomically(path, content, private=not path.exists())
