"""Writes Oh My Pi's files, and keeps the backups and the record that undo needs. Every call blocks.

Front ends connect and undo; the runner follows the engine. A file lock keeps them apart.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from msgspec import Struct, structs

from engine_runner.agents.edits import Change, EditedText
from engine_runner.agents.omp import edits
from engine_runner.agents.omp.entry import ENTRY, Target, is_ours, section
from engine_runner.agents.omp.files import (
    FILE_KINDS,
    FileKind,
    OmpFile,
    digest,
    hidden_values,
    hides_our_entry,
    mended,
    mistakes_in,
    read_omp_file,
)
from engine_runner.agents.writes import Write, content_of, wake_extension, write_all
from engine_runner.formats.document import Document
from engine_runner.formats.yaml.repeats import repeats_in
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.agents import ConnectChoices, ConnectionStatus, ConnectOutcome
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import Served
from engine_runner.system.files import make_private_folder, write_atomically
from engine_runner.system.paths import Paths

_BACKUPS_KEPT = 20
_LOCK_SECONDS = 30


class EditedFile(Struct, frozen=True):
    changes: tuple[Change, ...] = ()
    original: str | None = None
    """The name of the backup from before our first change; None if we made the file."""
    untouched: str | None = None
    """The file's digest for as long as only we have edited it. Until then, undo puts `original` back."""


class _Writing(Struct, frozen=True):
    """What holds for a file that the writer died before replacing."""

    path: str
    before: str
    """Its digest."""
    record: EditedFile | None
    served: Served


class Connection(Struct, frozen=True):
    choices: ConnectChoices
    served: Served
    """What the files were last brought in step with."""
    files: dict[FileKind, EditedFile] = {}
    accepted: tuple[str, ...] = ()
    """What our schema calls mistakes but the user's newer Oh My Pi loads."""
    writing: dict[FileKind, _Writing] = {}


class _Stored(Struct, frozen=True):
    folders: dict[str, Connection] = {}


@dataclass(frozen=True)
class Draft:
    """A file as it is, and as our edits so far would leave it."""

    file: OmpFile
    ledger: EditedText

    @property
    def write(self) -> Write:
        unchanged = self.ledger.text == self.file.saved.text
        after = self.file.content if unchanged else self.file.saved.encode(self.ledger.text)
        return Write(self.file.path, self.file.content, after)

    def without_repeats(self) -> "Draft":
        """Call it before any edit."""
        return Draft(self.file, EditedText(mended(self.file), self.ledger.changes))


Drafts = dict[FileKind, Draft]


