"""What the engine's cache holds, as far as the app can know. No engine has a route that lists it.

Some engines keep one sequence in each slot, and their rules were measured: `_Slots` follows them request by
request. The others keep many conversations in a cache of gigabytes: `_SharedCache` takes one for evicted only
past the amount that the engine's own figures have shown it to hold. Both write what they find to each
conversation's `cache_lost`.
"""

from dataclasses import dataclass, replace
from typing import Literal

from engine_runner.families.known import FAMILIES
from engine_runner.protocol.serving import Served
from engine_runner.turns.conversations import Cold, Conversation, Conversations, Placement, why_cold

BYTES_PER_TOKEN = 3.5
_USUAL_REPLY_TOKENS = 8192
_SIZES_KEPT = 256
_KINDS_IN_WORDS = {"main": "another conversation", "side": "a side request", "sub_agent": "a sub-agent"}

Ending = Literal["read", "dropped", "refused"]
"""The engine got to the reply's end; the request was dropped on the way; or the engine did not take it."""


@dataclass(frozen=True, eq=False)
class Use:
    """One request, as the cache sees it."""

    placement: Placement
    client: str
    size: int
    reply_limit: int | None = None

    @property
    def resident(self) -> Conversation | None:
        """The conversation that the engine holds after it. A side request leaves none."""
        return None if self.placement.kind == "side" else self.placement.conversation

    def as_cause(self, *, is_certain: bool = True) -> Cold:
        if self.placement.kind == "warm_up":
            return Cold("evicted", "another conversation", is_certain)
        evicted_by = _KINDS_IN_WORDS.get(self.placement.kind or "", "a request")
        return Cold("evicted", f"{evicted_by} from {self.client}", is_certain)


class EngineCache:
    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._launch: object = None
        self._rules: _Slots | _SharedCache | None = None

    def follow(self, launch: object, served: Served, *, is_restored: bool) -> None:
        """Note which engine serves. A new launch holds nothing, unless it `is_restored` from the last."""
        if launch == self._launch:
            return
        self._launch = launch
        if is_restored and isinstance(self._rules, _SharedCache):
            return
        keeps_one = FAMILIES[served.family].keeps_one_conversation
        self._rules = _Slots(served) if keeps_one else _SharedCache(served)
        for conversation in self._conversations:
            if not (conversation.cache_lost and conversation.cache_lost.cause in ("new", "resumed")):
                conversation.cache_lost = Cold("restart")

    def expected_cold(self, use: Use, *, is_swapped_in: bool) -> Cold | None:
        """Why the request will be cold, or the likely cause if the engine's figures say that it was."""
        cold = why_cold(use.placement)
        if isinstance(self._rules, _SharedCache) and not (cold and cold.is_certain):
            return self._rules.suspicion(use) or cold
        return replace(cold, is_certain=False) if cold and is_swapped_in else cold

    def displaced_by(self, use: Use) -> list[Conversation]:
        """The conversations that are cached now, and would not be after this request."""
        return self._rules.displaced_by(use) if isinstance(self._rules, _Slots) else []

    def in_second_slot(self) -> Conversation | None:
        return self._rules.resident_of(1) if isinstance(self._rules, _Slots) else None

    def delivered(self, use: Use) -> None:
        if self._rules:
            self._rules.delivered(use)

    def ended(self, use: Use, ending: Ending, cached_share: float | None = None) -> None:
        """`cached_share` is the part of the prompt that the engine says it did not read."""
        if use.resident and (ending == "read" or (ending == "dropped" and use.placement.kind != "warm_up")):
            use.resident.cache_lost = None
        if isinstance(self._rules, _Slots):
            self._rules.ended(use, ending)
        elif self._rules:
            self._rules.ended(use, cached_share)


@dataclass(eq=False)
class _Slot:
    conversation: Conversation | None = None
    tokens: float = 0
    running: Use | None = None
    last_used: int = 0


