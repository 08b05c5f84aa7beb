"""Finds the shapes in a request that some builds refuse, and what it says about thinking."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from engine_runner.formats.json_values import field_at
from engine_runner.gateway.body import INSTRUCTING, NOTHING, Body, Message
from engine_runner.gateway.digests import Digest, shapes_in_content
from engine_runner.protocol.identity import OWN_FIELD
from engine_runner.protocol.request import NO_THINKING, AskedThinking

_NAMESPACE = re.compile(rb'"type":\s*"namespace"')
_QWEN_LEVELS = (None, NO_THINKING, "low", "medium", "xhigh")
_FREE_CHOICES = (None, "auto", "none")
_THINKING_FIELDS = ("reasoning_effort", "reasoning", "output_config", "thinking", "chat_template_kwargs")
_STATED_FIELDS = (*_THINKING_FIELDS, "enable_thinking", "tool_choice", "response_format", "text")


def shapes_in(
    parts: Body, messages: Sequence[Message], digests: Sequence[Digest], thinking: AskedThinking
) -> Iterator[str]:
    """By the names of their repairs in resources/repairs.yaml."""
    yield from {shape for digest in digests for shape in digest.shapes}
    yield from shapes_in_content(parts.system)
    yield from _in_instructions(parts, messages)
    if thinking.level not in _QWEN_LEVELS:
        yield "effort"
    if parts.input and _NAMESPACE.search(parts.tools):
        yield "namespace_tools"
    if parts.own_field:
        yield OWN_FIELD


def asked_thinking(parts: Body, messages: Sequence[Message], default: str | None) -> AskedThinking:
    stated = {
        name: msgspec.json.decode(value)
        for name in _STATED_FIELDS
        if (value := getattr(parts, name)) is not NOTHING
    }
    in_template = field_at(stated, "chat_template_kwargs", "reasoning_effort")
    levels = (
        in_template,
        stated.get("reasoning_effort"),
        field_at(stated, "reasoning", "effort"),
        field_at(stated, "output_config", "effort"),
    )
    return AskedThinking(
        level=next((level for level in levels if isinstance(level, str)), None),
        is_on=_switch(stated),
        default=default,
        is_in_template=in_template is not None,
        is_constrained=_is_constrained(stated) or messages[-1].role == "assistant",
        fields=frozenset(stated),
    )


def _in_instructions(parts: Body, messages: Sequence[Message]) -> Iterator[str]:
    places = [at for at, each in enumerate(messages) if each.role in INSTRUCTING]
    leading = sum(at == place for at, place in enumerate(places))
    if leading + (parts.instructions != NOTHING) > 1:
        yield "leading_system"
    if len(places) > (leading if parts.system == NOTHING else 0):
        yield "late_system"


def _switch(stated: dict[str, Any]) -> bool | None:
    if isinstance(kind := field_at(stated, "thinking", "type"), str):
        return kind not in ("disabled", "between_tools")
    switches = (stated.get("enable_thinking"), field_at(stated, "chat_template_kwargs", "enable_thinking"))
    return next((switch for switch in switches if isinstance(switch, bool)), None)


def _is_constrained(stated: dict[str, Any]) -> bool:
    formats = (
        field_at(stated, "response_format", "type"),
        field_at(stated, "text", "format", "type"),
        field_at(stated, "output_config", "format", "type"),
    )
    choice = field_at(stated, "tool_choice", "type") or stated.get("tool_choice")
    return choice not in _FREE_CHOICES or any(kind not in (None, "text") for kind in formats)
