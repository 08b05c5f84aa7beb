"""Which conversation each request belongs to, and why its turn would be cold. The caller gives the time.

A request carries its whole history, so it continues the conversation whose last prompt it begins with.
Prompts are compared by checksums of their parts, and no text is kept here.
"""

import secrets
from dataclasses import dataclass, field, replace

from engine_runner.families.base import Family
from engine_runner.families.known import FAMILIES
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.findings import Findings
from engine_runner.protocol.history import OWN_CLIENT, ColdCause, RequestKind
from engine_runner.protocol.request import Prompt, Request
from engine_runner.protocol.turn_report import Outcome

_CONVERSATIONS_KEPT = 64
_RESPONSES_KEPT = 256
LIVE_SECONDS = 600.0
"""For this long after its last turn, a conversation is likely to have another."""
_KINDS_IN_WORDS: dict[RequestKind | None, str] = {
    "main": "another conversation",
    "side": "a side request",
    "sub_agent": "a sub-agent",
}


@dataclass(frozen=True)
class Cold:
    """Why the engine would have to read a prompt again."""

    cause: ColdCause
    detail: str | None = None

    def __str__(self) -> str:
        return f"cold ({self.cause}: {self.detail})" if self.detail else f"cold ({self.cause})"


@dataclass(eq=False)
class Conversation:
    client: str
    kind: RequestKind
    prompt: Prompt
    """Of its last turn."""
    began: float
    used: float
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    size: int = 0
    """Of its last request, in bytes."""
    launch: int | None = None
    """The launch of the engine that last read it."""
    cache_lost: Cold | None = None
    """What has emptied its cache since then."""
    awaits_tool: bool = False
    summarised: bool = False
    """Its last request asked for a summary, so its next will have another history."""
    in_protected_slot: bool = False
    """It is in a slot that new requests take last."""
    loops: int = 0
    """How many of its turns in a row the guard has ended with an error."""


@dataclass(frozen=True)
class Placement:
    """Where a request stands. It is empty for a body that is no prompt."""

    conversation: Conversation | None = None
    kind: RequestKind | None = None
    prompt: Prompt | None = None
    """The whole prompt, with the messages of any stored response that the request continues."""
    cold: Cold | None = None

    def __str__(self) -> str:
        return (
            f"{self.kind}, in conversation {self.conversation.id}" if self.conversation else "no conversation"
        )


