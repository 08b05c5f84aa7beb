"""Reads and edits JSON with comments and trailing commas, keeping every other byte. Like `yaml.splice`."""

import json
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

# A string, or the rest of the text after an opening that is never closed, so that it is searched only once.
_KEPT = r'("(?:[^"\\]|\\.)*"?|/\*(?!.*?\*/).*)'
_COMMENT = r"//[^\n]*|/\*.*?\*/"
_SEPARATORS = re.compile(r"[\s,:]*")
_decode_at = json.JSONDecoder().raw_decode
_Path = Sequence[str | int]
"""A number is a position in a list."""


class _Member(NamedTuple):
    key: str | int
    value: Any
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


def set_value(text: str, path: _Path, value: Any) -> str:
    """Only what differs is written again, so the comments inside an object or a list stay."""
    if not _as_json(text).strip():
        newline = _newline(text)
        text = f"{text}{newline if text.strip() else ''}{{}}{newline}"
    if member := _member_at(text, path):
        return _changed(text, path, member, value)
    parent = _member_at(text, path[:-1])
    if path[:-1] and not (parent and isinstance(parent.value, dict)):
        return set_value(text, path[:-1], {path[-1]: value})
    # A new key goes first in its object, where it comes between no value and its comment.
    opening = parent.value_start if parent else _as_json(text).index("{")
    after = "," if _members(_as_json(text), opening) else _line_break(text, len(path) - 1)
    added = f"{_line_break(text, len(path))}{json.dumps(path[-1])}: {_spelled(text, value, len(path))}"
    return text[: opening + 1] + added + after + text[opening + 1 :]


def remove_key(text: str, path: _Path) -> str:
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


def source_at(text: str, path: _Path) -> str | None:
    return text[member.value_start : member.end] if (member := _member_at(text, path)) else None


def restore_value(text: str, path: _Path, value: Any, source: str | None) -> str:
    """It is spelled as in `source`, unless that would drop a comment."""
    member = _member_at(text, path)
    if member and source and _comments(text[member.value_start : member.end]) <= _comments(source):
        return text[: member.value_start] + source + text[member.end :]
    return set_value(text, path, value)


def _changed(text: str, path: _Path, member: _Member, value: Any) -> str:
    current = member.value
    if current == value and type(current) is type(value):
        return text
    if isinstance(current, list) and isinstance(value, list):
        return _changed_list(text, path, current, value)
    if not (isinstance(current, dict) and isinstance(value, dict)):
        return text[: member.value_start] + _spelled(text, value, len(path)) + text[member.end :]
    return _changed_object(text, path, current, value)


def _changed_object(text: str, path: _Path, current: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Where one object gives way to one of another name, it is renamed, which keeps the comments in it."""
    gone = [key for key in current if key not in wanted]
    added = [key for key in wanted if key not in current]
    is_swap = len(gone) == len(added) == 1 and isinstance(current[gone[0]], dict)
    if is_swap and (member := _member_at(text, (*path, gone[0]))):
        _, key_end = _decode_at(text, member.start)
        text = text[: member.start] + json.dumps(added[0]) + text[key_end:]
    for key in gone:
        text = remove_key(text, (*path, key))
    for key, item in reversed(wanted.items()):
        text = set_value(text, (*path, key), item)
    return text


def _changed_list(text: str, path: _Path, current: list[Any], wanted: list[Any]) -> str:
    """It goes from the end to the start, so that the positions still to come do not move."""
    before, after = ([json.dumps(item, sort_keys=True) for item in items] for items in (current, wanted))
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    for kind, start, end, wanted_start, wanted_end in reversed(steps):
        if kind == "equal":
            continue
        items = wanted[wanted_start:wanted_end]
        for position in reversed(range(start + len(items), end)):
            text = remove_key(text, (*path, position))
        for position, item in enumerate(items, start):
            edit = set_value if position < end else _with_item
            text = edit(text, (*path, position), item)
    return text


def _with_item(text: str, path: _Path, value: Any) -> str:
    """Inserts it at the position that ends `path`."""
    line, spelled = _line_break(text, len(path)), _spelled(text, value, len(path))
    if following := _member_at(text, path):
        return f"{text[: following.start]}{spelled},{line}{text[following.start :]}"
    whole = _member_at(text, path[:-1])
    assert whole is not None
    head = text[: whole.end - 1].rstrip()
    tail = text[len(head) :]
    last = len(_without_comments(head).rstrip())
    comma = "" if head[last - 1] in "[," else ","
    return head[:last] + comma + head[last:] + line + spelled + tail


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _indent(text: str) -> str:
    found = re.search(r'\n([ \t]+)"', text)
    return found[1] if found else "  "


def _line_break(text: str, depth: int) -> str:
    return _newline(text) + _indent(text) * depth


def _spelled(text: str, value: Any, depth: int) -> str:
    """The value in the manner of this text."""
    return json.dumps(value, indent=_indent(text), ensure_ascii=False).replace("\n", _line_break(text, depth))


def _comments(text: str) -> set[str]:
    return {found[0] for found in re.finditer(f"{_KEPT}|{_COMMENT}", text, re.S) if not found[1]}


def _blanked(text: str, what: str) -> str:
    """Every position and line break stays."""
    return re.sub(
        f"{_KEPT}|{what}", lambda found: found[1] or re.sub("[^\n]", " ", found[0]), text, flags=re.S
    )


def _without_comments(text: str) -> str:
    return _blanked(text, _COMMENT)


def _as_json(text: str) -> str:
    return _blanked(_without_comments(text), r",(?=\s*[]}])")


def _members(plain: str, opening: int) -> list[_Member]:
    def past_separators(at: int) -> int:
        found = _SEPARATORS.match(plain, at)
        return found.end() if found else at

    members: list[_Member] = []
    at = opening + 1
    while plain[start := past_separators(at)] not in "}]":
        key, after_key = _decode_at(plain, start) if plain[opening] == "{" else (len(members), start)
        value, at = _decode_at(plain, value_start := past_separators(after_key))
        members.append(_Member(key, value, start, value_start, at))
    return members


def _find(plain: str, opening: int, key: str | int) -> _Member | None:
    """Of two equal keys, the last counts."""
    return next((member for member in reversed(_members(plain, opening)) if member.key == key), None)


def _member_at(text: str, path: _Path) -> _Member | None:
    plain, member = _as_json(text), None
    opening = plain.find("{")
    for key in path:
        if opening < 0 or plain[opening] not in "{[" or (member := _find(plain, opening, key)) is None:
            return None
        opening = member.value_start
    return member
