"""How an August build turns the markup that a model writes into tool calls.

Its parser knows no Markdown and no schema. It takes the first `<tool_call>` wherever that stands, trims each
value and reads it as JSON. If anything is amiss, the markup comes as text once the reply has ended.
"""

import json
import re
from dataclasses import replace

_END_OF_TURN = "<|im_end|>"
_MARKUP = re.compile(r"\s*<tool_call>")
_CALL = re.compile(r"\s*<tool_call>\s*<function=([\w-]{1,64})>(.*?)</function>\s*</tool_call>\s*", re.DOTALL)
_PARAMETER = re.compile(r"\s*<parameter=([^>]+)>(.*?)</parameter>", re.DOTALL)


def as_august_sends(reply, turn):
    """The reply after the stop strings and the parser. Its `tool` tokens are what the stream keeps back."""
    if not turn.tools or reply.endless:
        return reply
    thinking = [token for token in reply.tokens if token[0] == "reasoning"]
    pieces = [text for kind, text in reply.tokens if kind == "text"]
    if reply.tool_call:
        pieces += re.findall(r"\s*\S+", ("\n\n" if pieces else "") + _markup(*reply.tool_call))
    text = _stopped("".join(pieces), turn.stop_strings, "" if reply.is_cut else _END_OF_TURN)
    found = _MARKUP.search(text)
    words = text[: found.start()] if found else text
    tokens = [*thinking, *_retokenized(pieces, words, text)]
    return replace(reply, tokens=tokens, tool_call=_parsed(text[len(words) :]), written_call=reply.tool_call)


def _markup(name, arguments):
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def _stopped(text, stop_strings, last_token):
    """The text before the first stop string, which may run on into the end-of-turn token."""
    starts = [(text + last_token).find(stop) for stop in stop_strings]
    return text[: min((start for start in starts if start >= 0), default=None)]


def _retokenized(pieces, words, text):
    at = 0
    for piece in pieces:
        end = at + len(piece)
        if words[at:end]:
            yield "text", words[at:end]
        if kept_back := text[max(at, len(words)) : end]:
            yield "tool", kept_back
        at = end


def _parsed(markup):
    """The first call, or None. The real build makes them all, but the stand-in's replies hold only one."""
    calls = _CALL.findall(markup)
    if not calls or _CALL.sub("", markup):
        return None
    for _, parameters in calls:
        if (
            "</function>" in parameters
            or "</tool_call>" in parameters
            or _PARAMETER.sub("", parameters).strip()
        ):
            return None
    name, parameters = calls[0]
    return name, {key: _reparsed(value) for key, value in _PARAMETER.findall(parameters)}


def _reparsed(value):
    try:
        return json.loads(value)
    except ValueError:
        return value.strip()
