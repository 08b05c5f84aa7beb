"""What the builds since September refuse in a history, in the words of ninfer-all's source.

The rules for calls and results on the Responses API are from omp-ninfer's engine. Each check yields a
message, a parameter and a code. The first one is the answer.
"""

import itertools
import re

from .content import blocks_of, is_json_object, kind_of

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
_NOT_PROVIDED = "that NInfer does not provide"
_NO_FILES = "requires a Files API, which NInfer does not provide"
_CALL_MEMBERS = {"id", "type", "call_id", "name", "arguments", "output", "status", "caller", "namespace"}
_BLOCKS = {
    "user": ("text", "image", "tool_result"),
    "assistant": ("text", "thinking", "redacted_thinking", "tool_use"),
}


def later_refusals(body, protocol):
    checks = {"openai_chat_completions": _chat, "anthropic_messages": _messages}
    return checks.get(protocol, _responses)(body)


def _chat(body):
    for message in body.get("messages") or ():
        role = message["role"]
        if message.get("name") and role != "tool":
            cause = "changes participant identity, which NInfer's chat template cannot represent"
            yield f"a non-empty message name {cause}", "messages", "message_name_not_supported"
        if role == "tool" and message.get("content") is None:
            yield "tool messages must contain content", "messages", None
        for part in blocks_of(message.get("content")):
            yield from _chat_part(part["type"], role)
        for function in (call["function"] for call in message.get("tool_calls") or ()):
            yield from _name(function["name"], "messages")
            if not isinstance(function.get("arguments"), str):
                yield "function tool_calls must contain string arguments", "messages", None
            if not is_json_object(function["arguments"]):
                yield "tool call arguments must be a JSON object", "messages", None


def _chat_part(kind, role):
    if kind == "image_url" and role not in ("user", "tool"):
        yield "image_url is only supported on user or tool messages", "messages", "modality_not_supported"
    if kind not in ("text", "refusal", "image_url", "video_url"):
        yield f"content type '{kind}' is not supported", "messages", "modality_not_supported"


def _responses(body):
    items = blocks_of(body.get("input"))
    checks = {"message": _message_item, "reasoning": _reasoning_item}
    for item in items:
        yield from checks.get(kind_of(item), _call_item)(item)
    yield from _reply_order(items)
    yield from _call_graph(items, continues=bool(body.get("previous_response_id")))


def _message_item(item):
    if item.get("content") == []:
        yield "input message content must not be empty", "input", None
    for part in blocks_of(item.get("content")):
        kind = part["type"]
        if kind == "input_image" and item["role"] not in ("user", "assistant"):
            yield "input_image is only supported on user or assistant messages", "input", None
        if kind == "input_image" and part.get("file_id"):
            yield f"input_image.file_id {_NO_FILES}", "input", "file_inputs_not_supported"
        if kind == "input_file":
            yield f"input_file {_NO_FILES}", "input", "file_inputs_not_supported"
        if kind == "input_audio":
            yield "input_audio is not supported by the Engine", "input", "audio_inputs_not_supported"
        if kind not in ("input_text", "output_text", "refusal", "input_image", "input_video"):
            yield f"unsupported message content type: {kind}", "input", "modality_not_supported"


def _reasoning_item(item):
    if not isinstance(item.get("content"), list):
        yield "reasoning Item must contain a content array", "input", None
    if not item["content"] and (item.get("summary") or item.get("encrypted_content") is not None):
        cause = "summary or encrypted content cannot reconstruct the model context"
        yield (
            f"reasoning Items require raw reasoning_text; {cause}",
            "input",
            "reasoning_content_not_supported",
        )


def _call_item(item):
    kind = item["type"]
    if kind == "input_file":
        yield f"input_file {_NO_FILES}", "input", "file_inputs_not_supported"
    if kind not in ("function_call", "function_call_output"):
        yield f"unsupported input Item type: {kind}", "input", "item_type_not_supported"
    for member in sorted({name for name, value in item.items() if value is not None} - _CALL_MEMBERS):
        yield f"unsupported input member: {member}", "input", "parameter_not_supported"
    if kind == "function_call":
        yield from _name(item["name"], "input")
        if not is_json_object(item["arguments"]):
            yield "function_call arguments must encode a JSON object", "input", None
    if item.get("status") not in (None, "completed"):
        message = f"partial {kind} Items cannot be represented in model history"
        yield message, "input", "partial_tool_call_not_supported"
    yield from _output(item.get("output"))


