"""Reads a request of any of the three APIs in one pass, and keeps only hashes of what it says."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import msgspec
from msgspec import Raw, Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.protocol.request import MESSAGES, Notes, Prompt, Request

INSTRUCTING = ("system", "developer")
_SALT = secrets.randbits(60)
_NOTHING = Raw(b"null")
_NO_TOOLS = (b"null", b"[]")
_NO_CHOICE = re.compile(rb'"none"')
_NAMESPACE = re.compile(rb'"type":\s*"namespace"')
_CACHE_MARK = re.compile(rb',\s*"cache_control":\s*\{[^{}]*\}|"cache_control":\s*\{[^{}]*\},\s*')
_ASIDE_WITHIN_BYTES = 600


class Message(Struct, gc=False):
    """A message, or an item of the Responses API. Ids are left out, as they are no part of the prompt."""

    role: str = ""
    type: str = ""
    content: Raw = _NOTHING
    reasoning_content: Raw = _NOTHING
    tool_calls: Raw = _NOTHING
    arguments: Raw = _NOTHING
    output: Raw = _NOTHING

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" or self.type in ("function_call", "reasoning")


class _Body(Struct):
    model: str | None = None
    messages: list[Message] = []
    input: list[Message] | str | None = None
    system: Raw = _NOTHING
    instructions: Raw = _NOTHING
    tools: Raw = _NOTHING
    tool_choice: Raw = _NOTHING
    previous_response_id: str | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    max_output_tokens: int | None = None
    reasoning_effort: Raw = _NOTHING
    enable_thinking: Raw = _NOTHING
    preserve_thinking: Raw = _NOTHING
    chat_template_kwargs: Raw = _NOTHING
    reasoning: dict[str, Raw] | None = None
    thinking: dict[str, Raw] | None = None
    output_config: dict[str, Raw] | None = None


class _Block(Struct, gc=False):
    type: str = ""
    text: Raw = _NOTHING


_read_body = msgspec.json.Decoder(_Body).decode
_read_blocks = msgspec.json.Decoder(list[_Block]).decode


def client_name(user_agent: str) -> str:
    """The first product of a User-Agent header, without its version."""
    product = "".join(filter(str.isprintable, user_agent[:200])).strip().partition(" ")[0]
    return re.sub(r"/v?\d.*", "", product)[:40] or "unknown"


def read_request(route: str, headers: Mapping[str, str], body: bytes, *, generates: bool = True) -> Request:
    request = Request(
        Notes(client_name(headers.get("User-Agent", "")), route, len(body)), body, headers, generates
    )
    try:
        parts = _read_body(body)
        messages = parts.messages or parts.input or []
        if isinstance(messages, str):
            messages = [Message("user", content=Raw(msgspec.json.encode(messages)))]
        request.prompt = (
            _prompt(parts, messages, marks_cache=route == MESSAGES) if generates and messages else None
        )
    except UNREADABLE:
        return request
    request.model, request.previous_response_id = parts.model, parts.previous_response_id
    request.reply_limit = parts.max_tokens or parts.max_completion_tokens or parts.max_output_tokens
    request.needed_repairs = frozenset(_needed_repairs(parts, messages))
    return request


def _prompt(parts: _Body, messages: Sequence[Message], *, marks_cache: bool) -> Prompt:
    content = _without_cache_marks if marks_cache else bytes
    opening = next(
        (at for at, message in enumerate(messages) if message.role not in INSTRUCTING), len(messages)
    )
    hashes = [
        hash(
            (
                *(_SALT, each.role, content(each.content)),
                *map(bytes, (each.reasoning_content, each.tool_calls, each.arguments, each.output)),
            )
        )
        for each in messages
    ]
    effort = (
        parts.reasoning_effort,
        parts.enable_thinking,
        parts.preserve_thinking,
        parts.chat_template_kwargs,
    )
    nested = ((parts.reasoning, "effort"), (parts.thinking, "type"), (parts.output_config, "effort"))
    # NInfer leaves the tools out of the prompt when none may be called.
    tools = (
        b"null"
        if _NO_CHOICE.search(parts.tool_choice)
        else _CACHE_MARK.sub(b"", parts.tools)
        if marks_cache
        else bytes(parts.tools)
    )
    last = messages[-1]
    return Prompt(
        effort=hash(
            (_SALT, *map(bytes, effort), *(bytes((each or {}).get(key, _NOTHING)) for each, key in nested))
        ),
        tools=hash((_SALT, tools)),
        system=hash((_SALT, content(parts.system), bytes(parts.instructions), *hashes[:opening])),
        messages=tuple(hashes[opening:]),
        before_last_reply=max(
            0,
            next(
                (
                    at
                    for at in reversed(range(1, len(messages)))
                    if messages[at].is_reply and not messages[at - 1].is_reply
                ),
                0,
            )
            - opening,
        ),
        has_tools=tools not in _NO_TOOLS,
        has_replies=any(message.is_reply for message in messages),
        ends_with_user=last.role == "user" and b'"tool_result"' not in _opening_of(last),
        aside=_aside(last),
    )


def _without_cache_marks(content: Raw) -> bytes:
    """Anthropic's clients move these marks from turn to turn, and wrap a text in a block to carry one."""
    text = bytes(content)
    if not text.startswith(b"["):
        return text
    if len(blocks := _read_blocks(text)) == 1 and blocks[0].type == "text":
        return bytes(blocks[0].text)
    return _CACHE_MARK.sub(b"", text) if b'"cache_control"' in text else text


def _opening_of(message: Message) -> bytes:
    return bytes(memoryview(message.content)[:_ASIDE_WITHIN_BYTES])


def _aside(last: Message) -> str | None:
    opening = _opening_of(last)
    if last.role == "tool" or b'"tool_result"' in opening:  # a file that was read may quote a phrase
        return None
    return next(
        (kind for kind, phrases in _asides().items() if any(p.encode() in opening for p in phrases)), None
    )


@cache
def _asides() -> dict[str, tuple[str, ...]]:
    return load_resource("asides.yaml", dict[str, tuple[str, ...]])


def _needed_repairs(parts: _Body, messages: Sequence[Message]) -> Iterator[str]:
    results = (each.content if each.role == "tool" else each.output for each in messages)
    if any(bytes(memoryview(result)[:1]) == b"[" for result in results):
        yield "tool_text"
    instructions = sum(message.role in INSTRUCTING for message in messages[:2])
    if instructions + (bytes(parts.instructions)[:1] == b'"') > 1:
        yield "leading_system"
    if parts.input and _NAMESPACE.search(parts.tools):
        yield "namespace_tools"
    efforts = (
        parts.reasoning_effort,
        *((each or {}).get("effort") for each in (parts.reasoning, parts.output_config)),
    )
    yield from (f"effort:{msgspec.json.decode(raw)}" for raw in efforts if raw and bytes(raw)[:1] == b'"')
