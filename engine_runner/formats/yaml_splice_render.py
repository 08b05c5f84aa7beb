"""Values as YAML text that YAML 1.1 and 1.2 readers understand alike."""

import re
from typing import Any

import yaml

_PLAIN = re.compile(r"[A-Za-z/][A-Za-z0-9_./+-]*([: ][A-Za-z0-9_./+-]+)*")
_RESERVED = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})
_LONGEST_INLINE_LIST = 60
_NEVER_FOLD = 2**30


def inline(value: Any) -> str:
    """One line, valid inside brackets too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    if not isinstance(value, str):
        return yaml.safe_dump(value).splitlines()[0]
    if _PLAIN.fullmatch(value) and value.lower() not in _RESERVED:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=_NEVER_FOLD).rstrip("\n")


def needs_block(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(isinstance(item, dict) for item in value) or len(inline(value)) > _LONGEST_INLINE_LIST
    return isinstance(value, dict) and bool(value)


def block_lines(value: Any, step: int = 2) -> list[str]:
    """A mapping or a list, one entry a line, nested by `step` spaces."""
    lines = []
    if isinstance(value, dict):
        for key, item in value.items():
            if needs_block(item):
                lines += [f"{inline(key)}:", *(" " * step + line for line in block_lines(item, step))]
            else:
                lines.append(f"{inline(key)}: {inline(item)}")
        return lines
    for item in value:
        first, *rest = block_lines(item, step) if needs_block(item) else [inline(item)]
        lines += [f"- {first}", *(f"  {line}" for line in rest)]
    return lines
