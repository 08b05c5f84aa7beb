"""Reads the markup in which Qwen writes tool calls.

The markup has no way to escape its own tags. A value that shows them, as in a file that documents the
format, can therefore look like the end of one parameter and the start of another. Such text has more than one
reading, and is refused here.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

import msgspec

WRAPPER = "<tool_call>"
OPENINGS = (WRAPPER, "<function=")
CLOSINGS = ("</tool_call>", "</function>")
OPENING = re.compile("|".join(OPENINGS))

_LIKE_A_CALL = re.compile(r"<tool_call>\s*(?:[<{]|\Z)|<function=[^<>\s]*(?:>\s*)?(?:<|\Z)")
_HEADER = re.compile(r"(?:<tool_call>\s*)?<function=([^<>\s]+)>\s*")
_PARAMETER = re.compile(
    r"<parameter=([^<>\n]+)>\n?(.*?)\n?</parameter>\s*(?=<parameter=|</function>)", re.DOTALL
)
_FOOTER = re.compile(r"</function>\s*(?:</tool_call>\s*)?")
_AS_JSON = re.compile(r"<tool_call>\s*(\{.*?\})\s*</tool_call>\s*", re.DOTALL)
_INNER_TAG = re.compile(r"<(?:parameter|function)=")
_INNER_TAG_LINE = re.compile(r"^\s{0,16}<(?:parameter|function)=", re.MULTILINE)


class Doubt(Exception):
    """The text looks like a call, but is not surely one that may be made. It never quotes the text."""


@dataclass(frozen=True)
class WrittenCall:
    """A call as the model wrote it, before it is held against its tool's schema."""

    name: str
    values: dict[str, Any]
    is_typed: bool
    """It was written as JSON. In the other form every value is text."""


def shows_tags(value: Any) -> bool:
    """Whether a value opens a tag of the markup, so that the next closing tag may be its own."""
    return isinstance(value, str) and bool(_INNER_TAG.search(value))


def read_calls(markup: str) -> list[WrittenCall]:
    """The calls that make up the whole text, or none if it only names a tag or has words after a call.

    Raises `Doubt` if a call is broken, or has more than one reading.
    """
    calls = []
    at = 0
    while at < len(markup):
        if not _LIKE_A_CALL.match(markup, at):
            return []
        if as_json := _AS_JSON.match(markup, at):
            calls.append(_read_json_call(as_json[1]))
            at = as_json.end()
        else:
            call, at = _read_tagged_call(markup, at)
            calls.append(call)
    return calls


def read_json(text: str) -> Any:
    """The value of a JSON text. Raises ValueError if it has a key twice, or cannot be passed on exactly."""
    try:
        json.loads(text, object_pairs_hook=_refuse_repeated_keys)
        return msgspec.json.decode(text)  # unlike json, it refuses NaN, 1e999 and half a surrogate pair
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError from error


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise ValueError


def _read_json_call(text: str) -> WrittenCall:
    try:
        call = read_json(text)
    except ValueError:
        raise Doubt("its JSON has no single reading") from None
    match call:
        case {"name": str(name), "arguments": dict(arguments)}:
            return WrittenCall(name, arguments, is_typed=True)
    raise Doubt("it lacks a name or arguments")


def _read_tagged_call(markup: str, at: int) -> tuple[WrittenCall, int]:
    """The call that begins at `at`, and where it ends."""
    header = _HEADER.match(markup, at)
    if not header:
        raise Doubt("its beginning is broken")
    values: dict[str, str] = {}
    at = header.end()
    while parameter := _PARAMETER.match(markup, at):
        name, value = parameter.groups()
        if name in values:
            raise Doubt("it gives a parameter twice")
        if _INNER_TAG_LINE.search(value):
            raise Doubt("a value holds the start of another")
        values[name] = value
        at = parameter.end()
    footer = _FOOTER.match(markup, at)
    if not footer:
        raise Doubt("it is not closed")
    return WrittenCall(header[1], values, is_typed=False), footer.end()
