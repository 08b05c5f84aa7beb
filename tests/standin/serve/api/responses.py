"""POST /v1/responses."""

import itertools
import time
from dataclasses import replace

from ..prefix_cache import prompt_digest
from ..records import Message, call_text, wire_json
from ..response_store import StoredResponse
from .common import Api, invalid, named_event, new_id, read_message, tool_schema
from .responses_fields import check_fields

_PARTS = {"reasoning": "reasoning_text", "text": "output_text"}


def _read_input(items):
    """The items of one reply make one message."""
    messages = []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items or []:
        message = _read_item(item)
        if message.role == "assistant" and messages and messages[-1].role == "assistant":
            last = messages.pop()
            parts = {
                name: getattr(last, name) + getattr(message, name) for name in ("text", "reasoning", "calls")
            }
            message = replace(last, **parts)
        messages.append(message)
    return messages


def _read_item(item):
    match item.get("type", "message"):
        case "message":
            return read_message(item["role"], item["content"], "input")
        case "function_call":
            return Message("assistant", "", calls=call_text(item["name"], item["arguments"]))
        case "function_call_output":
            return read_message("tool", item["output"], "input")
        case "reasoning":
            return Message("assistant", "", reasoning="".join(p["text"] for p in item.get("content") or ()))
    raise invalid(f"unsupported input Item type: {item['type']}", "input", "item_type_not_supported")


def _functions(tools):
    for tool in tools:
        yield from tool["tools"] if tool["type"] == "namespace" else [tool] if "name" in tool else []


def _part(kind, text):
    return {"type": _PARTS[kind], "text": text} | ({"annotations": []} if kind == "text" else {})


class Responses(Api):
    protocol = "openai_responses"
    prompt_field = "input"

    def __init__(self, engine, body, headers):
        super().__init__(engine, body, headers)
        check_fields(body, engine.run.family)
        self.check_format((body.get("text") or {}).get("format"), "text", "structured_outputs_not_supported")
        self._sequence = itertools.count()
        self._items = []  # finished ones
        self._open = None  # the kind, the item, and its text so far
        self._history = _read_input(body.get("input"))
        if not self._history:
            raise invalid("input must contain at least one Item", "input")
        session = engine.session_of(body, headers)
        if previous := body.get("previous_response_id"):
            self._history[:0] = engine.responses.parent(previous, session).history
        instructions = [Message("system", body["instructions"])] if body.get("instructions") else []
        self.turn = self.make_turn(
            instructions + self._history,
            {tool["name"]: tool_schema(tool, "parameters") for tool in _functions(body.get("tools") or [])},
            body.get("max_output_tokens"),
            (body.get("reasoning") or {}).get("effort"),
        )
        self.turn.session = session
        self.turn.response_id = new_id("resp_", 16)

    def _response(self, status, **fields):
        body, turn = self.body, self.turn
        return {
            "id": turn.response_id,
            "object": "response",
            "status": status,
            "model": turn.model,
            "created_at": self.created,
            **dict.fromkeys(("completed_at", "error", "incomplete_details", "max_tool_calls", "usage")),
            "background": False,
            "instructions": body.get("instructions"),
            "max_output_tokens": turn.max_tokens,
            "metadata": body.get("metadata") or {},
            "output": [],
            "parallel_tool_calls": True,
            "previous_response_id": body.get("previous_response_id"),
            "reasoning": {"effort": turn.effort, "summary": None},
            "service_tier": "default",
            "store": body.get("store") is not False,
            "temperature": turn.sampling["temperature"],
            "text": {"format": {"type": "text"}},
            "tool_choice": turn.tool_choice,
            "tools": body.get("tools") or [],
            "top_logprobs": 0,
            "top_p": turn.sampling["top_p"],
            "truncation": "disabled",
            **fields,
        }

    def _event(self, name, /, **fields):
        return named_event(f"response.{name}", sequence_number=next(self._sequence), **fields)

    def _part_event(self, name, **fields):
        kind, item, _ = self._open
        if kind == "text" and name.startswith(_PARTS[kind]):
            fields["logprobs"] = []
        return self._event(name, item_id=item["id"], output_index=len(self._items), content_index=0, **fields)

    def _item_added(self, item):
        return self._event("output_item.added", output_index=len(self._items), item=item)

    def _item_done(self, item, **fields):
        self._items.append(item | {"status": "completed", **fields})
        return self._event("output_item.done", output_index=len(self._items) - 1, item=self._items[-1])

    def _open_item(self, kind):
        item = {"status": "in_progress", "content": []}
        if kind == "reasoning":
            item.update(id=new_id("rs_", 16), type="reasoning", summary=[])
        else:
            item.update(id=new_id("msg_", 16), type="message", role="assistant")
        self._open = kind, item, []
        return [self._item_added(item), self._part_event("content_part.added", part=_part(kind, ""))]

    def _close_item(self):
        if not self._open:
            return []
        kind, item, pieces = self._open
        part = _part(kind, "".join(pieces))
        events = [
            self._part_event(f"{_PARTS[kind]}.done", text=part["text"]),
            self._part_event("content_part.done", part=part),
            self._item_done(item, content=[part]),
        ]
        self._open = None
        return events

    def _tool_events(self, name, arguments):
        text = wire_json(arguments)
        item = {"id": new_id("fc_", 16), "type": "function_call", "call_id": new_id("call_", 8), "name": name}
        place = {"item_id": item["id"], "output_index": len(self._items)}
        return [
            self._item_added(item | {"status": "in_progress", "arguments": ""}),
            self._event("function_call_arguments.delta", **place, delta=text),
            self._event("function_call_arguments.done", **place, name=name, arguments=text),
            self._item_done(item, arguments=text),
        ]

    def opening(self):
        return [
            self._event(name, response=self._response("in_progress")) for name in ("created", "in_progress")
        ]

    def delta(self, kind, text):
        events = [] if self._open and self._open[0] == kind else self._close_item() + self._open_item(kind)
        self._open[2].append(text)
        return [*events, self._part_event(f"{_PARTS[kind]}.delta", delta=text)]

    def finished(self, result):
        turn = self.turn
        self._last_events = self._close_item() + (
            self._tool_events(*result.tool_call) if result.tool_call else []
        )
        usage = {
            "input_tokens": turn.prompt_tokens,
            "input_tokens_details": {"cached_tokens": result.cached},
            "output_tokens": len(result.tokens),
            "output_tokens_details": {"reasoning_tokens": result.reasoning_tokens},
            "total_tokens": turn.prompt_tokens + len(result.tokens),
        }
        if result.finish == "stop_token":
            ending = {"status": "completed", "completed_at": int(time.time())}
        else:
            ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        self._final = self._response(**ending, output=self._items, usage=usage)
        if self._final["store"]:
            history = [*self._history, result.message]
            self.engine.remember(StoredResponse(self._final, history, turn.session, prompt_digest(turn)))

    def closing(self, result):
        return [*self._last_events, self._event(self._final["status"], response=self._final)]

    def failure(self, error):
        return [self._event("failed", response=self._response("failed", error=error.fields))]

    def whole(self, result):
        return self._final
