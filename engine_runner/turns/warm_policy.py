"""What to keep for warming, and when to warm it. These are pure rules: the caller gives the time.

An engine keeps a conversation only in its cache, and a title request, a cancel or a restart can empty that.
The next turn would then read the whole prompt again while the user waits. To warm a conversation is to have
the engine read its last prompt again earlier, while the user reads or types.

The last prompts of the user's recent conversations are kept (`after_turn`). One is warmed when its cache is
lost and the user is about to use it, or was last in it (`next_warm_up`). Warming must never cost a turn
anything. So it takes no cache that somebody may need, and a turn cancels a warm-up that it cannot use
(`can_use`).
"""

from dataclasses import dataclass, replace

from engine_runner.families.known import FAMILIES
from engine_runner.protocol.history import WARM_CLIENT
from engine_runner.protocol.request import Prompt, Request
from engine_runner.protocol.serving import Served
from engine_runner.turns.conversations import LIVE_SECONDS, Conversation, Placement
from engine_runner.turns.engine_cache import BYTES_PER_TOKEN, EngineCache, Use
from engine_runner.turns.turn import Turn

IDLE_SECONDS = 1.5
_AT_WORK_SECONDS = 120.0
"""A sub-agent, a tool loop or a benchmark comes back after each step, and so does a side request whose reply
the guard has ended with an error. A warm-up would take its cache."""
WORTH_WARMING_BYTES = 4096
MOST_KEPT_BYTES = 16 * 2**20
"""Of all kept prompts together."""
_MOST_KEPT_PROMPTS = 16
_WORTH_PROTECTING_BYTES = 32_000
"""About 8,000 tokens: reading them again takes far longer than a placeholder or the rest of a reply."""


@dataclass(frozen=True, eq=False)
class PromptToWarm:
    """The only text of a prompt that the app holds after its turn."""

    conversation: Conversation
    request: Request
    prompt: Prompt
    """What to read: the request's prompt, as far as the next turn is sure to begin with it."""
    model_id: str
    dropped: int = 0
    """How many of the request's last messages that leaves out."""
    demanded_repairs: tuple[str, ...] = ()

    @property
    def is_head(self) -> bool:
        """Whether it is only the tools and the system prompt."""
        return not self.prompt.messages

    @property
    def use(self) -> Use:
        placement = Placement(self.conversation, "warm_up", self.prompt, continues=True)
        return Use(placement, WARM_CLIENT, self.request.size, reply_limit=1)


@dataclass(frozen=True)
class Kept:
    prompts: tuple[PromptToWarm, ...] = ()
    """The most recent first."""
    wanted: Conversation | None = None
    """The one that the user has opened, or is typing in."""
    wanted_at: float = 0.0
    quiet_until: float = 0.0
    """Before this time, only what is wanted is warmed."""

    def of(self, conversation: Conversation | None) -> PromptToWarm | None:
        return next((each for each in self.prompts if each.conversation is conversation), None)

    def without(self, conversation: Conversation) -> "Kept":
        return replace(
            self, prompts=tuple(each for each in self.prompts if each.conversation is not conversation)
        )

    def with_prompt(self, newest: PromptToWarm) -> "Kept":
        """With this in its conversation's place, and without the oldest that no longer fit."""
        prompts = [newest, *self.without(newest.conversation).prompts][:_MOST_KEPT_PROMPTS]
        if newest.request.size > MOST_KEPT_BYTES:
            del prompts[0]
        while sum(each.request.size for each in prompts) > MOST_KEPT_BYTES:
            prompts.pop()
        return replace(self, prompts=tuple(prompts))


@dataclass(frozen=True)
class Plan:
    """The next warm-up and its earliest time, or why there is none."""

    prompt: PromptToWarm | None = None
    at: float = 0.0
    why_not: str = ""


# What to keep.


def after_turn(kept: Kept, turn: Turn, now: float) -> Kept:
    """What is kept once a client's turn has ended."""
    conversation, prompt, lease = turn.conversation, turn.placement.prompt, turn.lease
    is_helper = turn.placement.kind == "sub_agent" or turn.request.is_own
    is_retried = turn.placement.kind == "side" and turn.findings.error_code is not None
    kept = replace(kept, quiet_until=now + (_AT_WORK_SECONDS if is_helper or is_retried else IDLE_SECONDS))
    if not (conversation and prompt and lease and turn.is_on_own_engine):
        return kept  # as in a pause, when no engine got it
    if turn.crashed or turn.findings.garbage:
        return kept.without(conversation)  # reading it again could do the same
    if turn.outcome == "refused":
        return kept
    if turn.placement.kind != "main":
        return kept.without(conversation) if conversation.summarised else kept
    if conversation is kept.wanted or prompt.ends_with_user:
        kept = replace(kept, wanted=None)
    if turn.request.size < WORTH_WARMING_BYTES:
        return kept.without(conversation)
    length = _lasting_messages(turn, prompt, lease.served)
    newest = to_warm(conversation, turn.request, prompt, lease.served.model_id, length)
    return kept.with_prompt(replace(newest, demanded_repairs=turn.demanded_repairs))


def _lasting_messages(turn: Turn, prompt: Prompt, served: Served) -> int:
    """How many of the turn's messages the next turn will be able to go on from."""
    if turn.request.previous_response_id:
        return len(prompt.messages)
    length = len(prompt.messages)
    if turn.outcome == "cancelled" and not turn.findings.answering:  # no reply will follow them
        length = prompt.before_last_reply or length
    if FAMILIES[served.family].has_one_checkpoint and "unkept_thinking" in turn.request.needed_repairs:
        length = min(length, prompt.through_last_question or length)  # that is where its checkpoint is
    return length


