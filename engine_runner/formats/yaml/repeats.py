"""Keys that a YAML mapping holds twice. A reader keeps the last, and drops the rest without a word."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from engine_runner.formats.names import unused_name
from engine_runner.formats.yaml.splice import MISSING, block_lines, inline, spelled_out, value_at
from engine_runner.formats.yaml.tree import (
    Node,
    column_of,
    line_end,
    line_number,
    line_start,
    newline_of,
    parse_tree,
)
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

Remedy = Literal["join", "rename", "retire"]
"""For the earlier key: share one key with the later, take another name, or become a comment."""

_EMPTY: tuple[Any, ...] = (None, {}, [])
MAX_REPEATS = 50


@dataclass(frozen=True)
class Repeat:
    path: tuple[str | int, ...]
    holders: tuple[Node, ...]
    """From the root down to the mapping that has the key twice."""
    earlier: tuple[Node, Node]
    later: tuple[Node, Node]

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def values(self) -> tuple[Any, Any]:
        return self.earlier[1].value, self.later[1].value

    @property
    def hides(self) -> bool:
        return not _leaves(self.earlier[1]) <= _leaves(self.later[1])

    def hides_path(self, path: tuple[str, ...]) -> bool:
        depth = len(self.path)
        return path[:depth] == self.path and value_at(self.values[0], path[depth:]) is not MISSING

    def lines(self, text: str) -> tuple[int, int]:
        return line_number(text, self.earlier[0].start), line_number(text, self.later[0].start)


def repeats_in(text: str) -> list[Repeat]:
    """The outermost first."""
    root = parse_tree(text)
    return list(_repeats(root)) if root else []


def without_repeats(text: str, remedy_for: Callable[[Repeat], Remedy]) -> str:
    """Every comment stays, and so does every value, if only as a comment."""
    fixed = 0
    while found := repeats_in(text):
        repeat, before = found[0], text
        if fixed + len(found) > MAX_REPEATS:
            raise _cannot_fix(repeat)
        try:
            text, done = _step(text, repeat, remedy_for(repeat))
        except TrayError as error:
            raise _cannot_fix(repeat) from error
        if text == before:
            raise _cannot_fix(repeat)
        fixed += done
    return text


def _repeats(root: Node) -> Iterator[Repeat]:
    waiting: deque[tuple[tuple[str | int, ...], tuple[Node, ...]]] = deque([((), (root,))])
    while waiting:
        path, holders = waiting.popleft()
        node = holders[-1]
        if node.kind == "sequence":
            waiting += (((*path, index), (*holders, item)) for index, item in enumerate(node.children))
            continue
        seen: dict[str, tuple[Node, Node]] = {}
        for key, child in node.entries():
            name = str(key.value)
            if name in seen and name != "<<":
                yield Repeat((*path, name), holders, seen[name], (key, child))
            seen[name] = key, child
            waiting.append(((*path, name), (*holders, child)))


def _step(text: str, repeat: Repeat, remedy: Remedy) -> tuple[str, bool]:
    """One edit, and whether it fixed the repeat rather than only prepared for that."""
    root, (key, earlier), (_, later) = repeat.holders[0], repeat.earlier, repeat.later
    if remedy == "rename":
        name = unused_name(str(key.value), {str(key.value), *repeat.holders[-1].value})
        return text[: key.start] + inline(name) + text[key.end :], True
    if bracketed := next((node for node in repeat.holders if not node.block), None):
        return _unfolded(text, root, bracketed), False
    if remedy == "join" and earlier.value and later.value in _EMPTY:
        return _retired(text, root, *repeat.later)
    alike = type(earlier.value) is type(later.value) and isinstance(earlier.value, dict | list)
    if remedy == "retire" or not (alike and earlier.value and repeat.hides):
        return _retired(text, root, *repeat.earlier)
    if bracketed := next((node for node in (earlier, later) if not node.block), None):
        return _unfolded(text, root, bracketed), False
    return _joined(text, root, repeat)


def _retired(text: str, root: Node, key: Node, value: Node) -> tuple[str, bool]:
    going = {key, *value.walk()}
    aliases = [node for node in root.walk() if node.target in going and node not in going]
    if aliases:
        return spelled_out(text, aliases), False
    indent, end = column_of(text, key.start), line_end(text, value.end)
    lines = re.sub(rf"(\r\n|\n|\r(?!\n)) {{0,{indent}}}", rf"\1{' ' * indent}# ", text[key.start : end])
    retired = f"{text[: key.start]}# {lines}{text[end:]}"
    return _checked(retired, _leaves(root, without=value)), True


def _joined(text: str, root: Node, repeat: Repeat) -> tuple[str, bool]:
    """The later key's lines move up under the earlier key, with the comments just above them."""
    (first_key, first), (key, value) = repeat.earlier, repeat.later
    moving = set(value.walk())
    aliases = [
        node
        for node in root.walk()
        if node.target in (first, key, value)
        or (node in moving and node.target and first.end <= node.target.start < key.start)
    ]
    if aliases:
        return spelled_out(text, aliases), False
    siblings, newline = repeat.holders[-1].children, newline_of(text)
    previous = siblings[siblings.index(key) - 1]
    place, start, end = line_end(text, first.end), line_end(text, previous.end), line_end(text, value.end)
    above = _lines(text[start : line_start(text, key.start)])[1:-1]
    staying = 0 if previous is first else _after_last_blank(above)
    indent, shift = _indent_under(text, first_key), _indent_under(text, first_key) - _indent_under(text, key)
    head, *body = _lines(text[key.end : end])
    moved = [
        *above[staying:],
        *(" " * indent + remark for remark in re.findall(r"(?<=\s)#.*", head)),
        *(_shifted(line, shift) for line in body),
    ]
    joined = (
        newline.join([text[:place], *moved])
        + newline.join([text[place:start], *above[:staying]])
        + text[end:]
    )
    return _checked(joined, _leaves(root)), True


