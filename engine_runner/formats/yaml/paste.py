"""Text that a person can paste into a YAML file to set one value, and where it goes.

Each way is tried on the file's text first, so it is either right or not offered.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from engine_runner.formats.yaml.splice import (
    block_lines,
    indent_step,
    inline,
    means,
    read_values,
    value_at,
    with_value,
    written_nodes,
)
from engine_runner.formats.yaml.tree import (
    Node,
    column_of,
    line_end,
    line_start,
    newline_of,
    parse_tree,
    require_strict_layout,
)
from engine_runner.protocol.errors import TrayError

Where = Literal["end", "below", "bracket", "over_lines", "over_part"]


@dataclass(frozen=True)
class Paste:
    place: Where
    start: int
    end: int
    """With `start`, the characters that it replaces. `over_lines` takes whole lines."""
    lines: list[str]
    indent: int = 0
    newline: str = "\n"

    def text(self, before: Sequence[str] = (), after: Sequence[str] = ()) -> str:
        """With comments around it. It opens with a line break, since the cursor may be at a line's end."""
        lines = [" " * self.indent + line for line in (*_comments(before), *self.lines, *_comments(after))]
        opening = [] if self.place == "over_lines" or self.end == 0 else [""]
        closing = " " * self.indent if self.place in ("bracket", "over_part") else ""
        return self.newline.join([*opening, *lines, closing])


def paste_for(text: str, path: tuple[str, ...], value: Any) -> Paste | None:
    """At the end of the file where that works, which is where people paste unless told otherwise."""
    wanted = with_value(read_values(text), path, value)
    for paste in _ways(text, parse_tree(text), path, wanted):
        pasted = text[: paste.start] + paste.text(["a comment"], ["another"]) + text[paste.end :]
        try:
            require_strict_layout(pasted)
        except TrayError:
            continue
        if means(pasted, wanted):
            return paste
    return None


def _ways(text: str, root: Node | None, path: tuple[str, ...], wanted: Any) -> Iterator[Paste]:
    newline, size = newline_of(text), len(text)
    if root is None or root.value is None:
        yield Paste("end", size, size, block_lines(wanted), 0, newline)
        if root:
            yield _over_lines(text, root, root, block_lines(wanted), 0)
        return
    nodes, step = written_nodes(root, path), indent_step(text, root)
    depth, node = len(nodes) - 1, nodes[-1]
    key = nodes[-2].key_of(node) if depth else None
    if depth < len(path):
        entry = {path[depth]: value_at(wanted, path[: depth + 1])}
        indent = column_of(text, key.start) + step if key else 0
        if node.kind == "mapping" and not node.block:
            inside = text.index("{", node.start) + 1
            yield Paste("bracket", inside, inside, [f"{inline(entry)[1:-1]},"], indent or step, newline)
        elif node.kind == "mapping" or node.start == node.end:
            indent = column_of(text, node.children[0].start) if node.children else indent
            yield Paste("end", size, size, block_lines(entry, step), indent, newline)
            below = line_end(text, key.end if key else node.end)
            yield Paste("below", below, below, block_lines(entry, step), indent, newline)
    if key is None:
        return
    # What is replaced is written out again, so it must hold nothing of the user's, such as a key.
    if depth == len(path) or node.value is None:
        entry, indent = {path[depth - 1]: value_at(wanted, path[:depth])}, column_of(text, key.start)
        if nodes[-2].block:
            yield _over_lines(text, key, node, block_lines(entry, step), indent)
        else:
            yield Paste("over_part", key.start, node.end, [inline(entry)[1:-1]], max(indent, step), newline)


def _over_lines(text: str, first: Node, last: Node, lines: list[str], indent: int) -> Paste:
    start, end = line_start(text, first.start), line_end(text, last.end)
    return Paste("over_lines", start, end, lines, indent, newline_of(text))


def _comments(lines: Sequence[str]) -> list[str]:
    return [f"# {part}" for line in lines for part in line.splitlines()]