def to_warm(
    conversation: Conversation, request: Request, prompt: Prompt, model_id: str, length: int
) -> PromptToWarm:
    return PromptToWarm(conversation, request, prompt.first(length), model_id, len(prompt.messages) - length)


def wanting(kept: Kept, conversation: Conversation, now: float) -> Kept:
    """What is kept once the user has opened that conversation, or typed in it."""
    prompt = kept.of(conversation)
    return replace(kept.with_prompt(prompt) if prompt else kept, wanted=conversation, wanted_at=now)


# When to warm.


def next_warm_up(kept: Kept, served: Served, cache: EngineCache, now: float) -> Plan:
    """What an idle engine should read next."""
    wanted = kept.of(kept.wanted) if now - kept.wanted_at < LIVE_SECONDS else None
    first = wanted or next(iter(kept.prompts), None)
    if first is None:
        return Plan(why_not="no prompt is kept")
    soonest = max(kept.quiet_until, now + IDLE_SECONDS)
    reason = _why_useless(first, served)
    if reason is None:
        return _without_harm(first, cache.displaced_by(first.use), soonest, is_wanted=first is wanted)
    if not FAMILIES[served.family].keeps_one_conversation and (
        other := _next_after_restart(kept, served, now)
    ):
        return Plan(other, soonest)
    return Plan(why_not=f"conversation {first.conversation.id} {reason}")


def _why_useless(prompt: PromptToWarm, served: Served) -> str | None:
    lost = prompt.conversation.cache_lost
    if prompt.model_id != served.model_id:
        return "is for another model"
    if lost is None:
        return "is still cached"
    if prompt.is_head and not FAMILIES[served.family].reuses_head:
        return "has only a head, which this engine cannot reuse"
    if lost.cause == "restart" and served.durable:
        return "is restored from disk at its next turn"
    if lost.cause == "restart" and prompt.request.previous_response_id:
        return "continues a response that went with the last engine"
    return None


def _without_harm(
    prompt: PromptToWarm, displaced: list[Conversation], soonest: float, *, is_wanted: bool
) -> Plan:
    """Only for the user's sake may a warm-up take another conversation's place, and not one at work."""
    if is_wanted:
        return Plan(
            prompt, max((each.used + _AT_WORK_SECONDS for each in displaced if each.awaits_tool), default=0)
        )
    if any(each.kind == "main" and each.size >= WORTH_WARMING_BYTES for each in displaced):
        return Plan(why_not=f"conversation {prompt.conversation.id} would take the cache of another")
    return Plan(prompt, soonest)


def _next_after_restart(kept: Kept, served: Served, now: float) -> PromptToWarm | None:
    """Another conversation in use that a restart has emptied, of as many as the KV pool surely holds."""
    room = (served.pool_tokens or served.context_tokens) * BYTES_PER_TOKEN
    for each in kept.prompts:
        room -= each.request.size
        lost = each.conversation.cache_lost
        is_in_use = now - each.conversation.used < LIVE_SECONDS
        if room >= 0 and is_in_use and lost and lost.cause == "restart" and not _why_useless(each, served):
            return each
    return None


def can_use(warming: PromptToWarm, turn: Turn, served: Served) -> bool:
    """Whether the engine will go on from what this warm-up reads, so that waiting for it pays."""
    prompt = turn.placement.prompt
    if prompt is None or not prompt.begins_with(warming.prompt):
        return False
    if not FAMILIES[served.family].has_one_checkpoint:
        return True
    # The checkpoint lies in the opening of a reply, so that same opening must come next.
    following = len(warming.prompt.messages)
    if turn.request.previous_response_id or warming.request.previous_response_id:
        return (
            turn.placement.continues
            and turn.request.previous_response_id != warming.request.previous_response_id
        )
    if following not in prompt.replies:
        return False
    if "unkept_thinking" in warming.request.needed_repairs:
        return "unkept_thinking" in turn.request.needed_repairs or not warming.prompt.replies
    return (following in prompt.thoughts) != prompt.thinking_is_off


# August builds empty a slot when its request is dropped, and give each new request their lowest idle slot.


def should_finish_abandoned_reply(turn: Turn, served: Served) -> bool:
    """Whether to let a reply go on for a moment after its client has left, so that its cache is kept."""
    is_long = turn.placement.kind == "main" and turn.request.size >= _WORTH_PROTECTING_BYTES
    return FAMILIES[served.family].forgets_at_cancel and turn.findings.answering and is_long


def needs_protected_slot(turn: Turn, served: Served, cache: EngineCache) -> bool:
    """Whether the turn reads a long conversation anew, which should avoid the slot that others take."""
    conversation, placement = turn.conversation, turn.placement
    if conversation is None or conversation.size < _WORTH_PROTECTING_BYTES:
        return False
    is_cold = placement.cold is not None and placement.cold.is_certain
    is_read_anew = placement.kind == "warm_up" or (placement.kind == "main" and is_cold)
    has_spare_slot = FAMILIES[served.family].forgets_at_cancel and served.concurrency > 1
    other = cache.in_second_slot()
    return is_read_anew and has_spare_slot and (other is None or other.kind != "main")
