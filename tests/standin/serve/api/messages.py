"""POST /v1/messages, Anthropic's API."""

from dataclasses import replace

from ..records import call_text, wire_json
from .common import Api, invalid, named_event, new_id, read_message, tool_schema

_ERROR_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "api_error",
}


def anthropic_error(error):
    return {"type": _ERROR_TYPES.get(error.status, "invalid_request_error"), "message": str(error)}


def _read_messages(body):
    if body.get("system"):
        yield read_message("system", body["system"], "system")
    for message in body.get("messages") or []:
        content, blocks = message["content"], []
        if isinstance(content, list):
            unspoken = ("tool_result", "tool_use", "thinking", "redacted_thinking")
            content, blocks = [block for block in content if block["type"] not in unspoken], content
        yield from (
            read_message("tool", b.get("content"), "messages") for b in blocks if b["type"] == "tool_result"
        )
        if content or message["role"] == "assistant":
            yield replace(
                read_message(message["role"], content, "messages"),
                reasoning="".join(block.get("thinking", "") for block in blocks),
                calls="".join(call_text(b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"),
            )


class Messages(Api):
    protocol = "anthropic_messages"
    checks_model = False

    def __init__(self, engine, body, headers):
        super().__init__(engine, body, headers)
        self._id = new_id("msg_", 8)
        self._open_kind = None
        self._index = -1
        if not body.get("messages"):
            raise invalid("messages must be a non-empty array", "messages")
        self.turn = self.make_turn(
            list(_read_messages(body)),
            {tool["name"]: tool_schema(tool, "input_schema") for tool in body.get("tools") or []},
            body.get("max_tokens"),
            (body.get("output_config") or {}).get("effort"),
            body["thinking"]["type"] != "disabled" if body.get("thinking") else None,
        )

    def _message(self, content, stop_reason, output_tokens):
        return {
            "id": self._id,
            "type": "message",
            "role": "assistant",
            "model": self.turn.model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": {"input_tokens": self.turn.prompt_tokens, "output_tokens": output_tokens},
        }

    def _close_block(self):
        return [named_event("content_block_stop", index=self._index)] if self._open_kind else []

    def _open_block(self, block):
        events = self._close_block()
        self._open_kind = block["type"]
        self._index += 1
        return [*events, named_event("content_block_start", index=self._index, content_block=block)]

    def opening(self):
        return [named_event("message_start", message=self._message([], None, 0))]

    def delta(self, kind, text):
        name = "thinking" if kind == "reasoning" else "text"
        events = self._open_block({"type": name, name: ""}) if name != self._open_kind else []
        delta = {"type": f"{name}_delta", name: text}
        return [*events, named_event("content_block_delta", index=self._index, delta=delta)]

    def closing(self, result):
        events = []
        if result.tool_call:
            events += self._open_block(_tool_use(result) | {"input": {}})
            delta = {"type": "input_json_delta", "partial_json": wire_json(result.tool_call[1])}
            events.append(named_event("content_block_delta", index=self._index, delta=delta))
        ending = {"stop_reason": _stop_reason(result), "stop_sequence": None}
        return [
            *events,
            *self._close_block(),
            named_event("message_delta", delta=ending, usage={"output_tokens": len(result.tokens)}),
            named_event("message_stop"),
        ]

    def failure(self, error):
        return [named_event("error", error=anthropic_error(error))]

    def whole(self, result):
        blocks = (
            result.reasoning and {"type": "thinking", "thinking": result.reasoning, "signature": ""},
            result.text and {"type": "text", "text": result.text},
            result.tool_call and _tool_use(result),
        )
        return self._message([block for block in blocks if block], _stop_reason(result), len(result.tokens))


def _stop_reason(result):
    if result.tool_call:
        return "tool_use"
    return "end_turn" if result.finish == "stop_token" else "max_tokens"


def _tool_use(result):
    name, arguments = result.tool_call
    return {"type": "tool_use", "id": new_id("toolu_", 8), "name": name, "input": arguments}