class _Slots:
    """A request goes to the slot that it continues, or else takes an idle one, whatever that holds."""

    def __init__(self, served: Served) -> None:
        self._served = served
        self._forgets_at_cancel = FAMILIES[served.family].forgets_at_cancel
        self._slots = [_Slot() for _ in range(max(1, served.concurrency))]
        self._queue: list[Use] = []
        self._uses = 0

    def resident_of(self, number: int) -> Conversation | None:
        return self._slots[number].conversation if number < len(self._slots) else None

    def displaced_by(self, use: Use) -> list[Conversation]:
        taken = self._taken_by(use)
        return [
            slot.conversation for slot in taken if slot.conversation and slot.conversation is not use.resident
        ]

    def delivered(self, use: Use) -> None:
        taken = self._taken_by(use)
        if not taken:
            self._queue.append(use)
            return
        for conversation in self.displaced_by(use):
            conversation.cache_lost = conversation.cache_lost or use.as_cause()
        for slot in self._slots:
            if slot in taken:
                slot.tokens = 0
            if slot in taken or slot.conversation is use.resident:
                slot.conversation = None
        self._uses += 1
        own = taken[0]
        own.conversation = use.resident
        own.tokens = self._reserved_by(use)
        own.running = use
        own.last_used = self._uses

    def ended(self, use: Use, ending: Ending) -> None:
        if use in self._queue:
            self._queue.remove(use)
        for slot in self._slots:
            if slot.running is use:
                self._release(slot, use, ending)
                if self._queue:
                    self.delivered(self._queue.pop(0))
                return

    def _release(self, slot: _Slot, use: Use, ending: Ending) -> None:
        slot.running = None
        slot.tokens = use.size / BYTES_PER_TOKEN
        if ending == "dropped" and self._forgets_at_cancel:
            if slot.conversation and not (use.placement.kind == "warm_up" and slot.conversation.cache_lost):
                slot.conversation.cache_lost = Cold("cancelled")
            slot.tokens = 0
        if slot.conversation and slot.conversation.cache_lost:
            slot.conversation = None

    def _taken_by(self, use: Use) -> list[_Slot]:
        """The slot that it would run in, and then those that would be emptied to make room in the KV pool."""
        idle = [slot for slot in self._slots if slot.running is None]
        if not idle:
            return []
        placement = use.placement
        continued = [
            slot for slot in idle if placement.continues and slot.conversation is placement.conversation
        ]
        # August builds take the lowest idle slot, and llama.cpp the one that has rested longest.
        other = idle[0] if self._forgets_at_cancel else min(idle, key=lambda slot: slot.last_used)
        taken = continued[:1] or [other]
        tokens = self._reserved_by(use) + sum(slot.tokens for slot in self._slots if slot not in taken)
        for slot in idle:
            if slot not in taken and tokens > (self._served.pool_tokens or self._served.context_tokens):
                taken.append(slot)
                tokens -= slot.tokens
        return taken

    def _reserved_by(self, use: Use) -> float:
        """An August build reserves a request's whole reply limit."""
        reply = (use.reply_limit or _USUAL_REPLY_TOKENS) if self._forgets_at_cancel else 0
        return min(use.size / BYTES_PER_TOKEN + reply, self._served.context_tokens)


class _SharedCache:
    """The least recently used goes first. The room starts as the KV pool's, and follows the figures."""

    def __init__(self, served: Served) -> None:
        self._room = (served.pool_tokens or served.context_tokens) * BYTES_PER_TOKEN
        self._last_uses: dict[Conversation | None, Use] = {}
        """The latest is last. All side requests count as one."""
        self._depths: dict[Use, int] = {}
        """For each running request, the bytes that the cache must have held for it to be warm."""

    def suspicion(self, use: Use) -> Cold | None:
        later = self._later_than(use.resident)
        return max(later, key=lambda each: each.size).as_cause(is_certain=False) if later else None

    def delivered(self, use: Use) -> None:
        later = self._later_than(use.resident)
        earlier = self._last_uses.pop(use.resident, None)
        # The share that is cached tells something only if most of the prompt was there before.
        if earlier and later and use.placement.continues and earlier.size > 0.75 * use.size:
            self._depths[use] = earlier.size + sum(each.size for each in later)
        self._last_uses[use.resident] = use
        if len(self._last_uses) > _SIZES_KEPT:
            del self._last_uses[next(iter(self._last_uses))]
        depth = 0
        for conversation, last in reversed(self._last_uses.items()):
            depth += last.size
            if conversation and last is not use and depth > self._room:
                conversation.cache_lost = conversation.cache_lost or use.as_cause(is_certain=False)

    def ended(self, use: Use, cached_share: float | None) -> None:
        depth = self._depths.pop(use, None)
        if depth is not None and cached_share is not None:
            self._room = max(self._room, depth) if cached_share >= 0.5 else min(self._room, depth - 1)

    def _later_than(self, conversation: Conversation | None) -> list[Use]:
        residents = list(self._last_uses)
        if conversation is None or conversation not in residents:
            return []
        return [self._last_uses[each] for each in residents[residents.index(conversation) + 1 :]]
