"""llama.cpp: each slot's tokens and cache go into a file, and come back before the first request."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path

from engine_runner.families.saving import NO_ANSWER, Ask, Saver
from engine_runner.formats.json_values import field_at
from engine_runner.protocol.codes import Code
from engine_runner.protocol.conversations import SavedConversation
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.snapshot import SaveReport
from engine_runner.storage import conversations
from engine_runner.storage.conversations import EXACT, Store

log = logging.getLogger(__name__)

_SECONDS = 120
"""The server answers only between two batches, and a slow processor takes half a minute for one."""
_ERASE_SECONDS = 10
_DRAFT = "saving.part"
_SETUPS_KEPT = 2


class SlotSaver(Saver):
    def __init__(self, ask: Ask, store: Store) -> None:
        super().__init__(ask, store)
        self._used = False
        self._exact: int | None = None
        self._saved_tasks: dict[int, int | None] = {}
        """For each slot that is on disk, the task that it had last served then."""

    @property
    def unsaved(self) -> frozenset[str]:
        """Only the server knows which slots it used, so this stands for at least one."""
        first = self.store.folder / conversations.slot_name(self.store.tag, 0)
        return frozenset([str(first)] if self._used else [])

    async def open(self) -> None:
        for saved in await asyncio.to_thread(conversations.saved_in, "slots", self.store.folder):
            tag, slot = conversations.slot_of(saved)
            if tag != self.store.tag:
                continue
            if not await asyncio.to_thread(conversations.is_sound_slot, Path(saved.path)):
                log.warning("%s is damaged, so it is deleted instead of restored", saved.path)
                with contextlib.suppress(OSError):
                    await asyncio.to_thread(conversations.remove, saved)
                continue
            name = {"filename": conversations.slot_name(tag, slot)}
            status, reply = await self._ask("POST", f"/slots/{slot}?action=restore", _SECONDS, name)
            if status == 200:
                self._saved_tasks[slot] = None
            else:
                log.warning("Slot %d was not restored: %s", slot, _reason(status, reply))

    async def conversation_of(self, headers: Mapping[str, str], body: bytes) -> str | None:
        return "any"

    def changed(self, conversation: str) -> None:
        self._used, self._exact = True, None

    def holds_exactly(self, slot: int) -> None:
        self._used, self._exact = True, slot

    async def save(self) -> SaveReport:
        if not self._used:
            return SaveReport(unchanged=len(self._saved_tasks))
        self._used = False
        status, slots = await self._ask("GET", "/slots", _SECONDS)
        saved, refusals = set(), [] if isinstance(slots, list) else [_reason(status, slots)]
        for entry in slots if isinstance(slots, list) else ():
            slot, task = field_at(entry, "id"), field_at(entry, "id_task")
            if not isinstance(slot, int) or task in (None, -1, self._saved_tasks.get(slot)):
                continue
            if EXACT in self.store.identity and slot != self._exact:
                continue  # it could never be resumed
            outcome = await self._save(slot)
            if outcome == "saved":
                self._saved_tasks[slot] = task
                saved.add(slot)
            elif outcome != "empty":
                refusals.append(outcome)
        self._used = self._used or bool(refusals)
        await asyncio.to_thread(self._tidy)
        return SaveReport(
            saved=len(saved),
            unchanged=0 if refusals else len(self._saved_tasks.keys() - saved),
            refused=len(refusals),
            reasons=tuple(dict.fromkeys(refusals)),
        )

    async def forget(self, saved: SavedConversation) -> None:
        """The slot is emptied too, or the next stop would save it again."""
        tag, slot = conversations.slot_of(saved)
        if tag != self.store.tag:
            return
        status, _ = await self._ask("POST", f"/slots/{slot}?action=erase", _ERASE_SECONDS, {})
        if not status:
            raise TrayError(
                Code.CONVERSATION_BUSY, f"The engine is working on {saved.id}.", "Try again after this turn."
            )
        self._saved_tasks.pop(slot, None)

    async def _save(self, slot: int) -> str:
        """Under another name first, so that a crash or a full disk leaves the earlier copy whole."""
        status, reply = await self._ask("POST", f"/slots/{slot}?action=save", _SECONDS, {"filename": _DRAFT})
        if status != 200:
            return _reason(status, reply)
        if not field_at(reply, "n_saved"):
            return "empty"
        if field_at(reply, "n_written") == 0:
            return "the file could not be written"
        name = conversations.slot_name(self.store.tag, slot)
        try:
            await asyncio.to_thread(conversations.seal_slot, self.store.folder / _DRAFT, name)
        except OSError as error:
            return error.strerror or str(error)
        return "saved"

    def _tidy(self) -> None:
        """llama.cpp has no quota, so only this set-up's slots and the previous one's are kept."""
        newest_first = sorted(
            conversations.saved_in("slots", self.store.folder), key=lambda each: -each.saved_at
        )
        tags = list(
            dict.fromkeys([self.store.tag, *(conversations.slot_of(each)[0] for each in newest_first)])
        )
        with contextlib.suppress(OSError):
            (self.store.folder / _DRAFT).unlink(missing_ok=True)
            for saved in newest_first:
                if conversations.slot_of(saved)[0] in tags[_SETUPS_KEPT:]:
                    conversations.remove(saved)


def _reason(status: int, reply: object) -> str:
    return str(field_at(reply, "error", "message") or f"HTTP {status}")[:200] if status else NO_ANSWER
