"""Adds a marked block of lines to a shell's start-up file or a .env file. Like `yaml.splice`.

The only value that it reads is that block, under the key `BLOCK`. All other lines stay as they are.
"""

import re
from collections.abc import Sequence
from typing import Any

BLOCK = "lines"
OPENING = "# >>> NInfer Tray"
CLOSING = "# <<< NInfer Tray"
_MARKED = re.compile(rf"^{OPENING}\r?\n(.*?)\r?\n{CLOSING}(\r?\n|\Z)", re.M | re.S)


def read_values(text: str, name: str = "The text") -> Any:
    found = _MARKED.search(text)
    return {BLOCK: found[1].replace("\r\n", "\n")} if found else {}


def set_value(text: str, path: Sequence[str], value: Any) -> str:
    """A new block goes last, where it has the last word."""
    newline = "\r\n" if "\r\n" in text else "\n"
    block = f"{OPENING}\n{value}\n{CLOSING}\n".replace("\n", newline)
    if found := _MARKED.search(text):
        return text[: found.start()] + block + text[found.end() :]
    return text + (newline if text and not text.endswith("\n") else "") + block


def remove_key(text: str, path: Sequence[str]) -> str:
    return _MARKED.sub("", text, count=1)


def source_at(text: str, path: Sequence[str]) -> str | None:
    return None


def restore_value(text: str, path: Sequence[str], value: Any, source: str | None) -> str:
    return set_value(text, path, value)
