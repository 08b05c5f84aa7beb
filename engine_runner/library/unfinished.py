"""Downloads that were begun, kept on disk so that they can be resumed after a crash or a reboot."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, structs

from engine_runner.download.partial import (
    destination_of,
    discard,
    journal_path,
    length,
    lock_path,
    read_journal,
)
from engine_runner.download.work import Work
from engine_runner.formats.document import Document
from engine_runner.library.model_move import link_or_copy
from engine_runner.library.places import clear_all_but_models, remove_if_empty
from engine_runner.protocol.library import DownloadEntry
from engine_runner.storage.inventory import Inventory
from engine_runner.system.paths import Paths

Outcome = Literal["done", "failed", "paused", "interrupted"]


class UnfinishedDownload(Struct, frozen=True, kw_only=True):
    title: str
    operation: str
    request: dict[str, Any]
    """Without the caller's variables, which may hold a token."""
    partials: tuple[str, ...] = ()
    """Partial files, and the folders of conda's packages and of builds."""
    paused: bool = False
    """It was paused or it failed, as opposed to being cut short by the runner's end."""

    def same_request(self, other: "UnfinishedDownload") -> bool:
        return (self.operation, self.request) == (other.operation, other.request)


class _Ledger(Struct):
    downloads: dict[str, UnfinishedDownload] = {}


class Unfinished:
    """Every method blocks."""

    def __init__(self, paths: Paths, inventory: Inventory) -> None:
        self._document = Document(paths.state / "downloads.json", _Ledger)
        self._inventory = inventory

    def all(self) -> dict[str, UnfinishedDownload]:
        return self._document.read().downloads

    def note(self, begun: UnfinishedDownload, partial: Path) -> None:
        def add(ledger: _Ledger) -> _Ledger:
            held = ledger.downloads
            key = _id_in(held, begun) or str(max(map(int, held), default=0) + 1)
            partials = dict.fromkeys((*held.get(key, begun).partials, str(partial)))
            return _Ledger(held | {key: structs.replace(begun, partials=tuple(partials))})

        self._document.update(add)

    def settle(self, begun: UnfinishedDownload, outcome: Outcome) -> None:
        """Forget what is done, and what has failed or was overtaken and left nothing to resume."""

        def settled(ledger: _Ledger) -> _Ledger:
            held = dict(ledger.downloads)
            if not (key := _id_in(held, begun)):
                return ledger
            ended = held[key] = structs.replace(held[key], paused=outcome != "interrupted")
            if outcome in ("done", "failed"):
                for other_key, other in ledger.downloads.items():
                    if set(other.partials) <= set(ended.partials) and not self._leftovers(other):
                        del held[other_key]
            if outcome == "done":
                held.pop(key, None)
            return _Ledger(held)

        if _id_in(self.all(), begun):
            self._document.update(settled)

    def entry(self, key: str, begun: UnfinishedDownload, *, running: bool) -> DownloadEntry:
        journals = [read_journal(Path(partial)) for partial in begun.partials]
        return DownloadEntry(
            id=key,
            title=begun.title,
            state="running" if running else "paused",
            bytes=sum(length(journal.written) for journal in journals),
            total_bytes=sum(journal.size or 0 for journal in journals) or None,
        )

    def clear(self, key: str) -> None:
        """Delete what has arrived, with the finished volumes and shards, and forget the download."""
        others = self.all()
        if begun := others.pop(key, None):
            shared = {path for other in others.values() for path in self._leftovers(other)}
            for path in set(self._leftovers(begun)) - shared:
                if path.is_dir():
                    clear_all_but_models(path)
                else:
                    _delete(path)
            self._document.update(lambda old: _Ledger({k: b for k, b in old.downloads.items() if k != key}))

    def move(self, old_folder: Path, new_folder: Path, work: Work) -> None:
        def moved(path: Path) -> Path:
            return new_folder / path.relative_to(old_folder) if path.is_relative_to(old_folder) else path

        for begun in self.all().values():
            for leftover in self._leftovers(begun):
                files = [path for path in (leftover, journal_path(leftover)) if path.is_file()]
                if moved(leftover) != leftover and not moved(leftover).exists():
                    for path in files:
                        link_or_copy(path, moved(path), work)
                    _delete(leftover)
            for partial in begun.partials:
                self.note(begun, moved(Path(partial)))

    def _leftovers(self, begun: UnfinishedDownload) -> list[Path]:
        held = self._inventory.read()
        listed = {file.path for model in held.models.values() for file in model.files}
        listed |= {held.omp.path} if held.omp else set()
        listed |= {e.folder for e in held.engines.values() if Path(e.path).is_file()}
        partials = [Path(partial) for partial in begun.partials]
        # While the part is there, a file with the final name is not from this download.
        finished = [destination_of(path) for path in partials if path.suffix == ".part" and not path.exists()]
        return [path for path in (*partials, *finished) if path.exists() and str(path) not in listed]


def _delete(partial: Path) -> None:
    discard(partial)
    lock_path(partial).unlink(missing_ok=True)
    remove_if_empty(partial.parent)


def _id_in(held: dict[str, UnfinishedDownload], begun: UnfinishedDownload) -> str | None:
    return next((key for key, other in held.items() if other.same_request(begun)), None)
