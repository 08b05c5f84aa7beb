"""POST /v1/chat/completions."""

from dataclasses import replace

from ..records import call_text, wire_json
from .common import Api, invalid, new_id, read_message, tool_schema


def _data(payload):
    return f"data: {wire_json(payload)}\n\n"


class ChatCompletions(Api):
    protocol = "openai_chat_completions"

    def __init__(self, engine, body, headers):
        super().__init__(engine, body, headers)
        self._id = new_id("chatcmpl-", 8)
        self._streams_usage = bool((body.get("stream_options") or {}).get("include_usage"))
        template = body.get("chat_template_kwargs") or {}
        known = ("preserve_thinking",) if self.is_august else ("preserve_thinking", "enable_thinking")
        for name in template:
            if name not in known:
                message = f"chat_template_kwargs.{name} is not supported"
                raise invalid(message, "chat_template_kwargs", "chat_template_option_not_supported")
        if body.get("n") not in (None, 1):
            raise invalid("only n=1 is supported", "n", "n_not_supported")
        self.check_format(body.get("response_format"), "response_format", "response_format_not_supported")
        self.turn = self.make_turn(
            [self._read(message) for message in body.get("messages") or []],
            {
                t["function"]["name"]: tool_schema(t["function"], "parameters")
                for t in body.get("tools") or []
            },
            body.get("max_completion_tokens", body.get("max_tokens")),
            body.get("reasoning_effort"),
            body.get("enable_thinking", template.get("enable_thinking")),
        )

    def _read(self, message):
        functions = (call["function"] for call in message.get("tool_calls") or ())
        return replace(
            read_message(message["role"], message.get("content"), "messages"),
            reasoning=message.get("reasoning_content") or "",
            calls="".join(call_text(each["name"], each["arguments"]) for each in functions),
        )

    def _envelope(self, kind, choices, **fields):
        head = {"id": self._id, "object": kind, "created": self.created, "model": self.turn.model}
        return {**head, "choices": choices, **fields}

    def _chunk(self, delta, finish=None, **fields):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        usage = {"usage": None} if self._streams_usage else {}
        return _data(self._envelope("chat.completion.chunk", [choice], **usage, **fields))

    def opening(self):
        return [self._chunk({"role": "assistant", "content": ""})]

    def delta(self, kind, text):
        return [self._chunk({"reasoning_content" if kind == "reasoning" else "content": text})]

    def closing(self, result):
        events = []
        if result.tool_call:
            events.append(self._chunk({"tool_calls": [{"index": 0, **_tool_call(result)}]}))
        timings = self._timings(result)
        events.append(self._chunk({}, _finish_reason(result), **({} if self._streams_usage else timings)))
        if self._streams_usage:
            events.append(
                _data(self._envelope("chat.completion.chunk", [], usage=self._usage(result), **timings))
            )
        return [*events, "data: [DONE]\n\n"]

    def failure(self, error):
        return [_data({"error": error.fields})]

    def whole(self, result):
        message = {"role": "assistant", "content": result.text}
        if result.reasoning:
            message["reasoning_content"] = result.reasoning
        if result.tool_call:
            message.update(content=None, tool_calls=[_tool_call(result)])
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(result)}
        return self._envelope("chat.completion", [choice], usage=self._usage(result), **self._timings(result))

    def _usage(self, result):
        prompt, output = self.turn.prompt_tokens, len(result.tokens)
        usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
        return (
            usage if self.is_august else usage | {"prompt_tokens_details": {"cached_tokens": result.cached}}
        )

    def _timings(self, result):
        if self.is_august:
            return {}
        return {
            "timings": {
                "prompt_n": result.prefilled,
                "prompt_ms": result.prefill * 1000,
                "prompt_per_second": result.prefill_rate or 0.0,
                "predicted_n": len(result.tokens),
                "predicted_ms": result.decode * 1000,
                "predicted_per_second": result.decode_rate or 0.0,
                "ttft_ms": result.ttft * 1000,
                "cache_n": result.cached,
                "draft_n": result.drafted,
                "draft_n_accepted": result.accepted,
            }
        }


def _finish_reason(result):
    if result.tool_call:
        return "tool_calls"
    return "stop" if result.finish == "stop_token" else "length"


def _tool_call(result):
    name, arguments = result.tool_call
    function = {"name": name, "arguments": wire_json(arguments)}
    return {"id": new_id("call_", 8), "type": "function", "function": function}
