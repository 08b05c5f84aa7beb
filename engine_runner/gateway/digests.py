"""`Digest`: all that the gateway needs to know of one message, without its text.

An agent sends the same messages again at every turn, with a few more. So each is examined once, and then
found again by a hash of its bytes.
"""

import re
import zlib
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Raw, Struct

from engine_runner.formats.json_values import UNREADABLE, decoded
from engine_runner.gateway.body import DOCUMENTS, NOTHING, PICTURES, PLAIN_PARTS, VIDEOS, Message, is_list

CACHE_MARK = re.compile(rb',\s*"cache_control":\s*\{[^{}]*\}|"cache_control":\s*\{[^{}]*\},\s*')
_MOST_REMEMBERED = 4096


class Digest(Struct, frozen=True, gc=False):
    checksum: int
    is_reply: bool
    holds_thinking: bool
    shapes: tuple[str, ...]
    """The repairs that some build would need for it, by their names in resources/repairs.yaml."""


class _Part(Struct, gc=False):
    type: str = ""
    text: Raw = NOTHING
    content: Raw = NOTHING


class _Function(Struct, gc=False):
    arguments: Raw = NOTHING


class _Call(Struct, gc=False):
    function: _Function | None = None


_read_parts = msgspec.json.Decoder(list[_Part]).decode
_read_calls = msgspec.json.Decoder(list[_Call] | None).decode
_remembered: dict[bool, dict[int, Digest]] = {False: {}, True: {}}


def digests_of(messages: Sequence[Message], *, marks_cache: bool) -> list[Digest]:
    """`marks_cache` is for Anthropic's API, whose cache marks are no part of the prompt."""
    known = _remembered[marks_cache]
    if len(known) > _MOST_REMEMBERED:
        known.clear()
    keys = map(hash, map(msgspec.json.encode, messages))
    return [
        known.get(key) or known.setdefault(key, _digest(message, marks_cache=marks_cache))
        for key, message in zip(keys, messages, strict=True)
    ]


def checksum(*pieces: bytes | Raw) -> int:
    """Two prompts that are taken for the same cost only a cold turn, as the engine compares their tokens."""
    value = 0
    for piece in pieces:
        value = zlib.crc32(piece, value)
    return value


def without_cache_marks(content: Raw) -> bytes:
    """Anthropic's clients move these marks from turn to turn, and wrap a text in a block to carry one."""
    parts = _parts_in(content)
    if len(parts) == 1 and parts[0].type == "text":
        return bytes(parts[0].text)
    text = bytes(content)
    return CACHE_MARK.sub(b"", text) if parts and b'"cache_control"' in text else text


def shapes_in_content(content: Raw, *, is_result: bool = False) -> Iterator[str]:
    for part in _parts_in(content):
        if part.type == "tool_result":
            yield from shapes_in_content(part.content, is_result=True)
        elif part.type in PICTURES:
            yield from ("picture", "picture_detail", *(["tool_picture"] if is_result else []))
        elif part.type in DOCUMENTS:
            yield "document"
        elif part.type not in PLAIN_PARTS:
            yield from ("unknown_part", *(["picture"] if part.type in VIDEOS else []))


def _digest(message: Message, *, marks_cache: bool) -> Digest:
    content = without_cache_marks(message.content) if marks_cache else message.content
    rest = (message.reasoning_content, message.tool_calls, message.arguments, message.output)
    is_reply = message.is_reply
    return Digest(
        checksum(message.role.encode(), content, *rest),
        is_reply,
        is_reply and message.holds_thinking,
        tuple(set(_shapes(message))),
    )


def _shapes(message: Message) -> Iterator[str]:
    is_result = message.role == "tool" or message.output is not NOTHING
    content = message.content if message.output is NOTHING else message.output
    if is_list(content):
        yield from shapes_in_content(content, is_result=is_result)
        if is_result:
            yield "tool_text"
    if not all(map(_is_whole, _arguments_of_calls(message))):
        yield "cut_call"


def _arguments_of_calls(message: Message) -> list[Raw]:
    if message.type == "function_call":
        return [message.arguments]
    if message.tool_calls is NOTHING:
        return []
    return [call.function.arguments for call in _read_calls(message.tool_calls) or () if call.function]


def _is_whole(arguments: Raw) -> bool:
    text = msgspec.json.decode(arguments)
    return isinstance(text, str) and isinstance(decoded(text.encode()), dict)


def _parts_in(content: Raw) -> list[_Part]:
    try:
        return _read_parts(content) if is_list(content) else []
    except UNREADABLE:  # a list of something else, which the engine will refuse
        return []
