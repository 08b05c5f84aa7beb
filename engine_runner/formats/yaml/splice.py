"""Change one value in a YAML text and keep every other byte.

Each edit is parsed again and compared with the values it should give, so it is either right or refused.
One thing besides the value may change: an alias of it is spelled out, so that it keeps its old meaning.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from engine_runner.formats.yaml.tree import (
    UNNAMED,
    Node,
    column_of,
    line_end,
    line_start,
    newline_of,
    parse_tree,
)
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_PLAIN = re.compile(r"[A-Za-z/][A-Za-z0-9_./+-]*([: ][A-Za-z0-9_./+-]+)*")
_RESERVED = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})
_LONGEST_INLINE_LIST = 60
_NEVER_FOLD = 2**30
KeyPath = Sequence[str | int]
"""Mapping keys and list positions, from the top down."""
MISSING: Any = object()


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


def read_values(text: str, name: str = UNNAMED) -> Any:
    """The document as YAML 1.2 reads it; an empty one is an empty mapping."""
    return _values(parse_tree(text, name))


def value_at(values: Any, path: KeyPath) -> Any:
    """MISSING where there is none."""
    for step in path:
        in_list = isinstance(values, list) and isinstance(step, int) and step < len(values)
        if not (in_list or (isinstance(values, dict) and step in values)):
            return MISSING
        values = values[step]
    return values


def set_value(text: str, path: KeyPath, value: Any) -> str:
    """Missing parents are added. Inside a mapping or list, only the parts that differ are rewritten."""
    root = parse_tree(text)
    current = value_at(_values(root), path)
    if _same(current, value):
        return text
    if isinstance(current, dict) and isinstance(value, dict) and current.keys() & value.keys():
        written = written_nodes(root, path)
        if len(written) > len(path) and written[-1].kind == "mapping" and not written[-1].entry("<<"):
            for key, item in value.items():
                text = set_value(text, (*path, key), item)
            for key in current.keys() - value.keys():
                text = remove_key(text, (*path, key))
            return text
    if isinstance(current, list) and isinstance(value, list) and _same_shape(current, value):
        for index, item in enumerate(value):
            text = set_value(text, (*path, index), item)
        return text
    wanted = with_value(_values(root), path, value)
    text, root = _spell_out_aliases(text, root, path)
    return _first_right(_ways_to_set(text, root, path, wanted), wanted, path)


def remove_key(text: str, path: KeyPath) -> str:
    """A key that is not there is no error. A nested mapping that loses its last key becomes `{}`."""
    root = parse_tree(text)
    if value_at(_values(root), path) is MISSING:
        return text
    wanted = with_value(_values(root), path, MISSING)
    text, root = _spell_out_aliases(text, root, path)
    return _first_right(_ways_to_remove(text, root, path, wanted), wanted, path)


def source_at(text: str, path: KeyPath) -> str | None:
    """How the value at `path` is written, from just after its key, for `restore_value`."""
    span = _source_span(text, path)
    return text[span[0] : span[1]] if span else None


def restore_value(text: str, path: KeyPath, value: Any, source: str | None) -> str:
    """`set_value`, in the spelling that `source_at` once gave if that still means `value` here."""
    text = set_value(text, path, value)
    span = _source_span(text, path)
    if source is None or span is None:
        return text
    if any(comment not in source for comment in re.findall(r"#[^\r\n]*", text[span[0] : span[1]])):
        return text  # someone has written it since
    respelled = text[: span[0]] + source + text[span[1] :]
    return respelled if means(respelled, read_values(text)) else text


def _source_span(text: str, path: KeyPath) -> tuple[int, int] | None:
    nodes = written_nodes(parse_tree(text), path)
    if len(nodes) <= len(path) or nodes[-2].kind != "mapping":
        return None
    key, node = nodes[-2].entry(str(path[-1])) or nodes[-2:]
    return key.end, line_end(text, node.end) if nodes[-2].block else node.end


def _values(root: Node | None) -> Any:
    return {} if root is None or root.value is None else root.value


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _same_shape(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(isinstance(item, dict) for item in (*one, *other))


def with_value(values: Any, path: KeyPath, value: Any) -> Any:
    if not path:
        return value
    step, below = path[0], value_at(values, path[:1])
    if isinstance(values, list) and below is not MISSING:
        return [with_value(below, path[1:], value) if i == step else item for i, item in enumerate(values)]
    if values is MISSING or values is None:
        values = {}
    if not isinstance(values, dict) or not isinstance(step, str):
        raise TrayError(
            Code.NOT_A_MAPPING,
            f"There is no place for {step}: what should hold it is not a set of `key: value` lines.",
            "Correct that part of the file.",
        )
    changed = values | {step: with_value(below, path[1:], value)}
    return {key: item for key, item in changed.items() if item is not MISSING}


def written_nodes(root: Node | None, path: KeyPath) -> list[Node]:
    """The root and the nodes along `path`, as far as they are written in place."""
    nodes = [root] if root else []
    for step in path if root else ():
        node = nodes[-1]
        if node.kind == "mapping" and (entry := node.entry(str(step))):
            nodes.append(entry[1])
        elif node.kind == "sequence" and isinstance(step, int) and step < len(node.children):
            nodes.append(node.children[step])
        else:
            break
    return nodes


def spelled_out(text: str, aliases: list[Node]) -> str:
    for alias in reversed(aliases):
        text = text[: alias.start] + inline(alias.value) + text[alias.end :]
    return text


def _spell_out_aliases(text: str, root: Node | None, path: KeyPath) -> tuple[str, Node | None]:
    nodes = written_nodes(root, path)
    changing = set(nodes) | set(nodes[-1].walk() if len(nodes) > len(path) else ())
    aliases = [node for node in root.walk() if node.target in changing] if root else []
    text = spelled_out(text, aliases)
    return text, parse_tree(text) if aliases else root


def means(text: str, wanted: Any) -> bool:
    try:
        return _same(read_values(text), wanted)
    except TrayError:
        return False


def _first_right(candidates: Iterator[str], wanted: Any, path: KeyPath) -> str:
    for candidate in candidates:
        if means(candidate, wanted):
            return candidate
    raise TrayError(
        Code.CANNOT_SPLICE,
        f"{'.'.join(map(str, path))} cannot be changed without disturbing the rest of the file.",
        "Write that part as plain `key: value` lines, or make the change by hand.",
    )


def _ways_to_set(text: str, root: Node | None, path: KeyPath, wanted: Any) -> Iterator[str]:
    nodes = written_nodes(root, path)
    if root is None or root.start == root.end:
        lines = block_lines(wanted)
        newline = newline_of(text)
        if text.endswith(("\n", "\r")) or not text:
            yield text + newline.join(lines) + newline
        yield _lines_after(text, len(text), lines, 0)
        if marker := re.search(r"^---", text, re.MULTILINE):  # the document is closed by `...`
            yield _lines_after(text, marker.end(), lines, 0)
        return
    depth, node = len(nodes) - 1, nodes[-1]
    value = value_at(wanted, path[:depth])
    if depth < len(path) and node.kind == "mapping" and node.children:
        yield from _ways_to_add(text, node, {path[depth]: value[path[depth]]}, indent_step(text, root))
        return
    if node.kind == "sequence" and isinstance(value, list) and any(item in value for item in node.value):
        yield _with_items(text, node, value)
    yield from _ways_to_replace(text, nodes, value)


def _with_items(text: str, sequence: Node, wanted: list[Any]) -> str:
    """Drops and appends items, so that those that stay keep their spelling and their comments."""
    items, dropped, kept = sequence.children, [], 0
    for index, item in enumerate(items):
        if kept < len(wanted) and _same(item.value, wanted[kept]):
            kept += 1
        else:
            dropped.append(index)
    if sequence.block:
        dash = text.rfind("-", 0, items[0].start)
        text = _lines_after(text, sequence.end, block_lines(wanted[kept:]), column_of(text, dash))
    else:
        added = "".join(f", {inline(item)}" for item in wanted[kept:])
        text = text[: items[-1].end] + added + text[items[-1].end :]
    for index in reversed(dropped):
        start, end = items[index].start, items[index].end
        previous_end = items[index - 1].end if index else None
        text = (
            _without_lines(text, start, end)
            if sequence.block
            else _without_item(text, start, end, previous_end)
        )
    return text


def _without_item(text: str, start: int, end: int, previous_end: int | None) -> str:
    """Cuts an item from between brackets, with one comma."""
    if previous_end and text[previous_end:start].strip() == ",":
        return text[:previous_end] + text[end:]
    return text[:start] + re.sub(r"\A\s*,[ \t]*(?!#)", "", text[end:])


def _without_lines(text: str, start: int, end: int) -> str:
    start, end = line_start(text, start), line_end(text, end)
    if end == len(text):
        return re.sub(r"(\r\n|\n|\r)\Z", "", text[:start])
    return text[:start] + text[end + (2 if text.startswith("\r\n", end) else 1) :]


def _ways_to_add(text: str, mapping: Node, entry: dict[Any, Any], step: int) -> Iterator[str]:
    first_key, last_key, last = mapping.children[0], mapping.children[-2], mapping.children[-1]
    newline = newline_of(text)
    if mapping.block:
        indent = column_of(text, first_key.start)
        lines = block_lines(entry, step)
        yield _lines_after(text, last.end, lines, indent)
        # A line after a `|` scalar can change that scalar's trailing line breaks.
        before = "".join(line + newline + " " * indent for line in lines)
        yield text[: first_key.start] + before + text[first_key.start :]
        return
    pair = inline(entry)[1:-1]
    lead = text[line_start(text, last_key.start) : last_key.start]
    own_line = not lead.strip() and "#" not in text[last.end : line_end(text, last.end)]
    yield f"{text[: last.end]},{newline + lead if own_line else ' '}{pair}{text[last.end :]}"
    yield f"{text[: first_key.start]}{pair}, {text[first_key.start :]}"


def _ways_to_replace(text: str, nodes: list[Node], value: Any) -> Iterator[str]:
    node, parent = nodes[-1], nodes[-2] if len(nodes) > 1 else None
    before, after = text[: node.start], text[node.end :]
    as_block = needs_block(value) and (node.block or not node.children)
    if parent is None and as_block:
        yield before + newline_of(text).join(block_lines(value)) + after
    if parent and parent.kind == "mapping":
        key = parent.key_of(node)
        if parent.block and (as_block or node.block):
            colon = text.find(":", key.end) + 1
            remark = re.search(r"[ \t]+#.*", text[colon : line_end(text, colon)]) if node.block else None
            comment = remark[0] if remark else "" if node.block else after[: line_end(after, 0)]
            head = text[:colon] + ("" if as_block else f" {inline(value)}") + comment
            step = indent_step(text, nodes[0])
            lines = block_lines(value, step) if as_block else []
            rest = after[line_end(after, 0) :]
            yield _lines_after(head + rest, len(head), lines, column_of(text, key.start) + step)
        if node.start == node.end and ":" not in text[key.end : node.start]:
            yield f"{text[: key.end]}: {inline(value)}{text[key.end :]}"
    yield before + (" " if node.start == node.end else "") + inline(value) + after


def _ways_to_remove(text: str, root: Node | None, path: KeyPath, wanted: Any) -> Iterator[str]:
    nodes = written_nodes(root, path)
    if len(nodes) > len(path):
        mapping, node = nodes[-2], nodes.pop()
        index = mapping.children.index(node) - 1
        key = mapping.children[index]
        if mapping.block:
            yield from _ways_to_drop_lines(text, nodes, key, node)
        else:
            previous_end = mapping.children[index - 1].end if index else None
            yield _without_item(text, key.start, node.end, previous_end)
    # The key comes from an alias, a merge or a repetition, so what holds it is written anew.
    yield from _ways_to_replace(text, nodes, value_at(wanted, path[: len(nodes) - 1]))


def _ways_to_drop_lines(text: str, nodes: list[Node], key: Node, node: Node) -> Iterator[str]:
    start, end = line_start(text, key.start), line_end(text, node.end)
    if text[start : key.start].strip():  # it shares its line with a list's dash
        yield text[: key.start] + text[end:].lstrip()
        return
    shorter = _without_lines(text, start, end)
    yield shorter
    yield text[:start] + text[end:]
    if len(nodes) > 1 and nodes[-2].kind == "mapping":
        holder = nodes[-2].key_of(nodes[-1])
        colon = text.find(":", holder.end) + 1
        yield shorter[:colon] + " {}" + shorter[colon:]


def _lines_after(text: str, position: int, lines: list[str], indent: int) -> str:
    end = line_end(text, position)
    newline = newline_of(text)
    return text[:end] + "".join(newline + " " * indent + line for line in lines) + text[end:]


def indent_step(text: str, root: Node) -> int:
    for key, child in root.entries() if root.kind == "mapping" else ():
        if child.kind == "mapping" and child.block:
            return max(1, column_of(text, child.children[0].start) - column_of(text, key.start))
    return 2
