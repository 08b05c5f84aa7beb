"""Which waiting turn goes to the engine next. These are pure rules: the caller gives the time.

An engine's own queue is a poor place to wait. It tells nobody who waits for whom, it expires and overflows,
and it takes requests in their order, so one project's ten sub-agents all go before another's only question.
On an engine that keeps one conversation in each slot, that order also has two tool loops evict each other
at every step. So turns wait at the gateway, and `decide` lets them go:

1. Projects take turns. Within a project, the oldest turn is first.
2. A turn needs a free slot, and room in the KV pool beside those that run.
3. It does not evict a conversation whose next step is about to come.
4. It does not evict one of the user's conversations if a helper's slot will soon be free.
5. When it has been passed over for a share of time, 3 and 4 no longer hold it, and nobody overtakes it.
6. A title, which the agent can do without, evicts a conversation only once the user has left that alone.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from engine_runner.protocol.history import RequestKind
from engine_runner.protocol.serving import Served
from engine_runner.turns.conversations import LIVE_SECONDS, Conversation
from engine_runner.turns.engine_cache import BYTES_PER_TOKEN, Use

TOOL_SECONDS = 3.0
"""Most tools are done within this, and their conversation is back with its next step."""
SHARE_SECONDS = 60.0
"""Several times what it takes to read a long conversation again, which each change of hands costs."""
LONGEST_HOLD_SECONDS = 240.0
"""No turn is held longer for a cache's sake. Some clients give up after five minutes of silence."""
_LEFT_ALONE_SECONDS = 120.0
_WORTH_KEEPING_BYTES = 16_000
"""A shorter conversation is read again in less time than waiting for it would take."""


@dataclass(frozen=True)
class Length:
    """How long a conversation was after its last turn."""

    request_bytes: int = 0
    tokens: int = 0


@dataclass(frozen=True, eq=False)
class Claim:
    """A turn that has one of the engine's slots, or wants one."""

    number: int
    use: Use
    since: float
    earlier: Length = Length()
    """The engine's own count is better than a guess from bytes, above all with pictures in the prompt."""
    is_dispensable: bool = False

    @property
    def kind(self) -> RequestKind | None:
        return self.use.placement.kind

    @property
    def client(self) -> str:
        return self.use.client

    @property
    def project(self) -> str | None:
        conversation = self.use.placement.conversation
        return conversation.project if conversation else None

    @property
    def party(self) -> str:
        """Who takes turns with the others: a project, or else a program that names none."""
        return self.project or self.client


@dataclass(frozen=True)
class Step:
    """A turn that has ended in a tool call."""

    claim: Claim
    ended: float


@dataclass(frozen=True)
class Wait:
    reason: Literal["slot", "context", "cache"]
    """Every slot is busy; the KV pool has no room for it; or it would evict a conversation in use."""
    behind: Claim | None


@dataclass(frozen=True, kw_only=True)
class Situation:
    now: float
    served: Served
    running: Sequence[Claim]
    waiting: Sequence[Claim]
    steps: Mapping[Conversation, Step]
    """The last step of each conversation whose tool is running."""
    last_starts: Mapping[str, int]
    """For each party, the place of its last start among all starts."""
    share_began: float
    """When a turn last went first by rule 5."""
    evicted_by: Callable[[Use], list[Conversation]]
    """The conversations that the engine would have to read again after this request."""


@dataclass(frozen=True)
class Decision:
    goes: Claim | None
    waits: Mapping[Claim, Wait]
    """Empty if one goes, since that changes what the others wait for."""
    begins_share: bool = False


def decide(at: Situation) -> Decision:
    """The turn that goes now, or else what each one waits for."""
    waits: dict[Claim, Wait] = {}
    not_to_overtake: Claim | None = None
    for claim in sorted(at.waiting, key=lambda each: (at.last_starts.get(each.party, 0), each.number)):
        is_due = _is_due(claim, at)
        wait = _wait_for_room(claim, at) or (None if is_due else _wait_for_cache(claim, at))
        if wait is None and not_to_overtake:
            wait = Wait("context", not_to_overtake)
        if wait is None:
            return Decision(claim, {}, begins_share=is_due)
        waits[claim] = wait
        if is_due:
            not_to_overtake = not_to_overtake or claim
    return Decision(None, waits)


def _is_due(claim: Claim, at: Situation) -> bool:
    share_ends = math.inf if claim.is_dispensable else max(claim.since, at.share_began) + SHARE_SECONDS
    return at.now >= min(share_ends, claim.since + LONGEST_HOLD_SECONDS)


def _wait_for_room(claim: Claim, at: Situation) -> Wait | None:
    if not at.running:
        return None
    behind = next((each for each in at.running if each.party != claim.party), at.running[0])
    if len(at.running) >= at.served.concurrency:
        return Wait("slot", behind)
    tokens = sum(_tokens_reserved(each, at.served) for each in (claim, *at.running))
    return Wait("context", behind) if tokens > (at.served.pool_tokens or math.inf) else None


def _tokens_reserved(claim: Claim, served: Served) -> float:
    """Its prompt and its whole reply limit. With no limit, an engine gives it one slot's part of the pool."""
    earlier = claim.earlier if claim.use.placement.continues else Length()
    prompt = earlier.tokens + max(0, claim.use.size - earlier.request_bytes) / BYTES_PER_TOKEN
    if claim.use.reply_limit:
        return min(prompt + claim.use.reply_limit, served.context_tokens)
    return min(max(prompt, (served.pool_tokens or 0) // served.concurrency), served.context_tokens)


def _wait_for_cache(claim: Claim, at: Situation) -> Wait | None:
    for conversation in at.evicted_by(claim.use):
        if conversation.size < _WORTH_KEEPING_BYTES:
            continue
        behind = _next_step_of(conversation, claim, at) or _helper_to_follow(conversation, claim, at)
        is_in_use = conversation.kind == "main" and at.now - conversation.used < _LEFT_ALONE_SECONDS
        if behind or (claim.is_dispensable and is_in_use):
            return Wait("cache", behind)
    return None


def _next_step_of(conversation: Conversation, claim: Claim, at: Situation) -> Claim | None:
    """Rule 3. Gives that conversation's waiting turn, or else the step that it is about to go on from."""
    own = claim.use.resident
    if own is None or own.cache_lost:  # of two that are both cached, neither could wait for the other
        for other in at.waiting:
            if other.use.resident is conversation and other.use.placement.continues:
                return other
    step = at.steps.get(conversation)
    if step is None or at.now >= step.ended + TOOL_SECONDS or _may_be_the_tool(claim, step):
        return None
    return step.claim


def _may_be_the_tool(claim: Claim, step: Step) -> bool:
    """Whether the step's conversation may be waiting for this very turn: a sub-agent, or a safety check."""
    is_same_agent = claim.client == step.claim.client and claim.project in (None, step.claim.project)
    return claim.kind != "main" and is_same_agent and claim.since >= step.ended


def _helper_to_follow(conversation: Conversation, claim: Claim, at: Situation) -> Claim | None:
    """Rule 4. A side request is soon over. Sub-agents are not, so only a side request waits for one."""
    if conversation.kind != "main" or at.now - conversation.used >= LIVE_SECONDS:
        return None
    helpers = ("side", "sub_agent") if claim.kind == "side" else ("side",)
    return next((each for each in at.running if each.kind in helpers), None)
