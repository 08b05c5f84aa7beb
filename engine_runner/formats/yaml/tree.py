"""A YAML document as values that know where they stand in the text.

Plain scalars follow YAML 1.2, as JavaScript readers do: `off` and `no` are words, and an unknown tag
is ignored.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

import yaml

from engine_runner.formats.text import masked
from engine_runner.formats.yaml.read import Loader, check_yaml
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_LINE_END = re.compile(r"\r\n|\n|\r|\Z")
UNNAMED = "The file"
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_PREFIXED_INTEGER = re.compile(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def newline_of(text: str) -> str:
    found = _LINE_END.search(text)
    return (found and found[0]) or "\n"


def line_start(text: str, position: int) -> int:
    return max(text.rfind("\n", 0, position), text.rfind("\r", 0, position)) + 1


def line_end(text: str, position: int) -> int:
    found = _LINE_END.search(text, position)
    return found.start() if found else len(text)


def column_of(text: str, position: int) -> int:
    return position - line_start(text, position)


def line_number(text: str, position: int) -> int:
    """From 1, as an editor counts."""
    return len(_LINE_END.findall(text, 0, position))


@dataclass(eq=False)
class Node:
    kind: Literal["scalar", "alias", "mapping", "sequence"]
    start: int
    """Where it begins, its anchor and tag included."""
    end: int
    """Just after its last character, before any comment."""
    value: Any = None
    block: bool = False
    """A collection without brackets, or a `|` or `>` scalar."""
    children: list["Node"] = field(default_factory=list)
    """A sequence's items, or a mapping's keys and values in turn."""
    target: "Node | None" = None
    """What an alias stands for."""

    def entries(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    def entry(self, key: str) -> tuple["Node", "Node"] | None:
        """Of repeated keys the last counts."""
        return next((pair for pair in reversed(self.entries()) if str(pair[0].value) == key), None)

    def key_of(self, value: "Node") -> "Node":
        return self.children[self.children.index(value) - 1]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def parse_tree(text: str, name: str = UNNAMED) -> Node | None:
    """None for a text with no document. Raises TrayError for a mistake, or past the size limits."""
    check_yaml(text, name)
    anchors: dict[str | None, Node] = {}
    opened = [Node("sequence", 0, 0)]
    for event in yaml.parse(masked(text), Loader):
        assert event.start_mark
        assert event.end_mark
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.CollectionEndEvent):
            _close(opened.pop(), end)
            continue
        if isinstance(event, yaml.AliasEvent):
            target = anchors[event.anchor]
            opened[-1].children.append(Node("alias", start, end, target.value, target=target))
            continue
        if isinstance(event, yaml.ScalarEvent):
            node = Node("scalar", start, end, _scalar_value(event), block=event.style in ("|", ">"))
            if node.block:
                node.end = start + len(text[start:end].rstrip())
        elif isinstance(event, yaml.MappingStartEvent):
            node = Node("mapping", start, end, block=not event.flow_style)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node("sequence", start, end, block=not event.flow_style)
        else:
            continue
        anchors[event.anchor] = node
        opened[-1].children.append(node)
        if node.kind != "scalar":
            opened.append(node)
    return next(iter(opened[0].children), None)


def require_strict_layout(text: str, name: str = UNNAMED) -> None:
    """PyYAML forgives two things that the standard, and so other readers, do not."""
    root = parse_tree(text, name)
    for parent in root.walk() if root else ():
        first = parent.children[0].start if parent.children else 0
        line = text[text.rfind("\n", 0, first) + 1 : first]
        indent = len(line) if parent.kind == "mapping" else len(line.rpartition("-")[0])
        too_far_left = re.compile(rf"\n {{0,{indent}}}\t*[^\s#\]}}]")
        for node in parent.children:
            if node.block:
                continue
            if parent.block and (found := too_far_left.search(text, node.start, node.end)):
                _refuse(text, name, found.end(), "a value that runs over several lines must be indented more")
            if text.startswith("#", node.end) and text[node.end - 1] in "'\"]}":
                _refuse(text, name, node.end, "a comment needs a space before its #")


def _refuse(text: str, name: str, position: int, cause: str) -> NoReturn:
    line = text.count("\n", 0, position) + 1
    raise TrayError(Code.INVALID_YAML, f"{name}, line {line}: {cause}.", "Correct that line.")


def _close(node: Node, end: int) -> None:
    node.end = node.children[-1].end if node.block else end
    if node.kind == "sequence":
        node.value = [item.value for item in node.children]
        return
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, child in node.entries():
        sources = child.value if isinstance(child.value, list) else [child.value]
        if key.value == "<<" and all(isinstance(source, dict) for source in sources):
            for source in reversed(sources):
                merged |= source
        else:
            own[str(key.value)] = child.value
    node.value = merged | own


def _scalar_value(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return text
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _PREFIXED_INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) else text
