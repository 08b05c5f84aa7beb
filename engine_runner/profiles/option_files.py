"""Files of options as command lines: NInfer's TOML, ninfer-all's INI and JSON, and a router's presets."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from engine_runner.catalogue.builds import kind_for_model, vocabulary
from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.yaml.read import load_yaml
from engine_runner.profiles.options import is_option, is_switch
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import ENGINE_KINDS, USUAL_KIND, EngineKind

_SECTION = re.compile(r"\[([^\[\]]+)\]")
_SETTING = re.compile(r"([A-Za-z][\w-]*)\s*=\s*(.*)")
_ALL_MODELS = "*"
_LONGEST_SHORT_FLAG = 4
Settings = dict[str, str]


class _Toml(Struct, frozen=True, forbid_unknown_fields=True):
    tables: tuple[str, ...]
    flags: dict[str, str]
    paths: tuple[str, ...]
    unset: tuple[str, ...]


class _Presets(Struct, frozen=True, forbid_unknown_fields=True):
    router_keys: tuple[str, ...]
    variable_prefix: str
    variables: dict[str, str]


class _Names(Struct, frozen=True, forbid_unknown_fields=True):
    toml: _Toml
    presets: _Presets


@cache
def _names() -> _Names:
    return load_resource("option_files.yaml", _Names)


def commands_in_options(text: str, folder: Path | None, kind: EngineKind | None = None) -> list[list[str]]:
    """A command for each model that the text describes; none for a text of another kind.

    `folder` is the file's own. `kind` is the engine that reads it, where a command has named one.
    """
    if _opens_a_toml_table(text):
        return [[vocabulary(USUAL_KIND).program, *_toml_words(text, folder)]]
    sections = _ini_sections(text) or _flat_mapping(text)
    shared = sections.pop(_ALL_MODELS, {})
    models = [shared | own for own in sections.values()] or [shared]
    engines = ((kind or _reader_of(settings), settings) for settings in models if settings)
    return [_command(engine, settings) for engine, settings in engines if engine]


def _opens_a_toml_table(text: str) -> bool:
    """A preset may be called `[model]` too, but it would name its file with `model =`."""
    tables = "|".join(_names().toml.tables)
    has_table = re.search(rf"(?m)^[ \t]*(?:\[(?:{tables})[\].]|(?:{tables})\.\w+ *=)", text)
    return bool(has_table) and not re.search(r"(?mi)^[ \t]*(?:model|m|hf) *=", text)


def _toml_words(text: str, folder: Path | None) -> Iterator[str]:
    import tomllib

    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TrayError(Code.NOTHING_TO_IMPORT, f"That is not valid TOML: {error}.", "Correct it.") from None
    names = _names().toml
    for key, value in _leaves({name: document[name] for name in names.tables if name in document}):
        flag = names.flags.get(key) or key.rpartition(".")[2].replace("_", "-")
        is_unset = value in names.unset and (flag, value) != ("kv-capacity", "auto")
        if is_unset or (flag, value) == ("draft-tokens", 0):
            continue
        if key in names.paths:
            value = (folder or Path()) / str(value)
        if key == "model.path":
            yield str(value)
        elif value is not False or is_option(USUAL_KIND, flag):  # the other switches are off by default
            yield from _words(USUAL_KIND, flag, str(value))


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _ini_sections(text: str) -> dict[str, Settings]:
    """Empty unless every line is a section, a setting or a comment."""
    sections: dict[str, Settings] = {_ALL_MODELS: {}}
    current = sections[_ALL_MODELS]
    for line in (line for line in map(str.strip, text.splitlines()) if line and line[0] not in ";#"):
        if section := _SECTION.fullmatch(line):
            current = sections.setdefault(section[1].strip(), {})
        elif (setting := _SETTING.fullmatch(line)) and not _has_open_quote(setting[2]):
            current[_flag_of(setting[1])] = re.sub(r"""^(["'])(.*)\1$""", r"\2", setting[2])
        else:
            return {}
    return sections


def _has_open_quote(value: str) -> bool:
    """Whether the value begins a quote and never ends it, as in a script that was pasted in part."""
    return value.startswith(('"', "'")) and value.count(value[0]) == 1


def _flag_of(key: str) -> str:
    presets, flag = _names().presets, key.lower().replace("_", "-")
    if not flag.startswith(presets.variable_prefix):
        return flag
    flag = flag.removeprefix(presets.variable_prefix)
    return presets.variables.get(flag, flag)


def _flat_mapping(text: str) -> dict[str, Settings]:
    with contextlib.suppress(TrayError):
        values = load_yaml(text, "The text")
        if isinstance(values, dict) and not any(isinstance(value, dict | list) for value in values.values()):
            return {_ALL_MODELS: {str(key): str(value) for key, value in values.items()}}
    return {}


def _reader_of(settings: Settings) -> EngineKind | None:
    """The engine whose model the settings name, else the one that knows most of them, if any knows one."""
    if by_model := kind_for_model(settings.get("model") or settings.get("m") or ""):
        return by_model
    known = {kind: sum(is_option(kind, flag) for flag in settings) for kind in ENGINE_KINDS}
    best = max(known, key=lambda kind: (known[kind], kind == USUAL_KIND))
    return best if known[best] else None


def _command(kind: EngineKind, settings: Settings) -> list[str]:
    words = [vocabulary(kind).program]
    for flag, value in settings.items():
        if flag in ("model", "artifact") and not vocabulary(kind).model_flag:
            words.insert(1, value)
        elif flag not in _names().presets.router_keys:
            words += _words(kind, flag, value)
    return words


def _words(kind: EngineKind, flag: str, value: str) -> list[str]:
    truth = {"true": True, "false": False}.get(value.lower())
    if is_switch(kind, flag):
        return [f"--{flag}"] if truth else [f"--{flag}={value}"]
    if is_option(kind, flag):
        return [f"--{flag}", {True: "on", False: "off", None: value}[truth]]
    if truth is False:
        return [f"--{flag[3:]}" if flag.startswith("no-") else f"--no-{flag}"]
    # Only llama-server has short flags, and a preset writes them without their dash.
    is_short = vocabulary(kind).model_flag and len(flag) < _LONGEST_SHORT_FLAG
    return [f"{'-' if is_short else '--'}{flag}", *([] if truth else [value])]
