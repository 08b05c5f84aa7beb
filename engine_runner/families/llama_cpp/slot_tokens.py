"""Finds the tokens up to which a prompt is worth saving, with the server's own template and tokenizer.

A hybrid model's state cannot be cut back, so its saved file serves only a prompt that begins with every token
in it. A slot holds the opening of a reply and the reply too, and the next prompt may render those otherwise.
"""

from collections.abc import Sequence
from typing import Any

from engine_runner.families.saving import Ask
from engine_runner.formats.json_values import field_at
from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES

_SECONDS = 60
_COUNTING_ROUTES = {MESSAGES: "/v1/messages/count_tokens", RESPONSES: "/v1/responses/input_tokens"}


async def reply_opener(ask: Ask) -> list[int]:
    """The tokens with which every reply's turn begins. Empty if the template has none."""
    question = {"messages": [{"role": "user", "content": "a"}]}
    opened = await _rendered(ask, question)
    closed = await _rendered(ask, question | {"add_generation_prompt": False})
    if not (closed and opened.startswith(closed)):
        return []
    # What follows the first line depends on whether the model is to think.
    return await _tokens(ask, opened.removeprefix(closed).partition("\n")[0], opens_prompt=False)


def before_last_reply(tokens: Sequence[int], opener: Sequence[int]) -> Sequence[int]:
    """The tokens before the last opener; all of them if there is none."""
    starts = reversed(range(len(tokens) - len(opener) + 1)) if opener else ()
    return next((tokens[:at] for at in starts if tokens[at : at + len(opener)] == opener), tokens)


async def head_tokens(ask: Ask, route: str, fields: dict[str, Any]) -> list[int]:
    """The tokens before the first user message's text. `fields` has a system prompt and that one message.

    Empty if the server would render the request otherwise than its chat form, which alone it can show.
    """
    try:
        chat = _as_chat(route, fields)
    except (LookupError, TypeError, AttributeError):
        return []
    whole = await _tokens(ask, await _rendered(ask, chat))
    if route != CHAT:
        status, count = await ask("POST", _COUNTING_ROUTES[route], _SECONDS, fields)
        if status != 404 and field_at(count, "input_tokens") != len(whole):
            return []
    # Qwen's template refuses a prompt without a user message, so two that differ in it are compared.
    other_messages = [*chat["messages"][:-1], {"role": "user", "content": "#"}]
    other = await _tokens(ask, await _rendered(ask, chat | {"messages": other_messages}))
    shared = next((at for at, (a, b) in enumerate(zip(whole, other, strict=False)) if a != b), 0)
    return whole[: max(0, shared - 1)]  # the last one could merge with a real message's first character


def _as_chat(route: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The request as llama-server converts it for its template."""
    if route == CHAT:
        return fields
    if route == MESSAGES:
        system = _joined(fields.get("system") or "")
        items = fields["messages"]
        functions = [each | {"parameters": each["input_schema"]} for each in fields.get("tools") or ()]
    else:
        system = fields.get("instructions") or ""
        items = fields["input"]
        functions = [each for each in fields.get("tools") or () if each.get("type") == "function"]
    messages = [{"role": each["role"], "content": _text_parts(each["content"])} for each in items]
    chat: dict[str, Any] = {
        "messages": [{"role": "system", "content": system}, *messages] if system else messages
    }
    if functions:
        chat["tools"] = [{"type": "function", "function": each} for each in functions]
    if effort := field_at(fields, "reasoning", "effort"):
        chat["reasoning_effort"] = effort
    return chat | {"chat_template_kwargs": fields.get("chat_template_kwargs") or {}}


def _joined(content: str | list[dict[str, str]]) -> str:
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _text_parts(content: str | list[dict[str, str]]) -> str | list[dict[str, str]]:
    return (
        content if isinstance(content, str) else [{"type": "text", "text": part["text"]} for part in content]
    )


async def _rendered(ask: Ask, chat: dict[str, Any]) -> str:
    _, reply = await ask("POST", "/apply-template", _SECONDS, chat)
    prompt = field_at(reply, "prompt")
    return prompt if isinstance(prompt, str) else ""


async def _tokens(ask: Ask, text: str, *, opens_prompt: bool = True) -> list[int]:
    _, reply = await ask("POST", "/tokenize", _SECONDS, {"content": text, "add_special": opens_prompt})
    tokens = field_at(reply, "tokens")
    return tokens if text and isinstance(tokens, list) else []
