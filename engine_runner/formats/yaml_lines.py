"""Lines and columns in a YAML text, whichever line ends it has."""

import re

_LINE_END = re.compile(r"\r\n|\n|\r|\Z")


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
