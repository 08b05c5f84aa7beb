"""Reads a request of any of the three APIs in one pass, and keeps only hashes of what it says."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.gateway.body import INSTRUCTING, NOTHING, Body, Message, whole_characters
from engine_runner.gateway.digests import CACHE_MARK, Digest, checksum, digests_of, without_cache_marks
from engine_runner.gateway.identity import Evidence, identify
from engine_runner.gateway.shapes import asked_thinking, shapes_in
from engine_runner.protocol.agents import ThinkingLevel
from engine_runner.protocol.identity import Identity
from engine_runner.protocol.request import MESSAGES, NO_THINKING, RESPONSES, AskedThinking, Prompt, Request

_NO_TOOLS = (b"null", b"[]")
_NO_CHOICE = re.compile(rb'"none"')
_FIRST_MESSAGES = 4
_WORTH_CACHING_BYTES = 4096


_read_body = msgspec.json.Decoder(Body).decode


@lru_cache(maxsize=32)
def client_name(user_agent: str) -> str:
    """The first product of a User-Agent header, without its version."""
    product = "".join(filter(str.isprintable, user_agent[:200])).strip().partition(" ")[0]
    return re.sub(r"/v?\d.*", "", product)[:40] or "unknown"


def read_request(
    route: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    method: str = "POST",
    target: str = "",
    generates: bool = True,
    level: ThinkingLevel | None = None,
) -> Request:
    """All that is known of a request. Of a body that cannot be read, that is only who sent it.

    `level` is the user's thinking level, for a request that names none.
    """
    client = client_name(headers.get("User-Agent", ""))
    request = Request(
        route=route,
        client=client,
        method=method,
        target=target,
        body=body,
        headers=headers,
        generates=generates,
    )
    default = NO_THINKING if level == "off" else level
    with contextlib.suppress(*UNREADABLE):
        return _with_content(request, _read_body(body), default, set())
    with contextlib.suppress(*UNREADABLE):
        return _with_content(request, _read_body(whole_characters(body)), default, {"half_character"})
    return request


def _with_content(request: Request, parts: Body, level: str | None, needed_repairs: set[str]) -> Request:
    messages = parts.messages or parts.input or []
    if isinstance(messages, str):
        messages = [Message("user", content=Raw(msgspec.json.encode(messages)))]
    thinking = asked_thinking(parts, messages, level) if messages else AskedThinking()
    digests = digests_of(messages, marks_cache=request.route == MESSAGES)
    prompt = _prompt(request, parts, messages, digests, thinking) if request.generates and messages else None
    needed_repairs.update(shapes_in(parts, messages, digests, thinking))
    if (thinking.named_level or level) != NO_THINKING and _drops_thinking(request, prompt, parts):
        needed_repairs.add("unkept_thinking")
    return replace(
        request,
        prompt=prompt,
        model=parts.model,
        previous_response_id=parts.previous_response_id,
        reply_limit=parts.max_tokens or parts.max_completion_tokens or parts.max_output_tokens,
        has_stop_strings=parts.stop is not NOTHING or parts.stop_sequences is not NOTHING,
        thinking=thinking,
        needed_repairs=frozenset(needed_repairs),
    )


def _identity(request: Request, parts: Body, messages: Sequence[Message]) -> Identity:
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


def _prompt(
    request: Request,
    parts: Body,
    messages: Sequence[Message],
    digests: Sequence[Digest],
    thinking: AskedThinking,
) -> Prompt:
    marks_cache = request.route == MESSAGES
    system = without_cache_marks(parts.system) if marks_cache else parts.system
    opening = next((at for at, each in enumerate(messages) if each.role not in INSTRUCTING), len(messages))
    sums = [each.checksum for each in digests]
    dialogue = digests[opening:]
    replies = frozenset(at for at, each in enumerate(dialogue) if each.is_reply)
    tools = _tools_in_the_prompt(parts, marks_cache=marks_cache)
    last = messages[-1]
    questions = (at for at in range(len(messages), opening, -1) if _is_question(messages[at - 1]))
    return Prompt(
        effort=_effort_checksum(parts, thinking),
        tools=checksum(tools),
        system=checksum(system, parts.instructions, ascii(sums[:opening]).encode()),
        messages=tuple(sums[opening:]),
        before_last_reply=max((at for at in replies if at - 1 not in replies), default=0),
        has_tools=tools not in _NO_TOOLS,
        has_replies=bool(replies),
        ends_with_user=_is_question(last),
        aside=_aside(last),
        identity=_identity(request, parts, messages),
        replies=replies,
        thoughts=frozenset(at for at in replies if dialogue[at].holds_thinking),
        through_last_question=next(questions, opening) - opening,
        thinking_is_off=(thinking.named_level or thinking.default) == NO_THINKING,
    )


def _is_question(message: Message) -> bool:
    """Whether the user wrote it. On the Messages API, a tool's result has the user's role too."""
    return message.role == "user" and b'"tool_result"' not in message.opening


def _effort_checksum(parts: Body, thinking: AskedThinking) -> int:
    """Of the level that the model gets, wherever that comes from."""
    level = thinking.named_level or thinking.default or ""
    return checksum(level.encode(), parts.preserve_thinking, parts.chat_template_kwargs)


def _tools_in_the_prompt(parts: Body, *, marks_cache: bool) -> bytes:
    """NInfer leaves the tools out of the prompt when none may be called."""
    if _NO_CHOICE.search(parts.tool_choice):
        return b"null"
    return CACHE_MARK.sub(b"", parts.tools) if marks_cache else bytes(parts.tools)


def _drops_thinking(request: Request, prompt: Prompt | None, parts: Body) -> bool:
    """Whether the model may think, and nothing shows that the client will send that thinking back."""
    if not prompt or prompt.thoughts or prompt.identity.agent or len(request.body) < _WORTH_CACHING_BYTES:
        return False
    has_chosen = parts.preserve_thinking != NOTHING or b"thinking" in bytes(parts.chat_template_kwargs)
    # The engine keeps a stored response's thinking itself, and hands the choice down the whole chain.
    may_chain = request.route == RESPONSES and bytes(parts.store) != b"false" and not prompt.has_replies
    return not (has_chosen or may_chain or parts.previous_response_id)


def _aside(last: Message) -> str | None:
    opening = last.opening
    if last.role == "tool" or b'"tool_result"' in opening:  # a file that was read may quote a phrase
        return None
    for kind, phrases in _asides().items():
        for phrase in phrases:
            if phrase.encode() in opening:
                return kind
    return None


@cache
def _asides() -> dict[str, tuple[str, ...]]:
    return load_resource("asides.yaml", dict[str, tuple[str, ...]])
