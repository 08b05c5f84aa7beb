"""Requests that are no turns: an agent says that it has opened, or that the user is typing in it."""

import msgspec
from msgspec import Struct

from engine_runner.families.known import FAMILIES
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.gateway.refusals import Refusal
from engine_runner.protocol.codes import Code
from engine_runner.protocol.history import OWN_CLIENT
from engine_runner.protocol.request import WARM, Request
from engine_runner.protocol.serving import Served
from engine_runner.turns import warm_policy
from engine_runner.turns.conversations import Cold, Conversation, Conversations
from engine_runner.turns.warm_policy import Kept


class _Hint(Struct, frozen=True):
    session: str | None = None
    """The user is typing in this conversation."""
    agent: str | None = None
    """This agent has opened."""


def agent_opened(agent: str) -> Request:
    """The hint that the app gives itself when it opens an agent."""
    return Request(route=WARM, client=OWN_CLIENT, body=msgspec.json.encode(_Hint(agent=agent)))


def is_hint(request: Request) -> bool:
    return request.route == WARM or bool(request.prompt and request.prompt.identity.opening)


def after_hint(
    kept: Kept, request: Request, conversations: Conversations, served: Served, now: float
) -> Kept:
    """What is kept, and wanted, after a hint. Raises Refusal for one that cannot be read."""
    if request.prompt:
        return _after_opening(kept, request, conversations, served.model_id, now)
    try:
        hint = msgspec.json.decode(request.body, type=_Hint)
    except UNREADABLE:
        raise Refusal(400, Code.BAD_BODY, 'Send {"session": ID} or {"agent": NAME}, as JSON.') from None
    if hint.session and (conversation := conversations.of_session(hint.session)):
        return warm_policy.wanting(kept, conversation, now)
    if not FAMILIES[served.family].reuses_head:
        return kept
    last = next((each for each in kept.prompts if each.prompt.identity.agent == hint.agent), None)
    if hint.agent is None or last is None or last.request.prompt is None or last.request.previous_response_id:
        return kept
    # Nobody knows yet what its new conversation will be called, but it will begin like the last.
    coming = Conversation(last.request.client, "main", last.prompt.first(0), now, Cold("new"))
    head = warm_policy.to_warm(coming, last.request, last.request.prompt, last.model_id, 0)
    return warm_policy.wanting(kept.with_prompt(head), coming, now)


def _after_opening(
    kept: Kept, request: Request, conversations: Conversations, model_id: str, now: float
) -> Kept:
    """Keep its prompt up to the last reply, which is all that the next turn is sure to begin with."""
    prompt = request.prompt
    if prompt is None or request.previous_response_id or request.size < warm_policy.WORTH_WARMING_BYTES:
        return kept
    length = prompt.before_last_reply
    conversation = conversations.opened(request, prompt.first(length), now)
    earlier = kept.of(conversation)
    if not (earlier and earlier.prompt.begins_with(prompt.first(length))):
        kept = kept.with_prompt(
            warm_policy.to_warm(conversation, request, prompt, request.model or model_id, length)
        )
    return warm_policy.wanting(kept, conversation, now)
