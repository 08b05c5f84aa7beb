"""What to keep for warming, and when to warm it. These are pure rules: the caller gives the time.

An engine keeps a conversation only in its cache, and a title request, a cancel or a restart can empty that.
The next turn would then read the whole prompt again while the user waits. To warm a conversation is to have
the engine read its last prompt again earlier, while the user reads or types.

The last prompt of the user's own conversation is kept (`prompt_to_keep`). It is warmed when its cache is
lost, the engine is idle and serves the same model, and no other conversation competes (`why_not_warm`),
after a short quiet (`quiet_until`). A client's request cancels a warm-up that it cannot use (`can_use`).
"""

from collections.abc import Sequence
from dataclasses import dataclass

from engine_runner.families.known import FAMILIES
from engine_runner.protocol.request import Prompt, Request
from engine_runner.protocol.serving import Served
from engine_runner.turns.conversations import Conversation, shared_start
from engine_runner.turns.turn import Turn

IDLE_SECONDS = 1.5
_AFTER_HELPER_SECONDS = 120.0
"""A sub-agent or a benchmark comes back after each step, and a warm-up would take its cache."""
_WORTH_WARMING_BYTES = 4096
_MOST_KEPT_BYTES = 16 * 2**20
_WORTH_PROTECTING_BYTES = 32_000
"""About 8,000 tokens: reading them again takes far longer than a placeholder or the rest of a reply."""
_BYTES_PER_TOKEN = 3.5
_USUAL_REPLY_TOKENS = 8192


@dataclass(frozen=True)
class PromptToWarm:
    """The only text of a prompt that the app holds after its turn."""

    conversation: Conversation
    request: Request
    prompt: Prompt
    model_id: str
    """Of the model that read it."""
    without_last_turn: bool = False
    """It was cancelled before any answer, so the client will not send it in the same way again."""
    demanded_repairs: tuple[str, ...] = ()
    saved_in: str | None = None
    """The tag of the store that holds it exactly."""


@dataclass(frozen=True, kw_only=True)
class ReadyEngine:
    launch: int
    served: Served
    store_tag: str | None = None
    """Of the store whose conversations it restored as it started."""


def prompt_to_keep(kept: PromptToWarm | None, turn: Turn) -> PromptToWarm | None:
    """The prompt to keep once a client's turn has ended: its own, the one kept before, or none."""
    conversation, prompt, lease = turn.conversation, turn.placement.prompt, turn.lease
    if not (conversation and prompt and lease and turn.is_on_own_engine):
        return kept  # as in a pause, when no engine got it
    is_same = kept is not None and kept.conversation is conversation
    if turn.crashed or turn.findings.garbage:
        return None if is_same else kept  # reading it again could do the same
    if turn.outcome == "refused":
        return kept
    if turn.placement.kind != "main" or turn.request.size < _WORTH_WARMING_BYTES:
        return None if kept and kept.conversation.summarised else kept
    if turn.request.size > _MOST_KEPT_BYTES:
        return None
    is_unanswered = turn.outcome == "cancelled" and not turn.findings.answering
    return PromptToWarm(
        conversation, turn.request, prompt, lease.served.model_id, is_unanswered, turn.demanded_repairs
    )


def quiet_until(turn: Turn, now: float) -> float:
    """The earliest time for a warm-up, after a client's turn that has ended now."""
    is_helper = turn.placement.kind == "sub_agent" or turn.request.is_own
    return now + (_AFTER_HELPER_SECONDS if is_helper else IDLE_SECONDS)


def why_not_warm(kept: PromptToWarm, engine: ReadyEngine, live: Sequence[Conversation]) -> str | None:
    """Why an idle engine should not read the kept prompt; None if it should."""
    conversation = kept.conversation
    if kept.model_id != engine.served.model_id:
        return "is for another model"
    if conversation.launch == engine.launch:
        if not conversation.cache_lost:
            return "is still cached"
    elif engine.served.durable or (kept.saved_in and kept.saved_in == engine.store_tag):
        return "was restored from disk"
    elif kept.request.previous_response_id:
        return "continues a response that went with the last engine"
    if any(_competes(other, conversation) for other in live):
        return "would take the cache of another conversation that is in use"
    return None


def can_use(kept: PromptToWarm, turn: Turn) -> bool:
    """Whether the turn's prompt begins with what a warm-up of `kept` reads, so that waiting for it pays."""
    prompt, cold = turn.placement.prompt, turn.placement.cold
    if prompt is None or turn.conversation is not kept.conversation:
        return False
    if cold and cold.cause != "history_changed":
        return False
    needed = kept.prompt.before_last_reply if kept.without_last_turn else len(kept.prompt.messages)
    return shared_start(kept.prompt, prompt) >= max(1, needed)


# August builds empty a slot when its request is dropped, and give each new request their lowest idle slot.


def should_finish_abandoned_reply(turn: Turn, served: Served) -> bool:
    """Whether to let a reply go on for a moment after its client has left, so that its cache is kept."""
    is_long = turn.placement.kind == "main" and turn.request.size >= _WORTH_PROTECTING_BYTES
    return FAMILIES[served.family].forgets_at_cancel and turn.findings.answering and is_long


def needs_protected_slot(turn: Turn, served: Served, live: Sequence[Conversation]) -> bool:
    """Whether the turn reads a long conversation anew that should stay off the first slot."""
    conversation, placement = turn.conversation, turn.placement
    if conversation is None or conversation.size < _WORTH_PROTECTING_BYTES:
        return False
    is_read_anew = placement.kind == "warm_up" or (placement.kind == "main" and placement.cold is not None)
    has_spare_slot = FAMILIES[served.family].forgets_at_cancel and served.concurrency > 1
    is_taken = any(other.in_protected_slot for other in live if other is not conversation)
    return is_read_anew and has_spare_slot and not is_taken


def is_crowded(turn: Turn, served: Served, live: Sequence[Conversation], open_turns: int) -> bool:
    """Whether this request leaves no room for a conversation in a protected slot.

    It needs a slot, and room in the KV pool, where the engine reserves a request's whole reply limit.
    """
    protected_bytes = sum(each.size for each in live if each.in_protected_slot)
    prompt_tokens = (protected_bytes + turn.request.size) / _BYTES_PER_TOKEN
    reply_tokens = turn.request.reply_limit or _USUAL_REPLY_TOKENS
    return open_turns > 1 or prompt_tokens + reply_tokens > (served.pool_tokens or served.context_tokens)


def _competes(other: Conversation, conversation: Conversation) -> bool:
    is_in_use = other.used > conversation.began and other.size >= _WORTH_WARMING_BYTES
    return other is not conversation and other.kind == "main" and is_in_use
