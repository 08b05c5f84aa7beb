"""How each API words a reply: reading its pieces, and writing tool calls and an error in its shape."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from engine_runner.formats.json_values import field_at
from engine_runner.gateway.guard.calls import Call
from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES

Event = dict[str, Any]
Kind = Literal["thinking", "text", "tool", "stop", "limit", "halt"]
Piece = tuple[Kind, str]
"""A part of a reply with its text, which for a tool call is the tool's name, if the event has it."""
ENDINGS = ("stop", "limit", "halt")
"""The model ended the reply itself, or reached its limit, or something else ended it."""
_ENDING_BY_REASON: dict[str, Kind] = {
    "stop": "stop",
    "tool_calls": "stop",
    "end_turn": "stop",
    "tool_use": "stop",
    "completed": "stop",
    "length": "limit",
    "max_tokens": "limit",
    "model_context_window_exceeded": "limit",
    "incomplete": "limit",
}


def encoded(event: Event) -> bytes:
    """The event as a server sends it in a stream."""
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return b"%bdata: %b\n\n" % (name, msgspec.json.encode(event))


def without_ending(value: Any, markup: str) -> Any:
    """A reply or an event, with the markup cut from each text in it that ends so."""
    if isinstance(value, dict):
        return {key: without_ending(item, markup) for key, item in value.items()}
    if isinstance(value, list):
        return [without_ending(item, markup) for item in value]
    is_hit = isinstance(value, str) and value.rstrip().endswith(markup.rstrip())
    return value.rstrip().removesuffix(markup.rstrip()).rstrip() if is_hit else value


class Api(ABC):
    """One for each reply. Another shape raises LookupError, TypeError or AttributeError."""

    response_id: str | None = None
    """By which a later request of the Responses API may continue the reply."""

    @abstractmethod
    def pieces(self, event: Event) -> Iterator[Piece]:
        """What one event of a stream adds to the reply."""

    @abstractmethod
    def whole_pieces(self, reply: Event) -> Iterator[Piece]:
        """The parts of a reply that was not streamed."""

    @abstractmethod
    def with_text(self, event: Event, text: str) -> Event:
        """An event that adds to the answer, with other text."""

    @abstractmethod
    def whole_with_more_text(self, reply: Event, text: str) -> Event:
        """A reply that ends with its answer, with text added to that."""

    @abstractmethod
    def with_calls(self, ending: Event, calls: Sequence[Call]) -> list[Event]:
        """The events that make the calls, in place of the one that says how the reply ended."""

    @abstractmethod
    def whole_with_calls(self, reply: Event, calls: Sequence[Call]) -> Event:
        """A reply that was not streamed, with the calls at its end."""

    @abstractmethod
    def failure(self, code: str, message: str, *, retry: bool) -> Event:
        """The event that ends a stream with an error, of a type that clients retry or do not."""

    def whole_failure(self, code: str, message: str, *, retry: bool) -> Event:
        """The same error in place of a reply that was not streamed, in a shape that all clients read."""
        kind = "api_error" if retry else "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "code": code, "message": message}}


class _Chat(Api):
    def pieces(self, event: Event) -> Iterator[Piece]:
        for choice in (event.get("choices") or ())[:1]:
            said = choice.get("delta") or choice.get("message") or {}
            if thinking := said.get("reasoning_content") or said.get("reasoning"):
                yield "thinking", thinking
            if text := said.get("content"):
                yield "text", text
            for call in said.get("tool_calls") or ():
                yield "tool", field_at(call, "function", "name") or ""
            if reason := choice.get("finish_reason"):
                yield _ending(reason)

    def whole_pieces(self, reply: Event) -> Iterator[Piece]:
        return self.pieces(reply)

    def with_text(self, event: Event, text: str) -> Event:
        choice = event["choices"][0]
        return event | {"choices": [choice | {"delta": choice["delta"] | {"content": text}}]}

    def whole_with_more_text(self, reply: Event, text: str) -> Event:
        choice = reply["choices"][0]
        message = choice["message"] | {"content": choice["message"]["content"] + text}
        return reply | {"choices": [choice | {"message": message}]}

    def with_calls(self, ending: Event, calls: Sequence[Call]) -> list[Event]:
        choice = ending["choices"][0]
        delta = (choice.get("delta") or {}) | {
            "tool_calls": [{"index": at, **_chat_call(call)} for at, call in enumerate(calls)]
        }
        head = {name: value for name, value in ending.items() if name not in ("usage", "timings")}
        return [
            head | {"choices": [choice | {"delta": delta, "finish_reason": None}]},
            ending | {"choices": [choice | {"delta": {}, "finish_reason": "tool_calls"}]},
        ]

    def whole_with_calls(self, reply: Event, calls: Sequence[Call]) -> Event:
        choice = reply["choices"][0]
        message = choice["message"] | {"tool_calls": list(map(_chat_call, calls))}
        message["content"] = message.get("content") or None
        return reply | {"choices": [choice | {"message": message, "finish_reason": "tool_calls"}]}

    def failure(self, code: str, message: str, *, retry: bool) -> Event:
        return {
            "error": {
                "type": "server_error" if retry else "invalid_request_error",
                "code": code,
                "message": message,
            }
        }


