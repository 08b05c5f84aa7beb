"""llama.cpp: moves a slot's tokens and cache into a file and back, and keeps the files within a quota."""

import asyncio
import contextlib
import logging
import shutil
from collections.abc import Sequence

from engine_runner.families.llama_cpp import slot_tokens
from engine_runner.families.saving import NO_ANSWER, SaverServices
from engine_runner.formats.json_values import field_at
from engine_runner.storage import conversations
from engine_runner.storage.conversations import EXACT, Store
from engine_runner.storage.slot_names import SlotName

log = logging.getLogger(__name__)

SECONDS = 120
"""The server answers only between two batches, and a slow processor takes half a minute for one."""
_DRAFT = "saving.part"
_SETUPS_KEPT = 2


class NotSavedError(Exception):
    """Its text is the reason, for the report of a save."""


class SlotFiles:
    def __init__(self, services: SaverServices, store: Store) -> None:
        self.names: list[SlotName] = []
        """Of this set-up's files, newest first."""
        self._services = services
        self._store = store
        self._sound: set[SlotName] = set()
        self._opener: list[int] | None = None

    @property
    def is_hybrid(self) -> bool:
        return EXACT in self._store.identity

    async def save(self, slot: int, name: SlotName, *, holds_reply: bool) -> None:
        """Write the slot under another name first, so that a crash or a full disk leaves the old copy whole.

        Raises NotSavedError.
        """
        try:
            count = await self._save_draft(slot)
            if holds_reply and self.is_hybrid and await self._drop_reply(slot, count):
                await self._save_draft(slot)
            await asyncio.to_thread(self._seal, name)
        except OSError as error:
            raise NotSavedError(error.strerror or str(error)) from None
        finally:
            await self.tidy()
        self._sound.add(name)

    async def restore(self, slot: int, name: SlotName, *, is_fresh: bool = False) -> bool:
        """Put a file into a slot, and give whether that worked. `is_fresh` if the slot has served nothing."""
        path = self._store.folder / str(name)
        if name not in self._sound and not await asyncio.to_thread(conversations.is_sound_slot, path):
            log.warning("%s is damaged, so it is deleted instead of restored", path)
            await self.remove([name])
            return False
        self._sound.add(name)
        # A restore leaves the slot's earlier checkpoints, from which a hybrid model would go on with the
        # state of another conversation. A prompt that shares nothing with the slot erases them.
        if not (is_fresh or await self._services.read(_reading(slot, [0]))):
            return False
        action = f"/slots/{slot}?action=restore"
        status, reply = await self._services.ask("POST", action, SECONDS, {"filename": str(name)})
        if status != 200:
            log.warning("%s was not restored: %s", name.id, reason_in(status, reply))
        return status == 200

    async def read(self, slot: int, tokens: Sequence[int]) -> bool:
        """Have the slot hold these tokens and no more."""
        # The server aborts if a hybrid model is sent exactly what it holds, so first it gets something else.
        other_ending = [*tokens[:-1], 0 if tokens[-1] else 1]
        if self.is_hybrid and not await self._services.read(_reading(slot, other_ending)):
            return False
        return await self._services.read(_reading(slot, tokens))

    async def remove(self, names: Sequence[SlotName]) -> None:
        for name in names:
            with contextlib.suppress(OSError):
                await asyncio.to_thread(conversations.remove_file, self._store.folder / str(name))
        self.names = [name for name in self.names if name not in names]

    async def tidy(self) -> None:
        """Delete the oldest files past the quota, and those of all set-ups but this and the one before."""
        self.names = await asyncio.to_thread(self._tidy)

    async def _save_draft(self, slot: int) -> int:
        """Gives the number of tokens saved."""
        action = f"/slots/{slot}?action=save"
        status, reply = await self._services.ask("POST", action, SECONDS, {"filename": _DRAFT})
        count = field_at(reply, "n_saved")
        if status != 200:
            raise NotSavedError(reason_in(status, reply))
        if field_at(reply, "n_written") == 0 or not isinstance(count, int):
            raise NotSavedError("the file could not be written")
        return count

    async def _drop_reply(self, slot: int, count: int) -> bool:
        """Take the slot back to its prompt's end. The draft tells its tokens, whichever API they came by."""
        tokens = await asyncio.to_thread(conversations.tokens_in_slot, self._store.folder / _DRAFT)
        self._opener = self._opener or await slot_tokens.reply_opener(self._services.ask)
        prompt = slot_tokens.before_last_reply(tokens, self._opener)
        if len(tokens) != count or len(prompt) in (0, count):  # another format, or nothing to drop
            return False
        return await self._services.read(_reading(slot, prompt))

    def _seal(self, name: SlotName) -> None:
        draft = self._store.folder / _DRAFT
        if draft.stat().st_size > self._services.quota_bytes:
            raise NotSavedError("it is larger than saved_slots_gb")
        conversations.seal_slot(draft, str(name))

    def _tidy(self) -> list[SlotName]:
        folder = self._store.folder
        newest_first = sorted(conversations.saved_in("slots", folder), key=lambda each: -each.saved_at)
        names = [conversations.slot_of(each) for each in newest_first]
        tags = list(dict.fromkeys([self._store.tag, *(name.tag for name in names)]))[:_SETUPS_KEPT]
        kept = []
        with contextlib.suppress(OSError):
            (folder / _DRAFT).unlink(missing_ok=True)
        room = self._room(sum(each.bytes for each in newest_first))
        for saved, name in zip(newest_first, names, strict=True):
            room -= saved.bytes if name.tag in tags else 0
            if name.tag in tags and (room >= 0 or saved is newest_first[0]):
                kept.append(name)
            else:
                with contextlib.suppress(OSError):
                    conversations.remove(saved)
        return [name for name in kept if name.tag == self._store.tag]

    def _room(self, used_bytes: int) -> int:
        """The quota, or less where that would take over half of what the disk has left."""
        try:
            return min(
                self._services.quota_bytes, (shutil.disk_usage(self._store.folder).free + used_bytes) // 2
            )
        except OSError:
            return self._services.quota_bytes

    async def load(self) -> None:
        """Learn which files there are, and delete none."""
        saved = await asyncio.to_thread(conversations.saved_in, "slots", self._store.folder)
        names = (conversations.slot_of(each) for each in sorted(saved, key=lambda each: -each.saved_at))
        self.names = [name for name in names if name.tag == self._store.tag]


def _reading(slot: int, tokens: Sequence[int]) -> dict[str, object]:
    return {"prompt": list(tokens), "n_predict": 0, "id_slot": slot, "response_fields": ["id_slot"]}


def reason_in(status: int, reply: object) -> str:
    return str(field_at(reply, "error", "message") or f"HTTP {status}")[:200] if status else NO_ANSWER
