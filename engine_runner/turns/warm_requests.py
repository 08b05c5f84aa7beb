"""Builds the requests that the warmer sends."""

from collections.abc import Collection
from typing import Any

import msgspec

from engine_runner.families.questions import chat_request
from engine_runner.gateway.repairs import repair_request
from engine_runner.protocol.history import WARM_CLIENT
from engine_runner.protocol.request import CHAT, RESPONSES, Request
from engine_runner.protocol.serving import Served
from engine_runner.turns.warm_policy import PromptToWarm

_PLACEHOLDER_TOKENS = 60
_LEAST_RESPONSE_TOKENS = 16


def warm_up_fields(kept: PromptToWarm, served: Served, repairs_off: Collection[str]) -> dict[str, Any]:
    """The same prompt as the engine got it, asking for as little as the API allows. Slow for a long one."""
    request, prompt = kept.request, kept.prompt
    repaired = repair_request(request, served, repairs_off, kept.demanded_repairs)
    fields: dict[str, Any] = msgspec.json.decode(repaired.body)
    if kept.without_last_turn and prompt.before_last_reply and not request.previous_response_id:
        name = "input" if request.route == RESPONSES else "messages"
        fields[name] = fields[name][: prompt.before_last_reply - len(prompt.messages)]
    if isinstance(fields.get("thinking"), dict) and "budget_tokens" in fields["thinking"]:
        fields["thinking"] = {"type": "adaptive"}  # a budget must lie under the limit
    fields.pop("max_completion_tokens", None)
    if request.route == RESPONSES:
        fields |= {"max_output_tokens": _LEAST_RESPONSE_TOKENS, "store": False}
    else:
        fields |= {"max_tokens": 1}
    # Streamed, so that the engine notices at once when it is dropped.
    return fields | {"model": served.model_id, "stream": True}


def placeholder(served: Served) -> Request:
    """A short generation that keeps a slot busy for a moment."""
    fields = chat_request(served, "Count from one to two hundred.", max_tokens=_PLACEHOLDER_TOKENS)
    return own_request(CHAT, fields | {"stream": True})


def own_request(route: str, fields: dict[str, Any], target: str = "") -> Request:
    return Request(
        route=route,
        target=target,
        client=WARM_CLIENT,
        headers={"Content-Type": "application/json"},
        body=msgspec.json.encode(fields),
        generates=True,
    )
