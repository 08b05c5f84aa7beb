"""Single items of a history that an engine refuses, as a cut reply or another provider leaves them."""

import re
from collections.abc import Callable, Iterator

import msgspec

from engine_runner.formats.json_values import decoded
from engine_runner.gateway.body import DOCUMENTS, PICTURES
from engine_runner.gateway.repairs.draft import Draft, Item, content_name, parts_of, text_of, without
from engine_runner.gateway.repairs.tools import short_name

_PROMPT_FIELDS = {
    "message": ("role", "content"),
    "reasoning": ("content",),
    "function_call": ("call_id", "namespace", "name", "arguments"),
    "function_call_output": ("call_id", "output"),
}
"""The items that engines know on the Responses API, each with its fields that reach the prompt."""
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def mend_cut_calls(draft: Draft) -> bool:
    """Arguments that are no JSON object become an empty one. Its result tells the model of the fault."""

    def mend(call: Item) -> Item:
        if draft.is_messages:
            return call if isinstance(call.get("input"), dict) else call | {"input": {}}
        arguments = call.get("arguments")
        if isinstance(arguments, str) and isinstance(decoded(arguments.encode()), dict):
            return call
        whole = arguments if isinstance(arguments, dict) else {}
        return call | {"arguments": msgspec.json.encode(whole).decode()}

    return draft.rewrite_each(lambda item: _with_calls(item, mend))


def mend_call_names(draft: Draft) -> bool:
    """A model may call a tool that does not exist, by a name that no engine takes back."""

    def mend(call: Item) -> Item:
        return call | {"name": short_name(_NOT_IN_A_NAME.sub("_", call.get("name") or "_"))}

    return draft.rewrite_each(lambda item: _with_calls(item, mend))


def drop_foreign_thinking(draft: Draft) -> bool:
    """A cloud model's thinking comes encrypted or summarised, which no local model can go on from."""

    def is_foreign(item: Item) -> bool:
        kinds = {part["type"] for part in parts_of(item)}
        return item.get("type") == "reasoning" and (kinds != {"reasoning_text"} or not text_of(item))

    return draft.rewrite(lambda items: [item for item in items if not is_foreign(item)])


def drop_item_fields(draft: Draft) -> bool:
    """None of these reaches the prompt, so the cache holds."""
    if draft.is_responses:
        return draft.rewrite_each(_only_prompt_fields)
    return draft.rewrite_each(_without_marks if draft.is_messages else _plain_chat_message)


def fill_empty_messages(draft: Draft) -> bool:
    def fill(item: Item) -> Item:
        name = content_name(item)
        needs_content = name in item or ("role" in item and not item.get("tool_calls"))
        says_something = isinstance(item.get(name), str) or not all(map(_says_nothing, parts_of(item)))
        is_empty = needs_content and not says_something and item.get("type") != "reasoning"
        return item | {name: ""} if is_empty else item

    return draft.rewrite_each(fill)


def translate_unknown_items(draft: Draft) -> bool:
    """A free-form call and its result become ordinary ones. The records of a cloud's own tools go."""

    def translate(items: list[Item]) -> Iterator[Item]:
        for item in items:
            kind = item.get("type") or "message"
            if kind in _PROMPT_FIELDS:
                yield item
            elif kind in PICTURES | DOCUMENTS:
                yield draft.message("user", [item])
            elif kind == "custom_tool_call":
                arguments = msgspec.json.encode({"input": item.get("input")}).decode()
                yield _only_prompt_fields(item | {"type": "function_call", "arguments": arguments})
            elif kind == "custom_tool_call_output":
                yield _only_prompt_fields(item | {"type": "function_call_output"})

    return draft.is_responses and draft.rewrite(lambda items: list(translate(items)))


def _with_calls(item: Item, change: Callable[[Item], Item]) -> Item:
    """The item with each of its calls changed. A call has a `name`, and `arguments` or an `input`."""
    if item.get("type") == "function_call":
        return change(item)
    if item.get("tool_calls"):
        return item | {
            "tool_calls": [each | {"function": change(each["function"])} for each in item["tool_calls"]]
        }
    if item.get("role") == "assistant" and (parts := parts_of(item)):
        return item | {"content": [change(part) if part["type"] == "tool_use" else part for part in parts]}
    return item


def _only_prompt_fields(item: Item) -> Item:
    kind = item.get("type") or "message"
    if kind not in _PROMPT_FIELDS:
        return item
    required = {"type": kind, "summary": []} if kind == "reasoning" else {"type": kind}
    return required | {name: item[name] for name in _PROMPT_FIELDS[kind] if name in item}


def _plain_chat_message(item: Item) -> Item:
    extras = ["name", "audio"]
    if not item.get("tool_calls"):
        extras.append("tool_calls")
    if item.get("reasoning_content"):
        extras.append("reasoning")
    return without(item, *extras)


def _without_marks(item: Item) -> Item:
    """Engines take at most four of Anthropic's cache marks, and none on thinking."""
    parts = [without(part, "cache_control") for part in parts_of(item)]
    return item | {"content": parts} if parts else item


def _says_nothing(part: Item) -> bool:
    return part["type"] == "redacted_thinking" or part.get("text", part.get("thinking")) == ""
