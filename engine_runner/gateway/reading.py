"""Reads a request of any of the three APIs in one pass, and keeps only hashes of what it says."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import msgspec
from msgspec import Raw, Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.gateway.identity import Evidence, identify
from engine_runner.protocol.identity import OWN_FIELD, Identity
from engine_runner.protocol.request import MESSAGES, RESPONSES, Prompt, Request

INSTRUCTING = ("system", "developer")
_NOTHING = Raw(b"null")
_NO_TOOLS = (b"null", b"[]")
_NO_CHOICE = re.compile(rb'"none"')
_NAMESPACE = re.compile(rb'"type":\s*"namespace"')
_CACHE_MARK = re.compile(rb',\s*"cache_control":\s*\{[^{}]*\}|"cache_control":\s*\{[^{}]*\},\s*')
_ASIDE_WITHIN_BYTES = 600
_NO_TEXT = (b"null", b'""')
_FIRST_MESSAGES = 4
_WORTH_CACHING_BYTES = 4096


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

    @property
    def holds_thinking(self) -> bool:
        if self.type == "reasoning" or bytes(memoryview(self.reasoning_content)[:5]) not in _NO_TEXT:
            return True
        opening = _opening_of(self) if self.role == "assistant" else b""
        return b'"thinking"' in opening or b"<think>" in opening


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
    store: Raw = _NOTHING
    own_field: Raw = msgspec.field(name=OWN_FIELD, default=Raw())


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
    """All that is known of a request. Of a body that cannot be read, that is only who sent it."""
    client = client_name(headers.get("User-Agent", ""))
    request = Request(route=route, client=client, body=body, headers=headers, generates=generates)
    prompt = None
    try:
        parts = _read_body(body)
        messages = parts.messages or parts.input or []
        if isinstance(messages, str):
            messages = [Message("user", content=Raw(msgspec.json.encode(messages)))]
        if generates and messages:
            identity = _identity(request, parts, messages)
            prompt = _prompt(parts, messages, identity, marks_cache=route == MESSAGES)
    except UNREADABLE:
        return request
    needed_repairs = set(_needed_repairs(parts, messages))
    if _drops_thinking(request, prompt, parts):
        needed_repairs.add("unkept_thinking")
    return replace(
        request,
        prompt=prompt,
        model=parts.model,
        previous_response_id=parts.previous_response_id,
        reply_limit=parts.max_tokens or parts.max_completion_tokens or parts.max_output_tokens,
        needed_repairs=frozenset(needed_repairs),
    )


def _identity(request: Request, parts: _Body, messages: Sequence[Message]) -> Identity:
    first = [each for each in messages[:_FIRST_MESSAGES] if not each.is_reply]
    instructions = [each.content for each in first if each.role in INSTRUCTING]
    tools = bytes(parts.tools)
    evidence = Evidence(
        client=request.client,
        headers=request.headers,
        own_field=bytes(parts.own_field),
        tools=b"" if tools in _NO_TOOLS else tools,
        instructions=[bytes(each) for each in (parts.system, parts.instructions, *instructions)],
        first_messages=[bytes(each.content) for each in first if each.role == "user"],
    )
    return identify(evidence)


def _prompt(parts: _Body, messages: Sequence[Message], identity: Identity, *, marks_cache: bool) -> Prompt:
    content = _without_cache_marks if marks_cache else bytes
    opening = next((at for at, each in enumerate(messages) if each.role not in INSTRUCTING), len(messages))
    sums = [
        _checksum(
            each.role.encode(),
            content(each.content),
            each.reasoning_content,
            each.tool_calls,
            each.arguments,
            each.output,
        )
        for each in messages
    ]
    dialogue = messages[opening:]
    replies = frozenset(at for at, each in enumerate(dialogue) if each.is_reply)
    tools = _tools_in_the_prompt(parts, marks_cache=marks_cache)
    last = messages[-1]
    return Prompt(
        effort=_effort_checksum(parts),
        tools=_checksum(tools),
        system=_checksum(content(parts.system), parts.instructions, ascii(sums[:opening]).encode()),
        messages=tuple(sums[opening:]),
        before_last_reply=max((at for at in replies if at - 1 not in replies), default=0),
        has_tools=tools not in _NO_TOOLS,
        has_replies=bool(replies),
        ends_with_user=last.role == "user" and b'"tool_result"' not in _opening_of(last),
        aside=_aside(last),
        identity=identity,
        replies=replies,
        thoughts=frozenset(at for at in replies if dialogue[at].holds_thinking),
    )


def _checksum(*pieces: bytes | Raw) -> int:
    """Two prompts that are taken for the same cost only a cold turn, as the engine compares their tokens."""
    value = 0
    for piece in pieces:
        value = zlib.crc32(piece, value)
    return value


def _effort_checksum(parts: _Body) -> int:
    nested = ((parts.reasoning, "effort"), (parts.thinking, "type"), (parts.output_config, "effort"))
    return _checksum(
        parts.reasoning_effort,
        parts.enable_thinking,
        parts.preserve_thinking,
        parts.chat_template_kwargs,
        *((each or {}).get(key, _NOTHING) for each, key in nested),
    )


def _tools_in_the_prompt(parts: _Body, *, marks_cache: bool) -> bytes:
    """NInfer leaves the tools out of the prompt when none may be called."""
    if _NO_CHOICE.search(parts.tool_choice):
        return b"null"
    return _CACHE_MARK.sub(b"", parts.tools) if marks_cache else bytes(parts.tools)


def _drops_thinking(request: Request, prompt: Prompt | None, parts: _Body) -> bool:
    """Whether the model may think, and nothing shows that the client will send that thinking back."""
    if not prompt or prompt.thoughts or prompt.identity.agent or len(request.body) < _WORTH_CACHING_BYTES:
        return False
    has_chosen = parts.preserve_thinking != _NOTHING or b"thinking" in bytes(parts.chat_template_kwargs)
    # The engine keeps a stored response's thinking itself, and hands the choice down the whole chain.
    may_chain = request.route == RESPONSES and bytes(parts.store) != b"false" and not prompt.has_replies
    return not (has_chosen or may_chain or parts.previous_response_id or _turns_thinking_off(parts))


def _turns_thinking_off(parts: _Body) -> bool:
    stated = (
        parts.enable_thinking,
        parts.reasoning_effort,
        (parts.reasoning or {}).get("effort", _NOTHING),
        (parts.thinking or {}).get("type", _NOTHING),
    )
    return any(bytes(each) in (b"false", b'"none"', b'"disabled"') for each in stated)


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
    if parts.own_field:
        yield OWN_FIELD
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