def _output(output):
    if output == []:
        yield "function_call_output content must not be empty", "input", None
    for kind in (part["type"] for part in blocks_of(output)):
        if kind == "input_file":
            yield "tool result input_file requires a Files API", "input", "file_inputs_not_supported"
        if kind not in ("input_text", "input_image"):
            yield f"unsupported function_call_output content type: {kind}", "input", "modality_not_supported"


def _reply_order(items):
    names = {"reasoning": "another reasoning Item", "assistant": "assistant message content"}
    names["function_call"] = "function_call Items"
    kinds = [item.get("role") or item["type"] for item in items]
    for index, (before, kind) in enumerate(itertools.pairwise(kinds), 1):
        if (kind == "reasoning" and before in names) or (before, kind) == ("function_call", "assistant"):
            what = "reasoning" if kind == "reasoning" else names[kind]
            order = "supported assistant Item order is reasoning, message content, then function calls"
            message = f"input Item {index} {what} cannot follow {names[before]}; {order}"
            yield message, "input", "invalid_assistant_history"


def _call_graph(items, continues):
    made, waiting = set(), []
    for item in items:
        call_id = item.get("call_id")
        if kind_of(item) == "function_call":
            if call_id in made:
                yield f"duplicate function call_id '{call_id}'", "input", "invalid_tool_history"
            made.add(call_id)
            waiting.append(call_id)
        elif kind_of(item) != "function_call_output":
            waiting = []
        elif call_id in waiting:
            waiting.remove(call_id)
        elif made or not continues:
            place = "does not immediately follow its assistant function_call"
            yield f"function_call_output call_id '{call_id}' {place}", "input", "invalid_tool_history"


def _messages(body):
    for tool in body.get("tools") or ():
        if tool.get("type") not in (None, "custom"):
            needs = "requires its predefined prompt schema or server executor, which NInfer does not provide"
            yield f"Anthropic-provided tool type '{tool['type']}' {needs}", "tools", None
    if any(block["type"] != "text" for block in blocks_of(body.get("system"))):
        yield "only text system blocks are supported", "system", None
    runs = []
    for role, messages in itertools.groupby(body.get("messages") or (), lambda message: message["role"]):
        contents = (message["content"] for message in messages)
        blocks = [block for each in contents for block in (blocks_of(each) or [{"type": "text"}])]
        runs.append((role, blocks))
        for block in blocks:
            yield from ((message, "messages", None) for message in _block(block, role))
    yield from ((message, "messages", "invalid_tool_history") for message in _tool_history(runs))


def _block(block, role):
    kind = block["type"]
    if role == "system" and kind != "text":
        yield "only text system blocks are supported"
    if (role, kind) == ("user", "document"):
        yield f"document blocks require document and citation semantics {_NOT_PROVIDED}"
    if (role, kind) == ("user", "search_result"):
        yield f"search_result blocks require source and citation semantics {_NOT_PROVIDED}"
    if kind == "server_tool_use" or kind.endswith("_tool_result"):
        what = "result" if role == "user" else "content"
        yield f"server tool {what} blocks require an executor {_NOT_PROVIDED}"
    if kind not in _BLOCKS.get(role, ("text",)):
        yield f"unsupported {role} content block: {kind}"
    if kind == "tool_use" and not _TOOL_NAME.fullmatch(block["name"]):
        yield "tool name must match [A-Za-z0-9_-]{1,128}"
    if kind == "tool_use" and not isinstance(block.get("input"), dict):
        yield "tool_use blocks must contain an input object"
    for part in blocks_of(block.get("content")):
        if part["type"] not in ("text", "image"):
            yield f"unsupported tool_result content block: {part['type']}"


def _tool_history(runs):
    calls = []
    for index, (role, blocks) in enumerate([*runs, (None, [])]):
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
            yield "tool_result blocks must precede all text and image blocks in a user message"
        if calls and role != "user":
            place = "must immediately follow its assistant message"
            yield f"tool_result for visible tool_use id '{calls[0]}' {place}"
        if results and not calls and index:
            yield f"tool_result id '{results[0]}' does not immediately follow a visible assistant tool_use"
        for each in results if calls else ():
            if each not in calls:
                yield f"unknown tool_result id '{each}' after visible assistant tool_use"
        yield from (
            f"missing tool_result for visible tool_use id '{each}'" for each in calls if each not in results
        )
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]


def _name(name, param):
    if not _TOOL_NAME.fullmatch(name):
        yield f"function name '{name}' ({len(name)} bytes) must match [A-Za-z0-9_-]{{1,128}}", param, None
