"""Keeps an August build's tool parser away from a reply's calls, so that the guard gets their values whole.

That parser trims each value and reads it as JSON, so `3.10` reaches a file as `3.1`. But it hands back the
raw text if the last `</tool_call>` is not whole. And these builds look for stop strings in the text of the
end-of-turn token too. A stop string that joins the two therefore breaks only the reply's last tag, and only
once the model has ended the reply itself. The same tokens are generated as without it, so the cache holds,
and parallel calls and values that contain the tag are left alone.

The Responses API takes no stop strings.
"""

from engine_runner.gateway.repairs.draft import Draft, raw
from engine_runner.protocol.request import CHAT, MESSAGES

STOPPED_TEXT = "ool_call>"
"""What the stop string takes from the reply. No field says that it did, so a stump must show it."""
STUMPS = ("</t", "<t")
"""How the answer then ends."""

_STOP_FIELDS = {CHAT: "stop", MESSAGES: "stop_sequences"}
_END_OF_TURN = "<|im_end|>"
_STOP_STRINGS = (f"{STOPPED_TEXT}{_END_OF_TURN}", f"{STOPPED_TEXT}\n{_END_OF_TURN}")


def add_stop_strings(draft: Draft) -> bool:
    """Add them after the client's own, if the request has tools and its API takes stop strings."""
    request = draft.request
    name = _STOP_FIELDS.get(request.route)
    if not (name and request.prompt and request.prompt.has_tools):
        return False
    if not request.has_stop_strings:
        draft.add(name, _STOP_STRINGS)
        return True
    stops = draft.value(name) or []
    if isinstance(stops, str) and request.route == CHAT:
        stops = [stops]
    if not isinstance(stops, list):
        return False  # the engine words that refusal
    draft.fields[name] = raw([*stops, *_STOP_STRINGS])
    return True
