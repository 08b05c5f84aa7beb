"""Engine commands that stand in data files: ninfer-all's recipes, Compose files and llama-swap's config."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine_runner.formats.text import masked, read_text
from engine_runner.formats.yaml.read import load_yaml
from engine_runner.profiles.option_files import commands_in_options
from engine_runner.profiles.scripts import MAX_PASTE_CHARACTERS, read_script
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.profiles import Recipe

_COMMAND_KEYS = ("entrypoint", "command", "cmd", "args")


def recipes_of(engine: Path) -> Iterator[Recipe]:
    """From `configs`, beside the program or beside its folder."""
    for path in sorted(path for folder in engine.parents[:2] for path in folder.glob("configs/*.ini")):
        with contextlib.suppress(TrayError, OSError):
            text = masked(read_text(path, has_comments=True).text)
            opening = re.split(r"\n(?:[;#]\s*\n|[^;#])", text)[0] if text.startswith((";", "#")) else ""
            yield Recipe(path.stem, " ".join(re.sub(r"(?m)^[;#]", "", opening).split()), text)


def commands_in_data(text: str, folder: Path | None = None) -> list[list[str]]:
    """Empty for a text that is a script. `folder` is the file's own."""
    if len(text) > MAX_PASTE_CHARACTERS:
        return []
    if commands := commands_in_options(text, folder):
        return commands
    with contextlib.suppress(TrayError):
        if isinstance(values := load_yaml(text, "The text"), dict):
            macros = values.get("macros")
            return list(_commands_under(values, macros if isinstance(macros, dict) else {}))
    return []


def _commands_under(value: Any, macros: dict[Any, Any]) -> Iterator[list[str]]:
    if isinstance(value, dict):
        words: list[str] = []
        for part in filter(None, map(value.get, _COMMAND_KEYS)):
            if isinstance(part, list):
                words += map(str, part)
            else:
                line = re.sub(r"\$\{([\w-]+)\}", lambda found: str(macros.get(found[1], found[0])), str(part))
                words += (
                    word
                    for command in read_script(re.sub(r"(?m)^\s*#.*|\\?\n", " ", line)).commands
                    for word in command
                )
        if words:
            yield words
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _commands_under(inner, macros)