class _Messages(Api):
    def __init__(self) -> None:
        self._blocks = 0

    def pieces(self, event: Event) -> Iterator[Piece]:
        if event["type"] == "content_block_start":
            self._blocks = event["index"] + 1
        yield from self._of(event.get("content_block") or event.get("delta") or {})

    def whole_pieces(self, reply: Event) -> Iterator[Piece]:
        for block in (*reply["content"], reply):
            yield from self._of(block)

    def with_text(self, event: Event, text: str) -> Event:
        part = "delta" if "delta" in event else "content_block"
        return event | {part: event[part] | {"text": text}}

    def whole_with_more_text(self, reply: Event, text: str) -> Event:
        *blocks, last = reply["content"]
        return reply | {"content": [*blocks, last | {"text": last["text"] + text}]}

    def with_calls(self, ending: Event, calls: Sequence[Call]) -> list[Event]:
        events: list[Event] = []
        for index, call in enumerate(calls, self._blocks):
            delta = {"type": "input_json_delta", "partial_json": _arguments(call)}
            events += [
                {
                    "type": "content_block_start",
                    "index": index,
                    "content_block": _tool_use(call) | {"input": {}},
                },
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        return [*events, ending | {"delta": ending["delta"] | {"stop_reason": "tool_use"}}]

    def whole_with_calls(self, reply: Event, calls: Sequence[Call]) -> Event:
        blocks = [block for block in reply["content"] if block.get("text") != ""]
        return reply | {"content": [*blocks, *map(_tool_use, calls)], "stop_reason": "tool_use"}

    def failure(self, code: str, message: str, *, retry: bool) -> Event:
        return {
            "type": "error",
            "error": {"type": "overloaded_error" if retry else "invalid_request_error", "message": message},
        }

    @staticmethod
    def _of(part: Event) -> Iterator[Piece]:
        if thinking := part.get("thinking"):
            yield "thinking", thinking
        if text := part.get("text"):
            yield "text", text
        if part.get("type") == "tool_use":
            yield "tool", part.get("name") or ""
        if reason := part.get("stop_reason"):
            yield _ending(reason)


class _Responses(Api):
    def __init__(self) -> None:
        self._response: Event = {}
        self._number = 0

    def pieces(self, event: Event) -> Iterator[Piece]:
        self._number = event.get("sequence_number", self._number)
        match event["type"].removeprefix("response."):
            case "created":
                self._response = event["response"]
                self.response_id = self._response["id"]
            case "reasoning_text.delta" | "reasoning_summary_text.delta":
                yield "thinking", event["delta"]
            case "output_text.delta":
                yield "text", event["delta"]
            case "output_item.added" if event["item"]["type"].endswith("_call"):
                yield "tool", event["item"].get("name") or ""
            case "output_item.done" if event["item"]["type"].endswith("_call"):
                yield "tool", ""
            case "completed" | "incomplete" as status:
                yield _ending(status)

    def whole_pieces(self, reply: Event) -> Iterator[Piece]:
        self.response_id = reply.get("id")
        for item in reply["output"]:
            if item["type"].endswith("_call"):
                yield "tool", item.get("name") or ""
            for part in item.get("content") or ():
                yield "thinking" if item["type"] == "reasoning" else "text", part.get("text") or ""
        yield _ending(reply.get("status", "completed"))

    def with_text(self, event: Event, text: str) -> Event:
        return event | {"delta": text}

    def whole_with_more_text(self, reply: Event, text: str) -> Event:
        raise TypeError("The Responses API takes no stop string, so none can have taken text from a reply.")

    def with_calls(self, ending: Event, calls: Sequence[Call]) -> list[Event]:
        response = self.whole_with_calls(ending["response"], calls)
        known = len(ending["response"]["output"])
        events: list[Event] = []
        for index, item in enumerate(response["output"][known:], known):
            where = {"item_id": item["id"], "output_index": index}
            text = item["arguments"]
            opened = item | {"status": "in_progress", "arguments": ""}
            events += [
                {"type": "response.output_item.added", "output_index": index, "item": opened},
                {"type": "response.function_call_arguments.delta", **where, "delta": text},
                {
                    "type": "response.function_call_arguments.done",
                    **where,
                    "name": item["name"],
                    "arguments": text,
                },
                {"type": "response.output_item.done", "output_index": index, "item": item},
            ]
        events.append(ending | {"response": response})
        return [event | {"sequence_number": number} for number, event in enumerate(events, self._number)]

    def whole_with_calls(self, reply: Event, calls: Sequence[Call]) -> Event:
        items = [
            {"type": "function_call", "id": _new_id("fc"), "call_id": _new_id("call"), "status": "completed"}
            | {"name": call.name, "arguments": _arguments(call)}
            for call in calls
        ]
        return reply | {"output": [*reply["output"], *items]}

    def failure(self, code: str, message: str, *, retry: bool) -> Event:
        error = {"code": "server_error" if retry else "invalid_prompt", "message": message}
        response = self._response | {"status": "failed", "error": error}
        return {"type": "response.failed", "sequence_number": self._number + 1, "response": response}


APIS: dict[str, type[Api]] = {CHAT: _Chat, MESSAGES: _Messages, RESPONSES: _Responses}


def error_code_in(reply: Any) -> str | None:
    """The code of an engine's error. Anthropic's have only a type, and llama.cpp's code is the status."""
    error = field_at(reply, "error") or field_at(reply, "response", "error") or reply
    names = (field_at(error, "code"), field_at(error, "type"))
    return next((name[:64] for name in names if isinstance(name, str)), None)


def _ending(reason: str) -> Piece:
    return _ENDING_BY_REASON.get(reason, "halt"), ""


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def _arguments(call: Call) -> str:
    return msgspec.json.encode(call.arguments).decode()


def _chat_call(call: Call) -> Event:
    return {
        "id": _new_id("call"),
        "type": "function",
        "function": {"name": call.name, "arguments": _arguments(call)},
    }


def _tool_use(call: Call) -> Event:
    return {"type": "tool_use", "id": _new_id("toolu"), "name": call.name, "input": call.arguments}
