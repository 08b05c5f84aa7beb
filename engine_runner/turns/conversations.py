"""Which conversation each request belongs to, and why its turn would be cold. The caller gives the time.

An agent that sends its own id for the conversation is believed. For other clients there is only a guess: a
request carries its whole history, so it continues the conversation whose last prompt it begins with. Prompts
are compared by checksums of their parts, and no text is kept here.
"""

import hashlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from engine_runner.protocol.findings import Findings
from engine_runner.protocol.history import OWN_CLIENT, ColdCause, RequestKind
from engine_runner.protocol.request import Prompt, Request
from engine_runner.protocol.turn_report import Outcome

_CONVERSATIONS_KEPT = 64
_RESPONSES_KEPT = 256
LIVE_SECONDS = 600.0
"""For this long after its last turn, a conversation is likely to have another."""


@dataclass(frozen=True)
class Cold:
    """Why the engine would have to read a prompt again."""

    cause: ColdCause
    detail: str | None = None
    is_certain: bool = True
    """If not, it is shown only once the engine's figures have said that the turn was cold."""

    def __str__(self) -> str:
        cause = f"{self.cause}: {self.detail}" if self.detail else self.cause
        return f"cold ({cause})" if self.is_certain else f"warm, or else cold ({cause})"


@dataclass(eq=False)
class Conversation:
    client: str
    kind: RequestKind
    prompt: Prompt
    """Of its last turn."""
    used: float
    cache_lost: Cold | None
    """Why the engine does not hold it; None while it does. `EngineCache` keeps this up to date."""
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    project: str | None = None
    size: int = 0
    """Of its last request, in bytes."""
    awaits_tool: bool = False
    is_chained: bool = False
    """Its last request went on from a stored response, so `prompt` lacks the replies that the engine kept."""
    summarised: bool = False
    """Its last request asked for a summary, so its next will have another history."""
    loops: int = 0
    """How many of its turns in a row the guard has ended with an error."""


class Placement(Struct, frozen=True):
    """Where a request stands. It is empty for a body that is no prompt."""

    conversation: Conversation | None = None
    kind: RequestKind | None = None
    prompt: Prompt | None = None
    """The whole prompt, with the messages of any stored response that the request continues."""
    continues: bool = False
    """It begins with the whole of its conversation's last prompt."""
    cold: Cold | None = None

    def __str__(self) -> str:
        return (
            f"{self.kind}, in conversation {self.conversation.id}" if self.conversation else "no conversation"
        )


class Conversations:
    def __init__(self) -> None:
        self._known: dict[str, Conversation] = {}
        """The most recently used is last."""
        self._responses: dict[str, tuple[Conversation, Prompt]] = {}
        """For each stored response, its conversation and the prompt that it answered."""

    def __iter__(self) -> Iterator[Conversation]:
        return iter(tuple(self._known.values()))

    def of_session(self, session: str) -> Conversation | None:
        return self._known.get(_id_for(session))

    def place(self, request: Request, now: float) -> Placement:
        """Find or begin the request's conversation, and see whether a change of its prompt makes it cold."""
        if request.prompt is None:
            return Placement()
        conversation, prompt = self._find(request, request.prompt)
        is_side = bool(prompt.aside) or prompt.identity.kind == "side"
        if conversation is None:
            conversation = self._begin(request, prompt, now)
            # A title may come before its conversation's first turn, and must not stand in for that.
            if not (is_side and prompt.identity.session):
                self._remember(conversation, prompt, request, now)
            return Placement(conversation, "side" if is_side else conversation.kind, prompt)
        change = _first_change(conversation, prompt)
        doubt = _changed_reply(conversation, request, prompt)
        if is_side:
            conversation.summarised = prompt.aside == "summary"
            change = change if shared_start(conversation.prompt, prompt) else "new"
        else:
            if conversation.kind != "main" and self._is_the_users(conversation, prompt, now):
                conversation.kind = "main"
            self._remember(conversation, prompt, request, now)
        kind = "side" if is_side else conversation.kind
        return Placement(conversation, kind, prompt, change is None, Cold(change) if change else doubt)

    def opened(self, request: Request, prompt: Prompt, now: float) -> Conversation:
        """Note that an agent has opened a conversation, whose next turn will begin with `prompt`."""
        conversation, _ = self._find(request, prompt)
        if conversation is None:
            conversation = self._begin(request, prompt, now)
        elif conversation.prompt.begins_with(prompt) or _spells_out_chain(conversation, prompt):
            return conversation
        else:
            conversation.cache_lost = Cold(_first_change(conversation, prompt) or "resumed")
        self._remember(conversation, prompt, request, now)
        return conversation

    def ended(self, placement: Placement, outcome: Outcome, findings: Findings, now: float) -> None:
        conversation, prompt = placement.conversation, placement.prompt
        if conversation is None or prompt is None:
            return
        if conversation.project is None and (known := self._known.get(conversation.id)):
            conversation.project = known.project  # a title came before the turn that named the folder
        if placement.kind == conversation.kind:
            conversation.used = now
            conversation.awaits_tool = findings.calls_tool
            conversation.loops = conversation.loops + 1 if findings.error_code else 0
        if findings.response_id and outcome == "done":
            self._responses[findings.response_id] = conversation, prompt
            if len(self._responses) > _RESPONSES_KEPT:
                del self._responses[next(iter(self._responses))]

    def _find(self, request: Request, prompt: Prompt) -> tuple[Conversation | None, Prompt]:
        """The request's conversation, if it is known, and its whole prompt."""
        conversation = None
        if request.previous_response_id:
            conversation, earlier = self._responses.get(request.previous_response_id, (None, None))
            prompt = prompt.after(earlier.messages if earlier else ())
        if session := prompt.identity.session:
            return self.of_session(session), prompt
        return conversation or self._continued_by(prompt, request.client), prompt

    def _begin(self, request: Request, prompt: Prompt, now: float) -> Conversation:
        identity = prompt.identity
        kind = identity.kind or self._guess_kind(request, prompt, now)
        cause = Cold("resumed" if prompt.has_replies else "new")
        conversation = Conversation(request.client, kind, prompt, now, cause, project=identity.project)
        if identity.session:
            conversation.id = _id_for(identity.session)
        return conversation

    def _remember(self, conversation: Conversation, prompt: Prompt, request: Request, now: float) -> None:
        """Make it the most recently used. Past the limit, the oldest is forgotten, side requests first."""
        conversation.prompt = prompt
        conversation.project = prompt.identity.project or conversation.project
        conversation.used = now
        conversation.size = request.size
        conversation.is_chained = request.previous_response_id is not None
        conversation.awaits_tool = False
        conversation.summarised = False
        self._known.pop(conversation.id, None)
        if len(self._known) >= _CONVERSATIONS_KEPT:
            sides = (key for key, each in self._known.items() if each.kind == "side")
            del self._known[next(sides, next(iter(self._known)))]
        self._known[conversation.id] = conversation

    # Guesses, for clients that do not say.

    def _continued_by(self, prompt: Prompt, client: str) -> Conversation | None:
        stated_kind = None if prompt.aside else prompt.identity.kind
        candidates = [
            each
            for each in reversed(self._known.values())
            if each.client == client and not each.prompt.identity.session and stated_kind in (None, each.kind)
        ]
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

    def _guess_kind(self, request: Request, prompt: Prompt, now: float) -> RequestKind:
        if request.is_own or prompt.aside:
            return "side"
        mains = [each for each in self._live_mains(now) if each.client == request.client]
        if not prompt.has_tools:
            return "side" if any(each.prompt.has_tools for each in mains) else "main"
        waiting = (each for each in mains if each.awaits_tool and each.prompt.system != prompt.system)
        return "sub_agent" if any(waiting) else "main"

    def _is_the_users(self, conversation: Conversation, prompt: Prompt, now: float) -> bool:
        """Whether somebody has typed into what was taken for a helper, while no other waits for a helper."""
        if prompt.identity.kind:
            return prompt.identity.kind == "main"
        waiting = (each for each in self._live_mains(now) if each.awaits_tool)
        is_the_apps = conversation.client.startswith(OWN_CLIENT)
        return prompt.has_replies and prompt.ends_with_user and not (is_the_apps or any(waiting))

    def _live_mains(self, now: float) -> list[Conversation]:
        return [each for each in self if each.kind == "main" and now - each.used < LIVE_SECONDS]


