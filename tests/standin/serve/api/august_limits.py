"""Shapes that NInfer's August serving code was seen to refuse, on any of the three APIs."""

import re

from ..records import ApiError

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check_limits(body, protocol):
    checks = {"openai_chat_completions": _chat, "anthropic_messages": _messages}
    for message, param, code in (*checks.get(protocol, _responses)(body), *_common(body)):
        raise ApiError(400, code, message, param)


def _common(body):
    if not 0 <= (body.get("temperature") or 0) <= 2:
        yield "temperature must be in [0,2]", "temperature", None


def _chat(body):
    if body.get("functions"):
        yield "functions is not supported yet", "functions", "tools_not_supported"
    if body.get("tool_choice") not in (None, "auto", "none") and not body.get("tools"):
        yield "tool_choice requires tools", "tool_choice", None
    for tool in body.get("tools") or ():
        if tool["type"] != "function":
            yield "only function tools are supported", "tools", "tool_type_not_supported"
        else:
            yield from _name(tool["function"])
    for index, message in enumerate(body.get("messages") or ()):
        if message["role"] == "tool" and not isinstance(message.get("tool_call_id"), str):
            yield "tool messages must contain a string tool_call_id", "messages", None
        elif message["role"] == "tool" and not isinstance(message.get("content"), str):
            yield "tool messages must contain string content", "messages", None
        elif (
            message["role"] == "assistant"
            and message.get("content") is None
            and not message.get("tool_calls")
        ):
            yield f"assistant message {index} must have content or tool_calls", "messages", None


def _responses(body):
    if body.get("background"):
        yield "background responses are not supported", "background", "background_not_supported"
    if body.get("truncation") not in (None, "disabled"):
        yield "only truncation 'disabled' is supported", "truncation", "truncation_not_supported"
    for tool in body.get("tools") or ():
        yield from _name(tool) if tool["type"] == "function" else ()
    for item in body["input"] if isinstance(body.get("input"), list) else ():
        if item.get("type") == "function_call_output" and not isinstance(item["output"], str):
            yield "function_call_output output must be a string", "input", None
        elif item.get("encrypted_content"):
            yield "encrypted reasoning content is not supported", "input", "encrypted_reasoning_not_supported"


def _messages(body):
    if (body.get("tool_choice") or {}).get("type") not in (None, "none") and not body.get("tools"):
        yield "tool_choice requires tools", "tool_choice", None
    if any("input_schema" not in tool for tool in body.get("tools") or ()):
        yield "only client tools with an input_schema are supported", "tools", None


def _name(function):
    if not _TOOL_NAME.fullmatch(function["name"]):
        yield "function name must match [A-Za-z0-9_-]{1,64}", "tools", None
