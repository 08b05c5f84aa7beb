"""llama.cpp: keeps many conversations with few slots, by moving them to disk and back.

A slot holds only its last request. So before another takes its place, the conversation in it is saved under
its own name, and before that conversation's next turn it is restored. The tools and system prompt with which
an agent begins are saved too, as a head, for its next new conversation. Nothing is moved while a request
runs, since with several slots the newcomer need not wait for that one.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from engine_runner.families.llama_cpp import slot_tokens
from engine_runner.families.llama_cpp.slot_files import SECONDS, NotSavedError, SlotFiles, reason_in
from engine_runner.families.saving import Reading, Saver, SaverServices
from engine_runner.formats.json_values import field_at
from engine_runner.protocol.codes import Code
from engine_runner.protocol.conversations import SavedConversation
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.request import Prompt
from engine_runner.protocol.snapshot import SaveReport
from engine_runner.storage import conversations
from engine_runner.storage.conversations import Store
from engine_runner.storage.slot_names import HEAD, SlotName

log = logging.getLogger(__name__)

_ERASE_SECONDS = 10
_LEAST_HEAD_TOKENS = 512
_MOST_SENT = 64
"""Requests that always overlap give no chance to look, and only the last few can still be in a slot."""


@dataclass(frozen=True)
class _Held:
    """What a slot is known to hold."""

    name: SlotName
    reading: Reading | None = None
    """The request that left it there; None if it came from its file."""


class SlotSaver(Saver):
    def __init__(self, services: SaverServices, store: Store) -> None:
        super().__init__(services, store)
        self._files = SlotFiles(services, store)
        self._held: dict[int, _Held] = {}
        self._tasks: dict[int, int] = {}
        """For each slot, the number of the last task that it had served when it was last looked at."""
        self._sent: list[Reading] = []
        """The requests since then, in order."""
        self._unfit_heads: set[SlotName] = set()

    @property
    def unsaved(self) -> frozenset[str]:
        names = [held.name for held in self._held.values() if held.reading]
        names += [self._name_for(each) for each in self._sent[-1:] if each.conversation]
        on_disk = {name.conversation: name for name in self._files.names}
        new = (name for name in names if name not in self._files.names)
        return frozenset(str(self.store.folder / str(on_disk.get(name.conversation, name))) for name in new)

    async def open(self) -> None:
        """Files of earlier releases do not say whose they are, so they go back into their slots now."""
        await self._files.load()
        for name in tuple(self._files.names):
            if name.slot is not None and await self._files.restore(name.slot, name, is_fresh=True):
                self._held[name.slot] = _Held(name)

    async def conversation_of(self, headers: Mapping[str, str], body: bytes) -> str | None:
        return None  # `began` tells

    def changed(self, conversation: str) -> None:
        pass

    def began(self, reading: Reading) -> None:
        running = [each for each in self._sent[:-_MOST_SENT] if not each.has_ended]
        self._sent = [*running, *self._sent[-_MOST_SENT:], reading]

    def holds(self, prompt: Prompt) -> bool:
        names = (held.name for held in self._held.values())
        return not self._sent and any(
            each.begins(prompt) and each.messages == len(prompt.messages) for each in names
        )

    def goes_on(self, reading: Reading) -> bool:
        return self._is_in_a_slot(reading, None)

    async def swap_in(self, reading: Reading) -> str | None:
        if self._is_at_work or await self._look():
            return None
        source = self._best_file(reading)
        if self._is_in_a_slot(reading, source):
            if not (source and source.conversation == HEAD) or self._holds_its_own(reading):
                return None
            source = None  # but the server may prefer another slot, whose conversation has the same head
        has_saved = await self._save_before_losing(reading)
        done = "what it displaces is saved" if has_saved else None
        if source and not any(held.name == source for held in self._held.values()):
            slot = self._least_used_slot()
            self._held.pop(slot, None)
            if await self._files.restore(slot, source, is_fresh=self._tasks[slot] < 0):
                self._held[slot] = _Held(source)
                done = f"{source.id} is restored"
        if has_saved or source:
            await self._look(after_own_work=True)
        return done

    def lacks_head(self, reading: Reading) -> bool:
        prompt = reading.prompt
        if self._sent or not self._tasks or self._is_in_a_slot(reading, None):
            return False
        is_known = self._best_file(reading) or SlotName.of(self.store.tag, HEAD, prompt) in self._unfit_heads
        return not is_known

    async def read_head(self, reading: Reading, route: str, fields: dict[str, Any]) -> None:
        name = SlotName.of(self.store.tag, HEAD, reading.prompt)
        tokens = await slot_tokens.head_tokens(self._ask, route, fields)
        if len(tokens) < _LEAST_HEAD_TOKENS:
            self._unfit_heads.add(name)
            return
        slot = self._least_used_slot()
        self._held.pop(slot, None)
        if await self._files.read(slot, tokens):
            self._held[slot] = _Held(name)
            try:
                await self._files.save(slot, name, holds_reply=False)
            except NotSavedError as reason:
                log.warning("%s was not saved: %s", name.id, reason)
                self._unfit_heads.add(name)
        await self._look(after_own_work=True)

    async def save(self) -> SaveReport:
        refusals = [failure] if self._sent and (failure := await self._look()) else []
        unsaved = [slot for slot, held in self._held.items() if self._is_unsaved(held)]
        unchanged = len(self._held) - len(unsaved)
        reasons = [await self._save(slot) for slot in unsaved]
        refusals += filter(None, reasons)
        if unsaved:
            await self._look(after_own_work=True)
        return SaveReport(
            saved=reasons.count(None),
            unchanged=unchanged,
            refused=len(refusals),
            reasons=tuple(dict.fromkeys(refusals)),
        )

    async def forget(self, saved: SavedConversation) -> None:
        """Its slot is emptied too, or the next save would write it again."""
        name = conversations.slot_of(saved)
        if name.tag != self.store.tag:
            return
        if self._slots_with(name) or any(
            name.slot is not None or _is_copy_of(name, each) for each in self._sent
        ):
            await self._erase(name)
        self._files.names = [each for each in self._files.names if each != name]

    async def _erase(self, name: SlotName) -> None:
        busy = TrayError(
            Code.CONVERSATION_BUSY, f"The engine is working on {name.id}.", "Try again after this turn."
        )
        if self._is_at_work or await self._look():
            raise busy
        for slot in self._slots_with(name):
            status, _ = await self._ask("POST", f"/slots/{slot}?action=erase", _ERASE_SECONDS, {})
            if not status:
                raise busy
            del self._held[slot]

    # What the slots hold.

    @property
    def _is_at_work(self) -> bool:
        return any(not each.has_ended for each in self._sent)

    def _slots_with(self, name: SlotName) -> list[int]:
        return [
            slot
            for slot, held in self._held.items()
            if held.name == name or name.slot == slot or (held.reading and _is_copy_of(name, held.reading))
        ]

    async def _look(self, *, after_own_work: bool = False) -> str | None:
        """Learn which slots the requests since the last look went to. Gives why not, if it cannot."""
        status, slots = await self._ask("GET", "/slots", SECONDS)
        if not (isinstance(slots, list) and slots):
            return reason_in(status, slots)
        tasks = {slot: _task_of(entry) for slot, entry in enumerate(slots)}
        changed = sorted(
            (slot for slot in tasks if tasks[slot] != self._tasks.get(slot, -1)), key=tasks.__getitem__
        )
        self._tasks = tasks
        if after_own_work:
            return None
        sent, self._sent = self._sent, []
        for slot in changed:
            self._held.pop(slot, None)
        if len(changed) != len(sent):  # some shared a slot, so only the last is certain
            changed = changed[-1:]
            sent = [each for each in sent[-1:] if each.has_output]
        for slot, reading in zip(changed, sent, strict=False):
            if reading.conversation and reading.has_ended:
                self._held[slot] = _Held(self._name_for(reading), reading)
        return None

    def _name_for(self, reading: Reading) -> SlotName:
        return SlotName.of(self.store.tag, reading.conversation or HEAD, reading.prompt)

    def _is_unsaved(self, held: _Held) -> bool:
        return held.reading is not None and held.name not in self._files.names

    def _least_used_slot(self) -> int:
        return min(self._tasks, key=lambda slot: (slot in self._held, self._tasks[slot]))

    def _is_in_a_slot(self, reading: Reading, source: SlotName | None) -> bool:
        """Whether the request goes on from what a slot holds, and no file would serve it better."""
        prompt = reading.prompt
        for held in self._held.values():
            if held.name.slot is not None:  # of an earlier release, so it may be anybody's
                if prompt.has_replies and not (source and source.messages):
                    return True
            elif held.reading is None:
                if held.name.begins(prompt) and held.name.messages >= (source.messages if source else 0):
                    return True
            elif held.name.conversation == reading.conversation and _opens_alike(held.reading.prompt, prompt):
                return True  # the server's own checkpoints serve a message that was edited
        return False

    def _holds_its_own(self, reading: Reading) -> bool:
        return any(held.name.conversation == reading.conversation for held in self._held.values())

    def _best_file(self, reading: Reading) -> SlotName | None:
        """The longest that the prompt begins with. Other models than hybrids can use a part of a file too."""
        fitting = [
            name
            for name in self._files.names
            if name.begins(reading.prompt)
            or (name.conversation == reading.conversation and not self._files.is_hybrid)
        ]
        return max(fitting, key=lambda name: name.messages, default=None)

    # Saving.

    async def _save_before_losing(self, newcomer: Reading) -> bool:
        """Save each conversation that will go on, as the server does not say which slot it will take.

        Gives whether there was any.
        """
        slots = [
            slot
            for slot, held in self._held.items()
            if held.reading and held.reading.will_go_on and self._is_unsaved(held)
            if held.name.conversation != newcomer.conversation
        ]
        for slot in slots:
            if reason := await self._save(slot):
                log.warning("%s was not saved: %s", self._held[slot].name.id, reason)
        return bool(slots)

    async def _save(self, slot: int) -> str | None:
        """Save a slot in place of its conversation's older files. Gives the reason if that fails."""
        held = self._held[slot]
        reading = held.reading
        assert reading, "what came from a file needs no saving"
        try:
            await self._files.save(slot, held.name, holds_reply=reading.has_output)
        except NotSavedError as reason:
            return str(reason)
        older = [
            name
            for name in self._files.names
            if name != held.name
            and (_is_copy_of(name, reading) or (name.slot == slot and reading.prompt.has_replies))
        ]
        await self._files.remove(older)
        return None


def _is_copy_of(name: SlotName, reading: Reading) -> bool:
    """Whether the file holds the same conversation. One with no id is renamed when the app restarts."""
    is_earlier_part = name.messages > 0 and name.begins(reading.prompt)
    return name.conversation == reading.conversation or (
        is_earlier_part and not reading.prompt.identity.session
    )


def _opens_alike(held: Prompt, prompt: Prompt) -> bool:
    return held.head == prompt.head and held.messages[:1] == prompt.messages[:1]


def _task_of(entry: object) -> int:
    task = field_at(entry, "id_task")
    return task if isinstance(task, int) else -1
