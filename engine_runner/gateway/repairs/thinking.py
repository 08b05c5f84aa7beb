"""The thinking level: the user's for a request that names none, in the fields that the build reads.

Qwen3.8's template writes the level into the prompt's first line. So a level must be the same at every turn of
a conversation, and on the routes that only count tokens.
"""

import re

from engine_runner.gateway.repairs.draft import Draft, raw
from engine_runner.gateway.repairs.table import repair_table
from engine_runner.gateway.repairs.tools import drop_field
from engine_runner.protocol.request import NO_THINKING

_IN_TEMPLATE = ("chat_template_kwargs", "reasoning_effort")
_LEVEL_FIELDS = (("reasoning_effort",), ("reasoning", "effort"), ("output_config", "effort"), _IN_TEMPLATE)


def set_level(draft: Draft, level: str | None) -> bool:
    """`level` is for a request that names none. What the request says always stands."""
    asked = draft.request.thinking
    facts = repair_table().thinking
    if asked.is_in_template:
        return False
    named = asked.named_level
    if draft.served.family in facts.in_template:
        level = named or _unless_contradicted(draft, level)
        return level is not None and _tell_template(draft, level)
    if named or (asked.is_constrained and draft.served.family in facts.constrained_without):
        return False
    level = _unless_contradicted(draft, level)
    return level is not None and _tell_api(draft, level)


def use_nearest_level(draft: Draft) -> bool:
    nearest = repair_table().thinking.nearest
    changed = False
    for name, *member in _LEVEL_FIELDS:
        value = draft.value(name)
        level = (value or {}).get(member[0]) if member else value
        if level in nearest:
            draft.fields[name] = raw(value | {member[0]: nearest[level]} if member else nearest[level])
            changed = True
    return changed


def drop_level(draft: Draft) -> bool:
    dropped = [drop_field(draft.fields, path) for path in _LEVEL_FIELDS]
    return any(dropped)


def leave_old_thinking_out(draft: Draft) -> bool:
    draft.fields["preserve_thinking"] = raw(False)
    return True


def _unless_contradicted(draft: Draft, level: str | None) -> str | None:
    return None if level == NO_THINKING and draft.request.thinking.is_on else level


def _tell_api(draft: Draft, level: str) -> bool:
    if level != NO_THINKING and _model_is(draft, repair_table().thinking.toggle_only_models):
        return False
    if draft.is_responses:
        _set(draft, "reasoning", {"effort": level})
    elif not draft.is_messages:
        _set(draft, "reasoning_effort", level)
    elif level == NO_THINKING:
        _set(draft, "thinking", {"type": "disabled"})
    else:
        _set(draft, "output_config", {"effort": level})
    return True


def _tell_template(draft: Draft, level: str) -> bool:
    facts = repair_table().thinking
    if level == NO_THINKING:
        _set(draft, "chat_template_kwargs", {"enable_thinking": False})
        return True
    if _model_is(draft, facts.toggle_only_models):
        return False
    if _model_is(draft, facts.nearest_for_models):
        level = facts.nearest.get(level, level)
    _set(draft, "chat_template_kwargs", {"reasoning_effort": level})
    return True


def _set(draft: Draft, name: str, value: str | dict[str, object]) -> None:
    if name not in draft.request.thinking.fields:
        draft.add(name, value)
    else:
        draft.fields[name] = raw((draft.value(name) or {}) | value if isinstance(value, dict) else value)


def _model_is(draft: Draft, pattern: str) -> bool:
    return re.search(pattern, f"{draft.served.model_id} {draft.served.model_name}", re.IGNORECASE) is not None
