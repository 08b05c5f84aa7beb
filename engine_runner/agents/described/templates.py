"""Fills in the placeholders of resources/agents.yaml."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from engine_runner.agents.base import Target
from engine_runner.agents.described.rows import AgentRow
from engine_runner.agents.edits import PROVIDER
from engine_runner.agents.omp.entry import OmpTarget
from engine_runner.agents.ownership import KeyPath

Facts = dict[str, Any]
Wishes = dict[KeyPath, Any]
_PLACEHOLDER = re.compile(r"<<(\w+)>>")
_CONDITION = "when"
_STATUS_LINE = "statusLine"
_LEAST_COMPACT_WINDOW = 100_000
"""Claude Code warns of a smaller one. It is told the real context too."""


def engine_facts(row: AgentRow, target: Target) -> Facts:
    """What the placeholders stand for, with the entries of all the models that a request can name."""
    models = {
        served.model_id: filled(row.model, model_facts(replace(target, served=served)))
        for served in (target.served, *target.others)
    }
    return model_facts(target) | {"models": list(models.values()), "models_by_id": models}


def model_facts(target: Target) -> Facts:
    served = target.served
    program, *arguments = shlex.split(target.key_command)
    engine = OmpTarget.like(target)
    has_levels = engine.has_efforts
    level = target.thinking if has_levels else None
    return {
        "endpoint": target.endpoint,
        "origin": target.endpoint.removesuffix("/v1"),
        "selector": target.selector,
        "key_command": target.key_command,
        "key_program": program,
        "key_arguments": arguments,
        "model": served.model_id,
        "model_name": served.model_name,
        "context": served.context_tokens,
        "context_text": str(served.context_tokens),
        "compact_window_text": str(max(served.context_tokens, _LEAST_COMPACT_WINDOW)),
        "output": served.max_output_tokens,
        "output_text": str(served.max_output_tokens),
        "thinking": served.thinking,
        "has_levels": has_levels,
        "level": level,
        "level_or_none": "none" if level == "off" else level,
        "level_unless_off": None if level == "off" else level,
        "false_if_off": False if level == "off" else None,
        "unset_if_off": "unset" if level == "off" else None,
        "keeps_one_conversation": engine.keeps_one_conversation,
        "vision": served.vision,
        "inputs": ["text", "image"] if served.vision else ["text"],
    }


def filled(template: Any, facts: Mapping[str, Any]) -> Any:
    """The template with its facts. A key goes if its fact is None, and a table if its `when` is false."""
    if isinstance(template, dict):
        if not filled(template.get(_CONDITION, True), facts):
            return None
        values = {key: filled(item, facts) for key, item in template.items() if key != _CONDITION}
        return {key: value for key, value in values.items() if value is not None or template[key] is None}
    if isinstance(template, list):
        return [filled(item, facts) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return facts[whole[1]]
    return _PLACEHOLDER.sub(lambda found: str(facts[found[1]]), template)


def leaves(
    values: dict[str, Any], path: KeyPath = (), *, whole: bool = True
) -> Iterator[tuple[KeyPath, Any]]:
    """Each value with its keys. With `whole`, our provider counts as one value.

    A status line always does. If the user changes a part of it, undo must leave them all of it.
    """
    for key, value in values.items():
        is_one_value = key == _STATUS_LINE or (whole and key == PROVIDER)
        if isinstance(value, dict) and not is_one_value:
            yield from leaves(value, (*path, key), whole=whole)
        else:
            yield (*path, key), value


def tables(wishes: Wishes) -> dict[str, Any]:
    """The reverse of `leaves`."""
    root: dict[str, Any] = {}
    for path, value in wishes.items():
        table = root
        for key in path[:-1]:
            table = table.setdefault(key, {})
        table[path[-1]] = value
    return root
