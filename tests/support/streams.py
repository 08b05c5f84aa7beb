"""Replies as an engine sends them on each API, and what a client makes of them."""

import json
from dataclasses import dataclass, field

from engine_runner.gateway.guard import Guard
from engine_runner.gateway.reading import read_request
from engine_runner.protocol.request import CHAT, MESSAGES


def event(payload):
    name = f"event: {payload['type']}\n" if "type" in payload else ""
    return f"{name}data: {json.dumps(payload)}\n\n".encode()


def stream(route, thinking=(), text=(), *, at_limit=False):
    """The events of a reply whose thinking and text come in the given pieces."""
    if route == CHAT:
        return [*map(event, _chat(thinking, text, at_limit)), b"data: [DONE]\n\n"]
    return list(map(event, (_messages if route == MESSAGES else _responses)(thinking, text, at_limit)))


def _chat(thinking, text, at_limit):
    for name, pieces in (("reasoning_content", thinking), ("content", text)):
        yield from ({"choices": [{"delta": {name: piece}}]} for piece in pieces)
    yield {"choices": [{"delta": {}, "finish_reason": "length" if at_limit else "stop"}]}


def _messages(thinking, text, at_limit):
    yield {"type": "message_start", "message": {}}
    blocks = [block for block in (("thinking", thinking), ("text", text)) if block[1]]
    for index, (kind, pieces) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": {"type": kind, kind: ""}}
        for piece in pieces:
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": f"{kind}_delta", kind: piece},
            }
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "max_tokens" if at_limit else "end_turn"}}
    yield {"type": "message_stop"}


def _responses(thinking, text, at_limit):
    yield {"type": "response.created", "response": {"id": "resp_1"}}
    output = []
    for kind, part, pieces in (("reasoning", "reasoning_text", thinking), ("message", "output_text", text)):
        if pieces:
            output.append({"type": kind, "content": [{"type": part, "text": "".join(pieces)}]})
            yield {"type": "response.output_item.added", "item": {"type": kind}}
            yield from ({"type": f"response.{part}.delta", "delta": piece} for piece in pieces)
            yield {"type": "response.output_item.done", "item": output[-1]}
    status = "incomplete" if at_limit else "completed"
    yield {"type": f"response.{status}", "response": {"id": "resp_1", "status": status, "output": output}}


@dataclass
class Understood:
    thinking: str = ""
    text: str = ""
    calls: list = field(default_factory=list)
    """The arguments of each."""
    error: str = ""


def understood(sent):
    """What a client reads in a stream of any API."""
    reply = Understood()
    for line in sent.split(b"\n"):
        if line.startswith(b"data: {"):
            payload = json.loads(line[6:])
            error = payload.get("error") or payload.get("response", {}).get("error")
            if error:
                reply.error = error["message"]
            else:
                _read(reply, payload)
    return reply


def _read(reply, payload):
    match payload:
        case {"choices": [{"delta": delta}]}:
            reply.thinking += delta.get("reasoning_content", "")
            reply.text += delta.get("content", "")
            reply.calls += [json.loads(call["function"]["arguments"]) for call in delta.get("tool_calls", ())]
        case {"delta": {"thinking": text}} | {"type": "response.reasoning_text.delta", "delta": text}:
            reply.thinking += text
        case {"delta": {"text": text}} | {"type": "response.output_text.delta", "delta": text}:
            reply.text += text
        case {"delta": {"partial_json": arguments}} | {"arguments": arguments}:
            reply.calls.append(json.loads(arguments))


def guard_for(route, body, off=(), earlier_loops=0, request_repairs=()):
    return Guard(read_request(route, {}, json.dumps(body).encode()), off, earlier_loops, request_repairs)


def passed_by(guard, events):
    """All that the client gets."""
    return b"".join(map(guard.feed, events)) + guard.release()
