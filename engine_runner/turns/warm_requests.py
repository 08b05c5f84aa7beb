"""Builds the requests that the warmer sends."""

import itertools
from typing import Any

import msgspec

from engine_runner.families.questions import chat_request
from engine_runner.gateway.repairs import repair_request
from engine_runner.protocol.history import WARM_CLIENT
from engine_runner.protocol.request import CHAT, RESPONSES, Request
from engine_runner.protocol.serving import Served
from engine_runner.storage.settings import Settings
from engine_runner.turns.warm_policy import PromptToWarm

_PLACEHOLDER_TOKENS = 60
_LEAST_RESPONSE_TOKENS = 16


def warm_up(kept: PromptToWarm, served: Served, settings: Settings) -> Request:
    """The kept prompt as the engine got it, asking for as little as the API allows. Slow for a long one."""
    request = kept.request
    if kept.is_head:
        return own_request(request.route, head_fields(request, served, settings), reply_limit=1)
    fields = _least_asking(request, served, settings, kept.demanded_repairs)
    if kept.dropped:
        name = _messages_field(request)
        fields[name] = fields[name][: -kept.dropped]
    return own_request(request.route, fields, reply_limit=1)


def head_fields(request: Request, served: Served, settings: Settings) -> dict[str, Any]:
    """The request's tools and system prompt, with the one short message that templates insist on."""
    fields = _least_asking(request, served, settings)
    name = _messages_field(request)
    messages = fields[name] if isinstance(fields[name], list) else []
    instructions = itertools.takewhile(
        lambda message: message.get("role") in ("system", "developer"), messages
    )
    return fields | {name: [*instructions, {"role": "user", "content": "Hello."}]}


def _messages_field(request: Request) -> str:
    return "input" if request.route == RESPONSES else "messages"


def _least_asking(
    request: Request, served: Served, settings: Settings, demanded: tuple[str, ...] = ()
) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(
        repair_request(request, served, settings.repairs_off, demanded).body
    )
    if isinstance(fields.get("thinking"), dict) and "budget_tokens" in fields["thinking"]:
        fields["thinking"] = {"type": "adaptive"}  # a budget must lie under the limit
    fields.pop("max_completion_tokens", None)
    if request.route == RESPONSES:
        fields |= {"max_output_tokens": _LEAST_RESPONSE_TOKENS, "store": False}
    else:
        fields |= {"max_tokens": 1}
    if request.route == CHAT:
        fields |= {"stream_options": {"include_usage": True}}
    # Streamed, so that the engine notices at once when it is dropped.
    return fields | {"model": served.model_id, "stream": True}


def placeholder(served: Served) -> Request:
    """A short generation that keeps a slot busy for a moment."""
    fields = chat_request(served, "Count from one to two hundred.", max_tokens=_PLACEHOLDER_TOKENS)
    return own_request(CHAT, fields | {"stream": True}, reply_limit=_PLACEHOLDER_TOKENS)


def own_request(route: str, fields: dict[str, Any], *, reply_limit: int | None = None) -> Request:
    return Request(
        route=route,
        client=WARM_CLIENT,
        headers={"Content-Type": "application/json"},
        body=msgspec.json.encode(fields),
        generates=True,
        reply_limit=reply_limit,
    )
