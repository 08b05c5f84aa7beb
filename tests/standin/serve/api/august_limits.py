"""What NInfer's August serving code refuses, on any of the three APIs, in its own words.

Each check yields a message, a parameter and a code. The first one is the answer.
"""

import itertools
import re

from .content import blocks_of, is_json_object, kind_of

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_DANGLING = "a reasoning Item must be followed by an assistant output Item"
_MESSAGES_BLOCKS = {
    "user": ("text", "image", "tool_result"),
    "assistant": ("text", "thinking", "redacted_thinking", "tool_use"),
}


def august_refusals(body, protocol):
    checks = {"openai_chat_completions": _chat, "anthropic_messages": _messages}
    yield from checks.get(protocol, _responses)(body)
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
        yield from _name(tool["function"], "tools")
    for index, message in enumerate(body.get("messages") or ()):
        yield from _chat_message(message, index)
        yield from _chat_calls(message.get("tool_calls"), index)


def _chat_message(message, index):
    role, content = message["role"], message.get("content")
    if role == "tool" and not isinstance(message.get("tool_call_id"), str):
        yield "tool messages must contain a string tool_call_id", "messages", None
    if role == "tool" and not isinstance(content, str):
        yield "tool messages must contain string content", "messages", None
    if role == "assistant" and content is None and not message.get("tool_calls"):
        yield f"assistant message {index} must have content or tool_calls", "messages", None
    if role != "assistant" and content is None:
        yield f"message {index} must have content", "messages", None
    if content == []:
        yield f"message {index} content must not be empty", "messages", None
    for part in blocks_of(content):
        if part["type"] not in ("text", "image_url", "video_url"):
            yield f"content type '{part['type']}' is not supported", "messages", "modality_not_supported"


def _chat_calls(calls, index):
    if calls == []:
        yield f"assistant message {index} tool_calls must be a non-empty array", "messages", None
    for function in (call["function"] for call in calls or ()):
        yield from _name(function, "messages")
        if not isinstance(function.get("arguments"), str):
            yield "function tool_calls must contain string arguments", "messages", None
        if not is_json_object(function["arguments"]):
            yield "function tool_call arguments must be a JSON object string", "messages", None


def _responses(body):
    if body.get("background"):
        yield "background responses are not supported", "background", "background_not_supported"
    if body.get("truncation") not in (None, "disabled"):
        yield "only truncation 'disabled' is supported", "truncation", "truncation_not_supported"
    for tool in body.get("tools") or ():
        yield from _name(tool, "tools") if tool["type"] == "function" else ()
    items = blocks_of(body.get("input"))
    checks = {"message": _message_item, "reasoning": _reasoning_item}
    for item, following in itertools.zip_longest(items, items[1:], fillvalue={}):
        yield from checks.get(kind_of(item), _call_item)(item)
        if kind_of(item) != "reasoning":
            continue
        if kind_of(following) == "reasoning":
            yield "adjacent reasoning Items are not supported", "input", None
        if kind_of(following) != "function_call" and following.get("role") != "assistant":
            yield _DANGLING, "input", None


def _message_item(item):
    if item.get("phase"):
        yield "message phase is not supported", "input", "phase_not_supported"
    if item.get("status") not in (None, "completed"):
        yield "input message status must be 'completed'", "input", None
    if item.get("content") == []:
        yield "input message content must not be empty", "input", None
    for part in blocks_of(item.get("content")):
        yield from _input_part(part, item["role"])


def _input_part(part, role):
    kind = part["type"]
    if kind in ("input_image", "input_video") and role != "user":
        yield f"{kind} is only supported on user messages", "input", None
    if kind == "input_image" and part.get("file_id"):
        yield "input_image.file_id is not supported; use image_url", "input", "file_inputs_not_supported"
    if kind == "input_image" and part.get("detail") not in (None, "auto"):
        yield "only input_image detail 'auto' is supported", "input", "image_detail_not_supported"
    if kind == "input_file":
        yield "input_file is not supported", "input", "file_inputs_not_supported"
    if kind == "input_audio":
        yield "input_audio is not supported", "input", "audio_inputs_not_supported"
    if kind not in ("input_text", "output_text", "input_image", "input_video"):
        yield f"unsupported message content type: {kind}", "input", "modality_not_supported"


def _reasoning_item(item):
    if item.get("encrypted_content") is not None:
        yield "encrypted reasoning content is not supported", "input", "encrypted_reasoning_not_supported"
    if item.get("summary"):
        message = "reasoning summaries are not supported; replay raw reasoning_text"
        yield message, "input", "reasoning_summary_not_supported"
    if not isinstance(item.get("content"), list):
        yield "reasoning Item must contain a content array", "input", None


def _call_item(item):
    kind = item["type"]
    if kind == "input_file":
        yield "input_file is not supported", "input", "file_inputs_not_supported"
    if kind == "function_call":
        yield from _name(item, "input")
        if not is_json_object(item["arguments"]):
            yield "function_call arguments must encode a JSON object", "input", None
    if kind == "function_call_output" and not isinstance(item["output"], str):
        yield "function_call_output output must be a string", "input", None
    if kind.startswith("function_call") and item.get("status") not in (None, "completed"):
        yield f"{kind} status must be 'completed'", "input", None


def _messages(body):
    if (body.get("tool_choice") or {}).get("type") not in (None, "none") and not body.get("tools"):
        yield "tool_choice requires tools", "tool_choice", None
    if any("input_schema" not in tool for tool in body.get("tools") or ()):
        yield "only client tools with an input_schema are supported", "tools", None
    if any(block["type"] != "text" for block in blocks_of(body.get("system"))):
        yield "only text system blocks are supported", "system", None
    messages = body.get("messages") or ()
    initials = "".join(message["role"][0] for message in messages)
    if "s" in re.sub(r"us+(?=a|$)", "", initials):
        place = "follow a user/tool_result message and be final or precede an assistant message"
        yield f"system messages must {place}", "messages", "invalid_message_order"
    for message in messages:
        yield from _blocks(message["role"], message["content"])


def _blocks(role, content):
    for block in blocks_of(content):
        if role == "system" and block["type"] != "text":
            yield "only text system blocks are supported", "messages", None
        if block["type"] not in _MESSAGES_BLOCKS.get(role, ("text",)):
            yield f"unsupported {role} content block: {block['type']}", "messages", None
        for part in blocks_of(block.get("content")):
            if part["type"] not in ("text", "image"):
                yield f"unsupported tool_result content block: {part['type']}", "messages", None
    says = any(block.get("text") or block.get("thinking") or "id" in block for block in blocks_of(content))
    if role == "assistant" and isinstance(content, list) and not says:
        yield "assistant message must have text, thinking, or tool_use content", "messages", None


def _name(function, param):
    if not _TOOL_NAME.fullmatch(function["name"]):
        yield "function name must match [A-Za-z0-9_-]{1,64}", param, None
