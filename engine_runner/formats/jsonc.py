"""Reads and edits JSON with comments and trailing commas, keeping every other byte. Like `yaml.splice`."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

# A string, or the rest of the text after an opening that is never closed, so that it is searched only once.
_KEPT = r'("(?:[^"\\]|\\.)*"?|/\*(?!.*?\*/).*)'
_SEPARATORS = re.compile(r"[\s,:]*")
_decode_at = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


def read_values(text: str, name: str = "The text") -> Any:
    try:
        return json.loads(plain) if (plain := _as_json(text)).strip() else {}
    except (ValueError, RecursionError) as error:
        raise TrayError(
            Code.INVALID_JSON, f"{name} is not valid JSON: {error}.", "Correct that line."
        ) from error


def set_value(text: str, path: Sequence[str], value: Any) -> str:
    """A new key goes first in its object, where it comes between no value and its comment."""
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text if _as_json(text).strip() else f"{text}{newline if text.strip() else ''}{{}}{newline}"
    plain, step = _as_json(text), found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    opening, depth = plain.index("{"), 1
    while (member := _find(plain, opening, path[0])) and path[1:] and plain[member.value_start] == "{":
        opening, path, depth = member.value_start, path[1:], depth + 1
    for key in reversed(path[1:]):
        value = {key: value}
    line = newline + step * depth
    spelled = json.dumps(value, indent=step, ensure_ascii=False).replace("\n", line)
    if member:
        return text[: member.value_start] + spelled + text[member.end :]
    after = "," if _members(plain, opening) else newline + step * (depth - 1)
    return f"{text[: opening + 1]}{line}{json.dumps(path[0])}: {spelled}{after}{text[opening + 1 :]}"


def remove_key(text: str, path: Sequence[str]) -> str:
    if (member := _member_at(text, path)) is None:
        return text
    bare = _without_comments(text)
    start = len(bare[: member.start].rstrip())
    before, rest = text[:start] + text[start : member.start].rstrip(" \t"), text[member.end :]
    if "//" not in text[start : member.start]:
        before = before.rstrip()
    if comma := re.match(r"\s*,", bare[member.end :]):
        return before + rest[: comma.end() - 1] + rest[comma.end() :]
    return (before[: start - 1] + before[start:] if bare[start - 1] == "," else before) + rest


def source_at(text: str, path: Sequence[str]) -> str | None:
    return text[member.value_start : member.end] if (member := _member_at(text, path)) else None


def restore_value(text: str, path: Sequence[str], value: Any, source: str | None) -> str:
    member = _member_at(text, path)
    return (
        text[: member.value_start] + source + text[member.end :]
        if member and source
        else set_value(text, path, value)
    )


def _blanked(text: str, what: str) -> str:
    """Every position and line break stays."""
    return re.sub(
        f"{_KEPT}|{what}", lambda found: found[1] or re.sub("[^\n]", " ", found[0]), text, flags=re.S
    )


def _without_comments(text: str) -> str:
    return _blanked(text, r"//[^\n]*|/\*.*?\*/")


def _as_json(text: str) -> str:
    return _blanked(_without_comments(text), r",(?=\s*[]}])")


def _members(plain: str, opening: int) -> list[_Member]:
    def past_separators(at: int) -> int:
        found = _SEPARATORS.match(plain, at)
        return found.end() if found else at

    members, at = [], opening + 1
    while plain[start := past_separators(at)] != "}":
        key, after_key = _decode_at(plain, start)
        _, at = _decode_at(plain, value_start := past_separators(after_key))
        members.append(_Member(key, start, value_start, at))
    return members


def _find(plain: str, opening: int, key: str) -> _Member | None:
    """Of two equal keys, the last counts."""
    return next((member for member in reversed(_members(plain, opening)) if member.key == key), None)


def _member_at(text: str, path: Sequence[str]) -> _Member | None:
    plain, member = _as_json(text), None
    opening = plain.find("{")
    for key in path:
        if opening < 0 or plain[opening] != "{" or (member := _find(plain, opening, key)) is None:
            return None
        opening = member.value_start
    return member