class Conversations:
    def __init__(self) -> None:
        self._known: dict[str, Conversation] = {}
        """The most recently used is last."""
        self._responses: dict[str, tuple[Conversation, tuple[int, ...]]] = {}
        """For each stored response, its conversation and the messages that it answered."""

    def live(self, now: float) -> list[Conversation]:
        return [each for each in self._known.values() if now - each.used < LIVE_SECONDS]

    def place(self, request: Request, now: float) -> Placement:
        """Find or begin the request's conversation, and see whether a change of its prompt makes it cold."""
        prompt = request.prompt
        if prompt is None:
            return Placement()
        conversation = None
        if request.previous_response_id:
            conversation, earlier = self._responses.get(request.previous_response_id, (None, ()))
            prompt = replace(prompt, messages=(*earlier, *prompt.messages), has_replies=True)
        conversation = conversation or self._continued_by(prompt, request.client)
        if conversation:
            cause = _first_change(conversation.prompt, prompt)
            if conversation.kind != "main" and self._is_the_users(conversation, prompt, now):
                conversation.kind = "main"
        else:
            cause = "unknown" if prompt.has_replies else "new"
            conversation = Conversation(
                request.client, self._kind_of_new(request, prompt, now), prompt, now, now
            )
        self._remember(conversation, prompt, request.size, now)
        kind = "side" if prompt.aside else conversation.kind
        return Placement(conversation, kind, prompt, Cold(cause) if cause else None)

    def delivered(
        self, placement: Placement, request: Request, lease: Lease, *, crowded: bool
    ) -> Cold | None:
        """Note whose cache the request takes as an engine gets it, and give why it will be cold there.

        `crowded` if it cannot have a slot and its memory beside a conversation in a protected slot.
        """
        conversation, family = placement.conversation, FAMILIES[lease.served.family]
        cold = _cold_in_launch(placement, lease.launch)
        evicted_by = Cold(
            "evicted", f"{_KINDS_IN_WORDS.get(placement.kind, 'a request')} from {request.client}"
        )
        for other in self._known.values():
            # A build that keeps several conversations loses one only to another of like size.
            is_large_enough = family.keeps_one_conversation or request.size >= other.size / 2
            if other is not conversation and is_large_enough and (crowded or not other.in_protected_slot):
                other.cache_lost = other.cache_lost or evicted_by
                other.in_protected_slot = False
        if conversation:
            is_aside = placement.prompt and placement.prompt.aside
            conversation.launch = lease.launch
            conversation.cache_lost = evicted_by if is_aside and family.keeps_one_conversation else None
        return cold

    def ended(
        self, placement: Placement, outcome: Outcome, findings: Findings, family: Family | None, now: float
    ) -> None:
        """Note how a turn ended. `family` is None if no engine got it."""
        conversation, prompt = placement.conversation, placement.prompt
        if conversation is None or prompt is None:
            return
        ended_loop = "end_loop" in findings.repairs
        if family and family.forgets_at_cancel and (outcome in ("cancelled", "broken") or ended_loop):
            conversation.cache_lost = Cold("cancelled")
            conversation.in_protected_slot = False
        if not prompt.aside:
            conversation.used = now
            conversation.awaits_tool = findings.calls_tool
            conversation.loops = conversation.loops + 1 if findings.error_code else 0
        if findings.response_id and outcome == "done":
            self._responses[findings.response_id] = conversation, prompt.messages
            if len(self._responses) > _RESPONSES_KEPT:
                del self._responses[next(iter(self._responses))]

    def _remember(self, conversation: Conversation, prompt: Prompt, size: int, now: float) -> None:
        """Make it the most recently used. Past the limit, the oldest is forgotten, side requests first."""
        conversation.summarised = prompt.aside == "summary"
        if not prompt.aside:
            conversation.prompt = prompt
            conversation.used = now
            conversation.size = size
            conversation.awaits_tool = False
        self._known.pop(conversation.id, None)
        if len(self._known) >= _CONVERSATIONS_KEPT:
            sides = (key for key, each in self._known.items() if each.kind == "side")
            del self._known[next(sides, next(iter(self._known)))]
        self._known[conversation.id] = conversation

    def _continued_by(self, prompt: Prompt, client: str) -> Conversation | None:
        candidates = [each for each in reversed(self._known.values()) if each.client == client]
        best = max(candidates, key=lambda each: shared_start(each.prompt, prompt), default=None)
        if best and _continues(best.prompt, prompt):
            return best
        if prompt.has_replies:  # its opening may have been replaced, as by a summary
            messages = set(prompt.messages)
            for each in candidates:
                if len(messages.intersection(each.prompt.messages)) >= max(2, len(messages) / 2 - 1):
                    return each
        return next(
            (each for each in candidates if each.summarised and each.prompt.system == prompt.system), None
        )

    def _kind_of_new(self, request: Request, prompt: Prompt, now: float) -> RequestKind:
        if request.is_own or prompt.aside:
            return "side"
        mains = [each for each in self.live(now) if each.kind == "main" and each.client == request.client]
        if not prompt.has_tools:
            return "side" if any(each.prompt.has_tools for each in mains) else "main"
        waiting = (each for each in mains if each.awaits_tool and each.prompt.system != prompt.system)
        return "sub_agent" if any(waiting) else "main"

    def _is_the_users(self, conversation: Conversation, prompt: Prompt, now: float) -> bool:
        """Whether somebody has typed into what was taken for a helper, while no other waits for a helper."""
        waiting = (each for each in self.live(now) if each.kind == "main" and each.awaits_tool)
        is_the_apps = conversation.client.startswith(OWN_CLIENT)
        return prompt.has_replies and prompt.ends_with_user and not (is_the_apps or any(waiting))


def shared_start(earlier: Prompt, later: Prompt) -> int:
    """How many messages the two prompts begin with alike."""
    pairs = enumerate(zip(earlier.messages, later.messages, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(earlier.messages), len(later.messages)))


def _continues(earlier: Prompt, later: Prompt) -> bool:
    shared = shared_start(earlier, later)
    # With no reply in it, an equal start may be a new conversation that opens with the same words.
    is_repeated = shared == len(earlier.messages) and earlier.system == later.system
    return shared > 0 and (later.has_replies or is_repeated)


def _first_change(earlier: Prompt, later: Prompt) -> ColdCause | None:
    """The first part that differs, in the order in which the parts stand in the engine's prompt."""
    if earlier.effort != later.effort:
        return "effort_changed"
    if earlier.tools != later.tools:
        return "tools_changed"
    if earlier.system != later.system:
        return "system_changed"
    return "history_changed" if shared_start(earlier, later) < len(earlier.messages) else None


def _cold_in_launch(placement: Placement, launch: int) -> Cold | None:
    """Why the turn is cold: a lost cache explains more than a change late in the prompt does."""
    conversation, changed = placement.conversation, placement.cold
    if conversation is None or conversation.launch is None:
        return changed
    if changed and changed.cause not in ("history_changed", "unknown"):
        return changed
    lost = Cold("restart") if conversation.launch != launch else conversation.cache_lost
    if lost is None or (lost.cause == "evicted" and changed and changed.cause == "history_changed"):
        return changed
    return lost
