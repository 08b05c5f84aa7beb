"""`Draft`: a request's body while it is being repaired. What no repair changes keeps its bytes."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from engine_runner.gateway.body import NOTHING, is_list, whole_characters
from engine_runner.protocol.request import MESSAGES, RESPONSES, Request
from engine_runner.protocol.serving import Served

Fields = dict[str, Raw]
Item = dict[str, Any]
"""A message, an item of the Responses API, or one part of their content."""

_read_fields = msgspec.json.Decoder(Fields).decode
read_items = msgspec.json.Decoder(list[Raw]).decode


class Repaired(Struct, frozen=True):
    """A body as it is to be passed on, and the names of the repairs that changed it."""

    body: bytes
    repairs: tuple[str, ...] = ()


def read_fields(body: bytes | Raw) -> Fields:
    """The members of a JSON object, each still as its bytes."""
    try:
        return _read_fields(body)
    except msgspec.DecodeError:
        return _read_fields(whole_characters(bytes(body)))


def raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))


class Draft:
    """The body is taken apart only when a repair asks for its fields."""

    def __init__(self, request: Request, served: Served) -> None:
        self.request = request
        self.served = served
        self.is_responses = request.route.startswith(RESPONSES)
        self.is_messages = request.route.startswith(MESSAGES)
        self.history_name = "input" if self.is_responses else "messages"
        self._body = request.body
        self._fields: Fields | None = None

    @property
    def fields(self) -> Fields:
        if self._fields is None:
            self._fields = read_fields(self._body)
        return self._fields

    def value(self, name: str) -> Any:
        """A field's value, or None."""
        return msgspec.json.decode(self.fields.get(name, b"null"))

    def add(self, name: str, value: object) -> None:
        """Add a field that the request does not have, which needs no reading of the others."""
        if self._fields is None:
            members = memoryview(self._body)[: self._body.rindex(b"}")]
            self._body = b"".join((members, b",", msgspec.json.encode({name: value})[1:]))
        else:
            self._fields[name] = raw(value)

    def rewrite(self, change: Callable[[list[Item]], list[Item]], name: str = "") -> bool:
        """Change a list, the history unless `name` says another. Tells whether anything changed.

        `change` alters none of the items that it is given. Those that it hands back keep their bytes.
        """
        name = name or self.history_name
        if not is_list(self.fields.get(name, NOTHING)):
            return False
        written = read_items(self.fields[name])
        before = [msgspec.json.decode(item) for item in written]
        after = change(before)
        if after == before:
            return False
        kept = dict(zip(map(id, before), written, strict=True))
        self.fields[name] = raw([kept.get(id(item), item) for item in after])
        return True

    def rewrite_each(self, change: Callable[[Item], Item], name: str = "") -> bool:
        def each(items: list[Item]) -> list[Item]:
            return [item if (changed := change(item)) == item else changed for item in items]

        return self.rewrite(each, name)

    def text_part(self, text: str, role: str | None = "user") -> Item:
        if not self.is_responses:
            return {"type": "text", "text": text}
        return {"type": "output_text" if role == "assistant" else "input_text", "text": text}

    def message(self, role: str, content: str | list[Item]) -> Item:
        parts = [self.text_part(content, role)] if isinstance(content, str) else content
        return {**({"type": "message"} if self.is_responses else {}), "role": role, "content": parts}

    def finished(self) -> bytes:
        return self._body if self._fields is None else msgspec.json.encode(self._fields)


def without(item: Item, *names: str) -> Item:
    return {name: value for name, value in item.items() if name not in names}


def is_result(item: Item) -> bool:
    """Whether it is a tool's result, on any of the three APIs."""
    return item.get("role") == "tool" or item.get("type") in ("function_call_output", "tool_result")


def content_name(item: Item) -> str:
    return "output" if item.get("type") == "function_call_output" else "content"


def parts_of(item: Item) -> list[Item]:
    """Empty where its content is plain text, or missing."""
    content = item.get(content_name(item))
    return content if isinstance(content, list) else []


def text_of(item: Item) -> str:
    """All the text in its content."""
    content = item.get(content_name(item))
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in parts_of(item) if "text" in part)
