"""Reading YAML within limits, with mistakes reported by line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
import yaml

from engine_runner.formats.text import masked, not_utf8
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

MAX_DEPTH = 64
MAX_VALUES = 200_000
"""Counted with every alias expanded, which is what stops an alias bomb."""
_CHARACTERS_PER_VALUE = 64
_PATH = re.compile(
    r"^(?:[A-Za-z]:|\.\.?|~)[\x00-\x1f\x85\xa0\u2028\u2029\\]|\.(?:jinja|gguf|ninfer|exe|bat|cmd)\Z"
)
_BACKSLASHES = (
    "Between double quotes a backslash begins an escape. Put the path in 'single quotes', or use slashes."
)

T = TypeVar("T")
Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def load_yaml(text: str, name: str) -> Any:
    """The document as plain values; None if it is empty. `name` is the file's, for messages."""
    with _naming_mistakes(text, name):
        _check_size(text, name)
        _check_backslashes(text, name)
        return yaml.load(masked(text), Loader)


def check_yaml(text: str, name: str) -> None:
    """Like `load_yaml` without building values, so an unknown tag or an impossible date passes."""
    with _naming_mistakes(text, name):
        _check_size(text, name)
        yaml.compose(masked(text), Loader)


@contextmanager
def _naming_mistakes(text: str, name: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = mark.line + 1 if mark else 1
        tabbed = "\t" in "".join(text.splitlines()[line - 1 : line])
        raise TrayError(
            Code.INVALID_YAML,
            f"{name}, line {line}: {error.problem}.",
            _BACKSLASHES
            if "escap" in f"{error.problem}" or "hexdecimal" in f"{error.problem}"
            else "Indent with spaces: YAML does not allow tabs there."
            if tabbed
            else "Correct that line.",
        ) from error
    except (yaml.YAMLError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise TrayError(
            Code.INVALID_YAML, f"{name} is not valid YAML: {cause}.", "Correct the file."
        ) from error
    except (LookupError, AttributeError, OverflowError) as error:  # PyYAML builds `!!bool maybe` unchecked
        raise TrayError(
            Code.INVALID_YAML,
            f"{name} has a value that does not suit its type.",
            "Remove its `!!` tag, or quote it.",
        ) from error


def load_typed(text: str, kind: type[T], name: str) -> T:
    """Decode into a msgspec type. An empty document counts as an empty mapping."""
    values = load_yaml(text, name)
    try:
        return msgspec.convert({} if values is None else values, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, location = str(error).partition(" - at `$")
        path = [int(index) if index else key for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", location)]
        if unknown := re.search(r"unknown field `(.+)`", cause):
            path.append(unknown[1])
        where = ".".join(map(str, path))
        raise TrayError(
            Code.INVALID_VALUE,
            f"{name}, line {line_of(text, path)}: {where + ': ' if where else ''}{cause}.",
            "Correct that line.",
        ) from error


def line_of(text: str, path: list[str | int]) -> int:
    """The line of the key or item at `path`, or of its nearest parent. The text must have loaded."""
    node = yaml.compose(masked(text), Loader)
    line = 0
    for step in path:
        if isinstance(node, yaml.MappingNode):
            children = {key.value: (key, value) for key, value in node.value if isinstance(key.value, str)}
        elif isinstance(node, yaml.SequenceNode):
            children = {str(index): (item, item) for index, item in enumerate(node.value)}
        else:
            break
        if str(step) not in children:
            break
        start, node = children[str(step)]
        line = start.start_mark.line
    return line + 1


def _check_backslashes(text: str, name: str) -> None:
    for event in yaml.parse(masked(text), Loader) if "\\" in text else ():
        quoted = event.value if isinstance(event, yaml.ScalarEvent) and event.style == '"' else ""
        if not quoted.isprintable() and _PATH.search(quoted) and event.start_mark:
            where = f"{name}, line {event.start_mark.line + 1}"
            raise TrayError(
                Code.INVALID_YAML, f"{where}: this path's backslashes are read as escapes.", _BACKSLASHES
            )


def _check_size(text: str, name: str) -> None:
    total = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(masked(text), Loader):
        if isinstance(event, yaml.AliasEvent):
            inside_itself = any(anchor == event.anchor for anchor, _ in opened)
            total += MAX_VALUES + 1 if inside_itself else anchored.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = total - before
        elif isinstance(event, yaml.ScalarEvent):
            if "\ufffd" in event.value and event.start_mark and masked(text) != text:
                raise not_utf8(f"{name}, line {event.start_mark.line + 1},")
            anchored[event.anchor] = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            total += anchored[event.anchor]
        if len(opened) > MAX_DEPTH or total > MAX_VALUES:
            raise TrayError(
                Code.YAML_TOO_COMPLEX,
                f"{name} nests deeper than {MAX_DEPTH} levels or expands to over {MAX_VALUES:,} values.",
                "Simplify the file; look for aliases that refer to other aliases.",
            )
