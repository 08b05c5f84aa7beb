"""Every store that this installation has used, and which set-up saved each conversation in it."""

import time
from dataclasses import replace
from pathlib import Path

from msgspec import Struct, structs

from engine_runner.formats.document import Document
from engine_runner.formats.units import counted
from engine_runner.protocol.codes import Code
from engine_runner.protocol.conversations import Keeping, SavedConversation
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage import conversations as files
from engine_runner.storage.conversations import CAPACITY, Identity, Store, differences
from engine_runner.system.paths import Paths

GOING_COLD = Code.CONVERSATIONS_COLD

_CLOCK_SLACK_SECONDS = 0.05
"""A file's time comes from a coarser clock than ours."""
_WORDS = {
    "engine": "the engine",
    "model": "the model",
    "card": "the kind of card",
    "key": "the engine's key",
    CAPACITY: "the KV capacity",
    "max-context": "the context",
}


class _Epoch(Struct, frozen=True):
    """From `since` on, and until the next one in the same folder, this set-up did the saving."""

    since: float
    kind: Keeping
    folder: str
    identity: Identity

    @property
    def store(self) -> Store:
        return Store(self.kind, Path(self.folder), self.identity)


class _Record(Struct, frozen=True):
    epochs: tuple[_Epoch, ...] = ()
    last_kept: bool = False
    """Whether the latest launch was that of the last epoch, rather than one that saves nothing."""


class ConversationIndex:
    """Every method blocks."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._document = Document(paths.state / "conversations.json", _Record)

    def opened(self, store: Store | None) -> None:
        """An engine is ready with this store, whose capacity is by now a number."""

        def add(old: _Record) -> _Record:
            if store is None:
                return _Record(old.epochs, False)
            epoch = _Epoch(time.time(), store.kind, str(store.folder), store.identity)
            if old.epochs and old.epochs[-1].store == epoch.store:
                return _Record(old.epochs, True)
            origins = [origin for _, origin in self._with_origins(old, None)]
            return _Record((*(each for each in old.epochs if each.store in origins), epoch), True)

        self._document.update(add)

    def conversations(self, store: Store | None) -> list[SavedConversation]:
        """Newest first, each judged by whether a launch with `store` could resume it."""
        judged = []
        for saved, origin in self._with_origins(self._document.read(), store):
            changes = _changes(origin, store) if origin else ()
            judged.append(structs.replace(saved, warm=not changes if origin else None, differs_in=changes))
        return judged

    def needed_capacity(self, store: Store) -> str | None:
        """The KV capacity of the newest conversation that nothing else would keep from being resumed."""
        for _, origin in self._with_origins(self._document.read(), store):
            if origin and not _changes(origin, store) and origin.identity.get(CAPACITY, "").isdecimal():
                return origin.identity[CAPACITY]
        return None

    def slot_identities(self, model: Path) -> list[Identity]:
        """What each slot was saved with, of those saved with a model file of this name."""
        origins = (origin for _, origin in self._with_origins(self._document.read(), None))
        slots = (origin.identity for origin in origins if origin and origin.kind == "slots")
        return [identity for identity in slots if identity.get("model", "").startswith(f"{model.name}:")]

    def cold_warning(self, store: Store | None, unsaved: frozenset[str] = frozenset()) -> Notice | None:
        """For a launch with `store`. `unsaved` are the paths that the running engine has yet to write."""
        record = self._document.read()
        if not (record.epochs and record.last_kept):
            return None
        last = record.epochs[-1].store
        if not (changes := _changes(last, store)):
            return None
        saved = {each.path for each, origin in self._with_origins(record, None) if origin == last}
        if not (count := len(saved | unsaved)):
            return None
        turn = "The next turn" if count == 1 else "The next turn of each"
        return Notice(
            GOING_COLD,
            f"{counted(count, 'saved conversation')} will go cold with this change of {_listed(changes)}.",
            f"{turn} reads the whole conversation again, which can take "
            "minutes. No text is lost, and the saved copies are kept for going back.",
            "warning",
        )

    def _with_origins(
        self, record: _Record, store: Store | None
    ) -> list[tuple[SavedConversation, Store | None]]:
        folders: dict[Path, Keeping] = {
            self._paths.data / "slots": "slots",
            self._paths.data / files.CACHE_FILE.parent: "cache_file",
        }
        folders |= dict.fromkeys((self._paths.data / "checkpoints").glob("*"), "checkpoints")
        folders |= {Path(epoch.folder): epoch.kind for epoch in record.epochs}
        folders |= {store.folder: store.kind} if store else {}
        found = [
            (saved, _origin(saved, [epoch for epoch in record.epochs if Path(epoch.folder) == folder]))
            for folder, kind in folders.items()
            for saved in files.saved_in(kind, folder)
        ]
        return sorted(found, key=lambda pair: pair[0].saved_at, reverse=True)


def with_capacity(store: Store, capacity: str, *, pinned: bool = False) -> Store:
    return replace(store, identity=store.identity | {CAPACITY: capacity}, pinned=pinned)


def _origin(saved: SavedConversation, epochs: list[_Epoch]) -> Store | None:
    """A checkpoint is placed by its time, since the engine also saves unasked."""
    for epoch in reversed(epochs):
        if saved.kind == "slots":
            if epoch.store.tag == files.slot_of(saved).tag:
                return epoch.store
        elif epoch.since <= saved.saved_at + _CLOCK_SLACK_SECONDS:
            return epoch.store
    return None


def _changes(origin: Store, store: Store | None) -> tuple[str, ...]:
    if store is None:
        return ("set-up",)
    changes = differences(origin.identity, store.identity)
    return changes or (() if origin.folder == store.folder else ("folder",))


def _listed(names: tuple[str, ...]) -> str:
    words = [_WORDS.get(name, name) for name in names]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
