"""Which conversation each request belongs to, and why its turn would be cold. The caller gives the time."""

import secrets
from dataclasses import dataclass, field, replace

from engine_runner.families.base import Family
from engine_runner.protocol.backend import Outcome
from engine_runner.protocol.history import OWN_CLIENT, ColdCause, RequestKind
from engine_runner.protocol.request import Prompt, Request

_CONVERSATIONS_KEPT = 64
_RESPONSES_KEPT = 256
LIVE_SECONDS = 600.0
"""For this long after its last turn, a conversation is likely to have another."""
_TAKERS: dict[RequestKind | None, str] = {
    "main": "another conversation",
    "side": "a side request",
    "sub_agent": "a sub-agent",
}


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
    launch: int | None = None
    """In which the engine last read it."""
    disturbed: tuple[ColdCause, str | None] | None = None
    """What has happened to its cache since, and who did it."""
    awaits_tool: bool = False
    summarised: bool = False
    sheltered: bool = False
    """It is on a lane that new requests take last."""
    loops: int = 0
    """How many of its turns in a row were ended for a loop."""


class Conversations:
    def __init__(self) -> None:
        self._known: dict[str, Conversation] = {}
        """The most recently used is last."""
        self._responses: dict[str, tuple[Conversation, tuple[int, ...]]] = {}

    def of(self, request: Request) -> Conversation | None:
        return self._known.get(request.notes.conversation or "")

    def live(self, now: float) -> list[Conversation]:
        return [each for each in self._known.values() if now - each.used < LIVE_SECONDS]

    def place(self, request: Request, now: float) -> None:
        """Note its conversation, its kind, and any change to the prompt that empties the cache."""
        if (prompt := request.prompt) is None:
            return
        notes, found = request.notes, None
        if request.previous_response_id:
            found, earlier = self._responses.get(request.previous_response_id, (None, ()))
            prompt = request.prompt = replace(prompt, messages=(*earlier, *prompt.messages), has_replies=True)
        if found := found or self._continued_by(prompt, notes.client):
            notes.cold_cause = _change(found.prompt, prompt)
            if found.kind != "main" and self._is_the_users(found, prompt, now):
                found.kind = "main"
        else:
            notes.cold_cause = "unknown" if prompt.has_replies else "new"
            found = Conversation(notes.client, self._kind_of_new(request, prompt, now), prompt, now, now)
        notes.conversation, notes.kind = found.id, "side" if prompt.aside else found.kind
        found.summarised = prompt.aside == "summary"
        if not prompt.aside:
            found.prompt, found.used, found.size, found.awaits_tool = prompt, now, notes.size, False
        self._known.pop(found.id, None)
        self._known[found.id] = found
        if len(self._known) > _CONVERSATIONS_KEPT:
            sides = (key for key, each in self._known.items() if each.kind == "side" and each is not found)
            del self._known[next(sides, next(iter(self._known)))]

    def delivered(self, request: Request, launch: int, family: Family, *, crowded: bool) -> None:
        """An engine gets it now. `crowded` if it cannot have a lane and its memory beside a sheltered one."""
        notes, own = request.notes, self.of(request)
        if own and own.launch is not None and notes.cold_cause in (None, "history_changed", "unknown"):
            cause, detail = ("restart", None) if own.launch != launch else own.disturbed or (None, None)
            if cause and not (cause == "evicted" and notes.cold_cause == "history_changed"):
                notes.cold_cause, notes.cold_detail = cause, detail
        taker = f"{_TAKERS.get(notes.kind, 'a request')} from {notes.client}"
        for other in self._known.values():
            # A build that keeps several conversations loses one only to another of like size.
            takes = family.keeps_one_conversation or notes.size >= other.size / 2
            if other is not own and takes and (crowded or not other.sheltered):
                other.disturbed, other.sheltered = other.disturbed or ("evicted", taker), False
        if own:
            is_aside = request.prompt and request.prompt.aside and family.keeps_one_conversation
            own.launch, own.disturbed = launch, ("evicted", taker) if is_aside else None

    def ended(self, request: Request, outcome: Outcome, family: Family | None, now: float) -> None:
        """`family` is None if no engine got it."""
        notes = request.notes
        if not (own := self.of(request)) or not request.prompt:
            return
        ended_loop = "end_loop" in notes.repairs
        if family and family.forgets_at_cancel and (outcome in ("cancelled", "broken") or ended_loop):
            own.disturbed, own.sheltered = ("cancelled", None), False
        if not request.prompt.aside and notes.kind != "warm_up":
            own.used, own.awaits_tool = now, notes.calls_tool
            own.loops = own.loops + 1 if ended_loop else 0
        if notes.response_id and outcome == "done":
            self._responses[notes.response_id] = own, request.prompt.messages
            if len(self._responses) > _RESPONSES_KEPT:
                del self._responses[next(iter(self._responses))]

    def _continued_by(self, prompt: Prompt, client: str) -> Conversation | None:
        own = [each for each in reversed(self._known.values()) if each.client == client]
        best = max(own, key=lambda each: shared_start(each.prompt, prompt), default=None)
        shared = shared_start(best.prompt, prompt) if best else 0
        # With no reply in it, an equal start may be a new conversation that opens with the same words.
        if (
            best
            and shared
            and (
                prompt.has_replies
                or (shared == len(best.prompt.messages) and best.prompt.system == prompt.system)
            )
        ):
            return best
        messages = set(prompt.messages)
        for each in own:  # its opening was replaced, as by a summary
            kept = len(messages.intersection(each.prompt.messages))
            if kept >= max(2, len(messages) / 2 - 1) and prompt.has_replies:
                return each
        return next((each for each in own if each.summarised and each.prompt.system == prompt.system), None)

    def _kind_of_new(self, request: Request, prompt: Prompt, now: float) -> RequestKind:
        mains = [
            each for each in self.live(now) if each.kind == "main" and each.client == request.notes.client
        ]
        if request.notes.is_own or prompt.aside:
            return "side"
        if not prompt.has_tools:
            return "side" if any(each.prompt.has_tools for each in mains) else "main"
        waiting = (each for each in mains if each.awaits_tool and each.prompt.system != prompt.system)
        return "sub_agent" if any(waiting) else "main"

    def _is_the_users(self, conversation: Conversation, prompt: Prompt, now: float) -> bool:
        """It was taken for a helper, but somebody has typed into it while no other waits for one."""
        waiting = (each for each in self.live(now) if each.kind == "main" and each.awaits_tool)
        is_own = conversation.client.startswith(OWN_CLIENT)
        return prompt.has_replies and prompt.ends_with_user and not (is_own or any(waiting))


def shared_start(earlier: Prompt, later: Prompt) -> int:
    pairs = enumerate(zip(earlier.messages, later.messages, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(earlier.messages), len(later.messages)))


def _change(earlier: Prompt, later: Prompt) -> ColdCause | None:
    """The first, in the order in which the parts stand in the engine's prompt."""
    if earlier.effort != later.effort:
        return "effort_changed"
    if earlier.tools != later.tools:
        return "tools_changed"
    if earlier.system != later.system:
        return "system_changed"
    return "history_changed" if shared_start(earlier, later) < len(earlier.messages) else None
