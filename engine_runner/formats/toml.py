"""Reads and edits TOML, keeping every other byte. Like `yaml.splice`."""

from collections.abc import Sequence
from typing import Any

import tomlrt

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError


def read_values(text: str, name: str = "The text") -> Any:
    try:
        return tomlrt.loads(text).to_dict()
    except (tomlrt.TOMLError, RecursionError) as error:
        raise TrayError(
            Code.INVALID_TOML, f"{name} is not valid TOML: {error}.", "Correct that line."
        ) from error


def set_value(text: str, path: Sequence[str], value: Any) -> str:
    document = tomlrt.loads(text)
    parent = _table_at(document, path[:-1])
    is_section = isinstance(value, dict) and not (parent is not None and parent.is_inline)
    if parent is None:
        document.install(tuple(path), tomlrt.Table.section(value) if is_section else value)
    elif isinstance(value, dict) and isinstance(parent.get(path[-1]), tomlrt.Table):
        _change_table(parent[path[-1]], value)
    else:
        parent[path[-1]] = tomlrt.Table.section(value) if is_section else value
    return tomlrt.dumps(document)


def remove_key(text: str, path: Sequence[str]) -> str:
    document = tomlrt.loads(text)
    if (parent := _table_at(document, path[:-1])) is not None:
        parent.pop(path[-1], None)
    return tomlrt.dumps(document)


def source_at(text: str, path: Sequence[str]) -> str | None:
    return None


def restore_value(text: str, path: Sequence[str], value: Any, source: str | None) -> str:
    return set_value(text, path, value)


def _change_table(table: Any, wanted: dict[str, Any]) -> None:
    """Only what differs is written again, so the comments in the table stay."""
    current = table.to_dict()
    for key in current.keys() - wanted.keys():
        del table[key]
    for key, value in wanted.items():
        if isinstance(value, dict) and isinstance(current.get(key), dict):
            _change_table(table[key], value)
        elif key not in current or current[key] != value:
            table[key] = value


def _table_at(table: Any, path: Sequence[str]) -> Any:
    for key in path:
        table = table.get(key) if table is not None else None
    return table
