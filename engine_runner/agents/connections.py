"""Writes an agent's files, and keeps the backups and the record that undo needs. Every call blocks.

Front ends connect and undo; the runner follows the engine. A file lock keeps them apart.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec import Struct, structs

from engine_runner.agents.backups import Backups
from engine_runner.agents.base import (
    Agent,
    Connection,
    Draft,
    Drafts,
    EditedFile,
    Surroundings,
    Target,
    Writing,
)
from engine_runner.agents.edits import Change
from engine_runner.agents.ownership import dropped_values, replaced_values
from engine_runner.agents.writes import Write, content_of, digest, write_all
from engine_runner.formats.document import Document
from engine_runner.protocol.agents import ConnectChoices, ConnectionStatus, ConnectOutcome
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.files import make_private_folder
from engine_runner.system.paths import Paths

_LOCK_SECONDS = 30


class _Stored(Struct, frozen=True):
    folders: dict[str, Connection] = {}


class Connections:
    def __init__(self, paths: Paths, agent: Agent) -> None:
        self.agent = agent
        self._document = Document(paths.state / f"{agent.name}-connections.json", _Stored)
        self._backups = Backups(paths.state / f"{agent.name}-backups")

    def folders(self) -> list[Path]:
        return [Path(folder) for folder in self._document.read().folders]

    def find(self, folder: Path) -> Connection | None:
        stored = self._document.read().folders.get(_key(folder))
        return stored and _as_far_as_written(stored)

    def drafts(self, folder: Path) -> Drafts:
        known = self.find(folder)
        records = known.files if known else {}
        return self.agent.drafts(folder, {kind: record.changes for kind, record in records.items()})

    @contextmanager
    def locked(self) -> Iterator[None]:
        make_private_folder(self._document.path.parent)
        try:
            with FileLock(self._document.path.with_suffix(".lock"), timeout=_LOCK_SECONDS):
                yield
        except Timeout as error:
            raise TrayError(
                Code.OMP_FILES_BUSY,
                f"{self.agent.title}'s files are being changed already.",
                "Try again in a moment.",
            ) from error

    def save(
        self, folder: Path, drafts: Drafts, connection: Connection, own: Sequence[Write]
    ) -> ConnectOutcome:
        """Write every file or none. Call it, and make the drafts, while `locked`."""
        known = self.find(folder)
        records: dict[str, EditedFile] = {}
        writing: dict[str, Writing] = {}
        writes, backups = [], []
        for kind, draft in drafts.items():
            write, record = draft.write, known.files.get(kind) if known else None
            if write.changes:
                backup = self._backups.back_up(write)
                writes.append(write)
                backups.append(backup)
                served = (known or connection).served
                writing[kind] = Writing(str(write.path), digest(write.before), record, served)
                if record is None:
                    record = EditedFile((), backup.name if backup else None, digest(write.before))
            if record is None and not draft.edited.changes:
                continue
            record = record or EditedFile()
            untouched = digest(write.after) if record.untouched == digest(write.before) else None
            records[kind] = structs.replace(record, changes=tuple(draft.edited.changes), untouched=untouched)
        writes += (write for write in own if write.changes)
        self._keep_dropped_values(drafts, known)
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
            drafts = self.drafts(folder)
            self.agent.follow(drafts, target, known)
            own = [write for write in self.agent.own_files(folder, target, known.choices) if write.before]
            self.save(folder, drafts, structs.replace(known, served=target.served), own)
            return any(draft.write.changes for draft in drafts.values())

    def undo(self, folder: Path) -> ConnectOutcome:
        with self.locked():
            known = self.find(folder)
            if known is None:
                is_clean = self.status(folder, None).state == "not_connected"
                unrecorded = (
                    f"{self.agent.title}'s files name the local model, but there is no record of a connect. "
                    f"Take those lines out by hand. Any earlier copies are in {self._backups.folder}."
                )
                return ConnectOutcome(warnings=() if is_clean else (unrecorded,))
            drafts = self.drafts(folder)
            warnings = self.agent.take_back(drafts)
            # Last to first, so that the roles go before their provider does.
            writes = [self._restoring(drafts[kind], record) for kind, record in reversed(known.files.items())]
            backups = [self._backups.back_up(write) for write in writes if write.changes]
            writes += self.agent.own_files(folder, None, known.choices)
            writes = [write for write in writes if write.changes]
            backups.append(self._keep_dropped_values(drafts, known))
            write_all(writes)
            self._remember(folder, None)
            with suppress(TrayError):  # the original bytes may have had a repeated key
                warnings += self.agent.flaws(self.drafts(folder))
            return _outcome(writes, backups, warnings)

    def keep_replaced_values(self) -> Path | None:
        """Write down what undo would give back, in a file that outlasts the undo record. None if nothing."""
        return self._backups.keep_only_copy(
            {
                f"{folder} ({kind})": replaced_values(record.changes)
                for folder, connection in self._document.read().folders.items()
                for kind, record in connection.files.items()
            }
        )

    def status(
        self, folder: Path, target: Target | None, around: Surroundings | None = None
    ) -> ConnectionStatus:
        """The runner gives no `around`, because its folder and environment are not the user's."""
        known = self.find(folder)
        choices = known.choices if known else None
        absent = ConnectionStatus(state="not_connected", folder=str(folder))
        try:
            drafts = self.drafts(folder)
        except (TrayError, OSError) as error:
            drift = (str(error),)
            return structs.replace(absent, state="drifted", drift=drift, choices=choices) if known else absent
        flaws, differences = tuple(self.agent.flaws(drafts)), self.agent.drift(drafts, target, known)
        if differences is None:
            return structs.replace(absent, drift=flaws)
        in_force = tuple(self.agent.in_force(drafts, choices or ConnectChoices(), around)) if around else ()
        found = (*flaws, *differences, *(each.sentence for each in in_force if each.overrules))
        return ConnectionStatus(
            state="drifted" if found else "connected",
            folder=str(folder),
            drift=found,
            choices=choices,
            in_force=in_force,
        )

    def _restoring(self, draft: Draft, record: EditedFile) -> Write:
        write = draft.write
        if record.untouched == digest(write.before):
            if record.original is None:
                return replace(write, after=None)
            if (self._backups.folder / record.original).is_file():
                return replace(write, after=(self._backups.folder / record.original).read_bytes())
        return write

    def _remember(self, folder: Path, connection: Connection | None) -> None:
        others = {key: value for key, value in self._document.read().folders.items() if key != _key(folder)}
        self._document.update(lambda _: _Stored(others | ({_key(folder): connection} if connection else {})))

    def _keep_dropped_values(self, drafts: Drafts, known: Connection | None) -> Path | None:
        return self._backups.keep_only_copy(
            {
                str(draft.file.path): dropped_values(draft, recorded_changes(known, kind))
                for kind, draft in drafts.items()
            }
        )

    def _prune_backups(self) -> None:
        connections = self._document.read().folders.values()
        self._backups.prune({record.original for each in connections for record in each.files.values()})


def recorded_changes(known: Connection | None, kind: str) -> tuple[Change, ...]:
    """What we have written into one of the agent's files."""
    return known.files[kind].changes if known and kind in known.files else ()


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


def _outcome(writes: list[Write], backups: list[Path | None], warnings: Sequence[str] = ()) -> ConnectOutcome:
    return ConnectOutcome(
        changed=tuple(str(write.path) for write in writes),
        backups=tuple(str(backup) for backup in backups if backup),
        warnings=tuple(warnings),
    )