def shared_start(earlier: Prompt, later: Prompt) -> int:
    """How many messages the two prompts begin with alike."""
    pairs = enumerate(zip(earlier.messages, later.messages, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(earlier.messages), len(later.messages)))


def why_cold(placement: Placement) -> Cold | None:
    """Why the turn would be cold now: a lost cache explains more than a change late in the prompt does."""
    changed = placement.cold
    lost = placement.conversation.cache_lost if placement.conversation else None
    if changed and not changed.is_certain:
        return lost or changed
    if changed and (changed.cause != "history_changed" or lost is None or lost.cause == "evicted"):
        return changed
    return lost


def _id_for(session: str) -> str:
    """The same after a restart of the app, so that the history and the saved files go on under one name."""
    return hashlib.sha256(session.encode()).hexdigest()[:12]


def _continues(earlier: Prompt, later: Prompt) -> bool:
    shared = shared_start(earlier, later)
    # With no reply in it, an equal start may be a new conversation that opens with the same words.
    is_repeated = shared == len(earlier.messages) and earlier.system == later.system
    return shared > 0 and (later.has_replies or is_repeated)


def _spells_out_chain(conversation: Conversation, later: Prompt) -> bool:
    """Whether a whole prompt has all that a chain of stored responses had, with only replies in between."""
    earlier = conversation.prompt
    if not conversation.is_chained or earlier.head != later.head:
        return False
    found = 0
    for at, message in enumerate(later.messages):
        if found < len(earlier.messages) and message == earlier.messages[found]:
            found += 1
        elif at not in later.replies:
            break
    return found == len(earlier.messages)


def _changed_reply(conversation: Conversation, request: Request, later: Prompt) -> Cold | None:
    """Whether the last reply came back otherwise than it was written. Only some engines go cold from that."""
    following = len(conversation.prompt.messages)
    if request.previous_response_id or not 0 < following < len(later.messages):
        return None
    if conversation.is_chained:  # only the engine has the replies to compare with
        return Cold("rebuilt", is_certain=False)
    if following not in later.replies:
        return Cold("history_changed", is_certain=False)
    needs_thinking = not later.thinking_is_off and "unkept_thinking" not in request.needed_repairs
    return Cold("rebuilt", is_certain=False) if needs_thinking and following not in later.thoughts else None


def _first_change(conversation: Conversation, later: Prompt) -> ColdCause | None:
    """The first part that differs, in the order in which the parts stand in the engine's prompt."""
    earlier = conversation.prompt
    if earlier.effort != later.effort:
        return "effort_changed"
    if earlier.tools != later.tools:
        return "tools_changed"
    if earlier.system != later.system:
        return "system_changed"
    shared = shared_start(earlier, later)
    if shared == len(earlier.messages) or _spells_out_chain(conversation, later):
        return None
    has_grown = later.has_replies and len(later.messages) >= len(earlier.messages)
    return "rebuilt" if shared == 0 and has_grown and not conversation.summarised else "history_changed"