def _unfolded(text: str, root: Node, node: Node) -> str:
    """Brackets or an alias, written as lines. Their comments go first."""
    inside = set(node.walk())
    if aliases := [other for other in root.walk() if other.target in inside and other not in inside]:
        return spelled_out(text, aliases)
    parent = next((other for other in root.walk() if node in other.children), None)
    head, indent = text[: node.start], column_of(text, node.start)
    if parent is None:
        indent = 0
    elif parent.kind == "mapping":
        indent = column_of(text, parent.children[0].start) + 2
    end = line_end(text, node.end)
    lines = [*_comments_in(text, node, end), *_node_lines(text, node)]
    body = newline_of(text).join(" " * indent + line for line in lines)
    gap = newline_of(text) if text[line_start(text, node.start) : node.start].strip() else ""
    return _checked(head.rstrip(" \t") + gap + body + text[end:], _leaves(root))


def _node_lines(text: str, node: Node) -> list[str]:
    """Like `block_lines`, but repeated keys stay."""
    if node.kind == "alias":
        return block_lines(node.value)
    pairs = (
        [(f"{text[key.start : key.end]}:", child) for key, child in node.entries()]
        if (node.kind == "mapping")
        else [("-", item) for item in node.children]
    )
    lines = []
    for marker, child in pairs:
        if any(_repeats(child)):
            lines += [marker, *(f"  {line}" for line in _node_lines(text, child))]
        else:
            lines.append(f"{marker} {inline(child.value)}")
    return lines


def _comments_in(text: str, node: Node, end: int) -> list[str]:
    words = [part for part in node.walk() if part.kind in ("scalar", "alias")]
    starts, ends = [node.start, *(word.end for word in words)], [*(word.start for word in words), end]
    return [
        comment
        for start, stop in zip(starts, ends, strict=True)
        for comment in re.findall(r"#[^\r\n]*", text[start:stop])
    ]


def _leaves(node: Node, path: tuple[str, ...] = (), without: Node | None = None) -> set[tuple[str, ...]]:
    """Every value with the keys above it, the hidden ones too."""
    if node is without:
        return set()
    if node.kind == "mapping":
        parts = (_leaves(child, (*path, str(key.value)), without) for key, child in node.entries())
    elif node.kind == "sequence":
        parts = (_leaves(item, (*path, "-"), without) for item in node.children)
    elif node.target:
        return _leaves(node.target, path)
    else:  # a `|` scalar at the very end of a file gains a line break when it moves
        return set() if node.value is None else {(*path, str(node.value).rstrip("\n"))}
    return set().union(*parts)


def _checked(text: str, leaves: set[tuple[str, ...]]) -> str:
    root = parse_tree(text)
    if root is None or _leaves(root) != leaves:
        raise TrayError(Code.CANNOT_SPLICE, "The edit would change other values.", "")
    return text


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n|\n|\r", text)


def _after_last_blank(lines: list[str]) -> int:
    return max((index + 1 for index, line in enumerate(lines) if not line.strip()), default=0)


def _indent_under(text: str, key: Node) -> int:
    below = (re.match(r"( *)[^\s#]", line) for line in _lines(text[key.end :])[1:])
    return next((len(found[1]) for found in below if found), 0)


def _shifted(line: str, shift: int) -> str:
    content = line.lstrip(" ")
    return " " * max(0, len(line) - len(content) + shift) + content if line else line


def _cannot_fix(repeat: Repeat) -> TrayError:
    return TrayError(
        Code.CANNOT_SPLICE,
        f"{repeat.name} is there twice, and cannot be made one without disturbing the rest of the file.",
        "Keep one of each repeated key, with everything under it. Nothing was changed.",
    )