class Connections:
    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "omp-connections.json", _Stored)
        self._backups = paths.state / "omp-backups"

    def folders(self) -> list[Path]:
        return [Path(folder) for folder in self._document.read().folders]

    def find(self, folder: Path) -> Connection | None:
        stored = self._document.read().folders.get(_key(folder))
        return stored and _as_far_as_written(stored)

    def drafts(self, folder: Path) -> Drafts:
        known = self.find(folder)
        drafts = {}
        for kind in FILE_KINDS:
            file = read_omp_file(folder, kind)
            record = known.files.get(kind) if known else None
            drafts[kind] = Draft(file, EditedText(file.saved.text, list(record.changes if record else ())))
        return drafts

    @contextmanager
    def locked(self) -> Iterator[None]:
        make_private_folder(self._document.path.parent)
        try:
            with FileLock(self._document.path.with_suffix(".lock"), timeout=_LOCK_SECONDS):
                yield
        except Timeout as error:
            raise TrayError(
                Code.OMP_FILES_BUSY, "Oh My Pi's files are being changed already.", "Try again in a moment."
            ) from error

    def save(
        self, folder: Path, drafts: Drafts, connection: Connection, wake: Write | None
    ) -> ConnectOutcome:
        """Write every file or none. Call it, and make the drafts, while `locked`."""
        known = self.find(folder)
        records: dict[FileKind, EditedFile] = {}
        writing: dict[FileKind, _Writing] = {}
        writes, backups = [], []
        for kind, draft in drafts.items():
            write, record = draft.write, known.files.get(kind) if known else None
            if write.changes:
                backup = self._back_up(write)
                writes.append(write)
                backups.append(backup)
                served = (known or connection).served
                writing[kind] = _Writing(str(write.path), digest(write.before), record, served)
                if record is None:
                    record = EditedFile((), backup.name if backup else None, digest(write.before))
            if record is None and not draft.ledger.changes:
                continue
            record = record or EditedFile()
            untouched = digest(write.after) if record.untouched == digest(write.before) else None
            records[kind] = structs.replace(record, changes=tuple(draft.ledger.changes), untouched=untouched)
        if wake and wake.changes:
            writes.append(wake)
        # The record goes first, so that undo knows of every change even after a crash in between.
        self._remember(folder, structs.replace(connection, files=records, writing=writing))
        try:
            write_all(writes)
        except TrayError:
            self._remember(folder, known)
            raise
        self._remember(folder, structs.replace(connection, files=records))
        self._prune_backups()
        return _outcome(writes, backups)

    def follow(self, folder: Path, target: Target) -> bool:
        """Whether anything had to change."""
        with self.locked():
            known = self.find(folder)
            if known is None:
                return False
            drafts, wake = self.drafts(folder), wake_extension(folder, target)
            edits.follow(
                drafts["models"].ledger, drafts["config"].ledger, target, known.choices, known.served
            )
            self.save(
                folder, drafts, structs.replace(known, served=target.served), wake if wake.before else None
            )
            return any(draft.write.changes for draft in drafts.values())

    def undo(self, folder: Path) -> ConnectOutcome:
        with self.locked():
            known = self.find(folder)
            if known is None:
                return ConnectOutcome()
            drafts = {kind: _within_reach(draft) for kind, draft in self.drafts(folder).items()}
            warnings = list(_take_back(drafts))
            # Last to first, so that the roles go before their provider does.
            writes = [self._restoring(drafts[kind], record) for kind, record in reversed(known.files.items())]
            backups = [self._back_up(write) for write in writes if write.changes]
            writes = [write for write in (*writes, wake_extension(folder, None)) if write.changes]
            write_all(writes)
            self._remember(folder, None)
            with suppress(TrayError):  # the original bytes may have had a repeated key
                warnings += _hidden(self.drafts(folder))
            return _outcome(writes, backups, warnings)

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
        found = _hidden(drafts)
        if known is None and entry is MISSING:
            state: Literal["drifted", "not_connected"] = (
                "drifted" if hides_our_entry(models.file) else "not_connected"
            )
            return structs.replace(absent, state=state, drift=tuple(found))
        found += [
            models.file.mistake(
                mistake.path, f"{mistake} Oh My Pi ignores the whole file until that is mended."
            )
            for mistake in mistakes_in(models.file.values)
            if not (known and str(mistake) in known.accepted)
        ]
        if target:
            found += edits.drift(models.ledger, config.ledger, target, choices or edits.choices_in(entry))
        return ConnectionStatus(
            state="drifted" if found else "connected", folder=str(folder), drift=tuple(found), choices=choices
        )

    def _restoring(self, draft: Draft, record: EditedFile) -> Write:
        write = draft.write
        if record.untouched == digest(write.before):
            if record.original is None:
                return replace(write, after=None)
            if (self._backups / record.original).is_file():
                return replace(write, after=(self._backups / record.original).read_bytes())
        return write

    def _remember(self, folder: Path, connection: Connection | None) -> None:
        others = {key: value for key, value in self._document.read().folders.items() if key != _key(folder)}
        self._document.update(lambda _: _Stored(others | ({_key(folder): connection} if connection else {})))

    def _back_up(self, write: Write) -> Path | None:
        """Backups are owner-only and away from the file: they hold keys, and it may be in a repository."""
        if write.before is None:
            return None
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{digest(write.before)[:8]}-{write.path.name}"
        write_atomically(make_private_folder(self._backups) / name, write.before, private=True)
        return self._backups / name

    def _prune_backups(self) -> None:
        connections = self._document.read().folders.values()
        needed = {record.original for connection in connections for record in connection.files.values()}
        spare = sorted(backup for backup in self._backups.glob("*") if backup.name not in needed)
        for backup in spare[:-_BACKUPS_KEPT]:
            backup.unlink(missing_ok=True)


def _key(folder: Path) -> str:
    return os.path.realpath(folder)


def _as_far_as_written(stored: Connection) -> Connection:
    files, served = dict(stored.files), stored.served
    for kind, writing in stored.writing.items():
        if digest(content_of(Path(writing.path))) == writing.before:
            served = writing.served
            if writing.record:
                files[kind] = writing.record
            else:
                del files[kind]
    return structs.replace(stored, files=files, served=served, writing={})


def _hidden(drafts: Drafts) -> list[str]:
    return [sentence for draft in drafts.values() for sentence in hidden_values(draft.file)]


def _within_reach(draft: Draft) -> Draft:
    """Undo cannot take back a value of ours while a repeated key hides it."""
    ours = [change.path for change in draft.ledger.changes if change.written != {}]
    if any(repeat.hides_path(path) for repeat in repeats_in(draft.ledger.text) for path in ours):
        with suppress(TrayError):  # the rest can still be taken back
            return draft.without_repeats()
    return draft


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


def _outcome(writes: list[Write], backups: list[Path | None], warnings: Sequence[str] = ()) -> ConnectOutcome:
    return ConnectOutcome(
        changed=tuple(str(write.path) for write in writes),
        backups=tuple(str(backup) for backup in backups if backup),
        warnings=tuple(warnings),
    )
