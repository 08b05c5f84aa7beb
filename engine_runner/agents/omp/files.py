"""Oh My Pi's two settings files, read as it reads them, and what would make it drop or hide a provider."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from engine_runner.agents.base import AgentFile
from engine_runner.agents.omp.entry import ENTRY
from engine_runner.catalogue.resource import load_resource
from engine_runner.formats import jsonc
from engine_runner.formats.text import SavedText, read_text
from engine_runner.formats.yaml.repeats import MAX_REPEATS, Remedy, Repeat, repeats_in, without_repeats
from engine_runner.formats.yaml.splice import MISSING, block_lines, read_values, value_at
from engine_runner.formats.yaml.tree import require_strict_layout
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

FileKind = Literal["models", "config"]
FILE_KINDS: tuple[FileKind, ...] = ("models", "config")
_OLD_NAMES = {"models": "models.json", "config": "settings.json"}
_Path = list[str | int]
# Joining any other list could reorder a choice, or allow a model that the user has since shut out.
_JOINED_LISTS = ("models", "disabledProviders")
_NAMES_SHOWN = 5


def read_omp_file(folder: Path, kind: FileKind) -> AgentFile:
    """The file in force, or an empty one. Raises TrayError if Oh My Pi could not read it either."""
    path = folder / f"{kind}.yml"
    try:
        if found := next((name for name in (path, path.with_suffix(".yaml")) if name.exists()), None):
            return _read_yaml(found)
        old = folder / _OLD_NAMES[kind]
        return _convert(old, path) if old.exists() else AgentFile(path, None, SavedText(""), {})
    except OSError as error:
        raise TrayError(
            Code.FILE_ERROR,
            f"Cannot read {error.filename or path}: {error.strerror}.",
            "Check that it is a file and that you may read it.",
        ) from error


def _read_yaml(path: Path) -> AgentFile:
    saved = read_text(path, has_comments=True)
    if saved.encoding != "utf-8":
        title = f"{path} is saved in UTF-16, which Oh My Pi cannot read."
        raise TrayError(Code.NOT_UTF8, title, "Save it again as UTF-8.")
    # Oh My Pi trims models.yml before it parses it, which moves an indented first line.
    require_strict_layout(saved.text.lstrip(" ") if path.stem == "models" else saved.text, str(path))
    values = _mapping(read_values(saved.text, str(path)), path)
    return AgentFile(path, saved.encode(saved.text), saved, values)


def _convert(old: Path, path: Path) -> AgentFile:
    values = _mapping(jsonc.read_values(read_text(old).text, str(old)), old)
    try:
        converted = "".join(f"{line}\n" for line in block_lines(values))
    except RecursionError as error:
        raise TrayError(Code.INVALID_JSON, f"{old} is nested too deeply.", "Simplify it.") from error
    return AgentFile(path, None, SavedText(converted), read_values(converted, str(old)), old)


def _mapping(values: Any, path: Path) -> dict[str, Any]:
    if not isinstance(values, dict):
        raise TrayError(
            Code.INVALID_YAML,
            f"{path}, line 1: expected `key: value` lines.",
            "Correct the file, or move it away.",
        )
    return values


class Mistake(NamedTuple):
    path: _Path
    cause: str
    """It never quotes the value, which may be a secret."""

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))} {self.cause}."


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "string": ("text; put it in quotes", lambda value: isinstance(value, str)),
    "word": ("text that is not empty", lambda value: isinstance(value, str) and value != ""),
    "boolean": ("true or false", lambda value: isinstance(value, bool)),
    "number": ("a number, without quotes", _is_number),
    "count": ("a number from 0 up, without quotes", lambda value: _is_number(value) and value >= 0),
    "positive": ("a number above 0, without quotes", lambda value: _is_number(value) and value > 0),
}


@cache
def _schema() -> Any:
    return load_resource("omp_models_schema.yaml", dict[str, Any])


def mistakes_in(models: dict[str, Any]) -> list[Mistake]:
    providers = models.get("providers") or {}
    found = list(_against({"any": _schema()["provider"]}, providers, ["providers"]))
    return found or [
        mistake for name, provider in providers.items() for mistake in _gaps(provider, ["providers", name])
    ]


def _against(rule: Any, value: Any, path: _Path) -> Iterator[Mistake]:
    if isinstance(rule, str):
        wording, fits = _TYPES[rule]
        if not fits(value):
            yield Mistake(path, f"must be {wording}")
    elif isinstance(rule, list):
        if value not in rule:
            yield Mistake(path, f"must be one of {', '.join(rule)}")
    elif not isinstance(value, list if "each" in rule else dict):
        yield Mistake(path, "must be a list" if "each" in rule else "must hold `key: value` lines")
    elif "each" in rule:
        for index, item in enumerate(value):
            yield from _against(rule["each"], item, [*path, index])
    else:
        yield from (Mistake(path, f"needs `{key}`") for key in rule.get("needs", ()) if key not in value)
        for key, item in dict(value).items():
            if inner := rule.get("any") or rule["keys"].get(key):
                yield from _against(inner, item, [*path, key])


def _gaps(provider: dict[str, Any], path: _Path) -> Iterator[Mistake]:
    """The rules that span several keys."""
    models, discovery = provider.get("models", []), provider.get("discovery", {})
    if models:
        if "baseUrl" not in provider:
            yield Mistake(path, "needs `baseUrl`")
        if "apiKey" not in provider and provider.get("auth") not in ("none", "oauth"):
            yield Mistake(path, "needs `apiKey`, or `auth: none`")
    elif provider.get("auth") != "none" and not any(
        provider.get(key) or (key != "modelOverrides" and provider.get(key) == {})
        for key in _schema()["purposes"]
    ):
        yield Mistake(path, "needs `models` or `baseUrl`")
    if "api" not in provider and (
        discovery.get("type") not in (None, "proxy") or any("api" not in model for model in models)
    ):
        yield Mistake(path, "needs `api`")
    if "injectV1" in discovery and discovery["type"] != "openai-models-list":
        yield Mistake([*path, "discovery", "injectV1"], "works only with the type openai-models-list")
    for section, entries in (
        ("models", enumerate(models)),
        ("modelOverrides", provider.get("modelOverrides", {}).items()),
    ):
        for key, model in entries:
            names = set(model.get("thinking", ["efforts"]))
            if not (names & {"efforts", "levels"} or names >= {"minLevel", "maxLevel"}):
                yield Mistake([*path, section, key, "thinking"], "needs `efforts`")


def hidden_values(file: AgentFile) -> list[str]:
    """A sentence for each repeated key that hides something. It quotes no value, which may be a secret."""
    hiding = (repeat for repeat in repeats_in(file.saved.text) if repeat.hides)
    return [_describe(file, repeat) for repeat in islice(hiding, MAX_REPEATS)]


def hides_our_entry(models: AgentFile) -> bool:
    return any(repeat.hides_path(ENTRY) for repeat in repeats_in(models.saved.text))


def fixed(file: AgentFile) -> str:
    """The file's text with each key once."""
    try:
        return without_repeats(file.saved.text, _remedy)
    except TrayError as error:
        raise error.reworded(where=file.path) from error


def _remedy(repeat: Repeat) -> Remedy:
    if repeat.path == ENTRY:
        return "retire"
    addresses = [value_at(value, ("baseUrl",)) for value in repeat.values]
    if repeat.path[:-1] == ENTRY[:1] and MISSING not in addresses and addresses[0] != addresses[1]:
        return "rename"  # two servers: joined, one would be sent the other's key
    return "join" if isinstance(repeat.values[0], dict) or repeat.path[-1] in _JOINED_LISTS else "retire"


def _describe(file: AgentFile, repeat: Repeat) -> str:
    (first, second), (earlier, later) = repeat.lines(file.saved.text), repeat.values
    names = (
        [f"`{key}`" for key in earlier if value_at(later, (key,)) is MISSING]
        if isinstance(earlier, dict)
        else []
    )
    if len(names) > _NAMES_SHOWN:
        names[_NAMES_SHOWN:] = [f"and {len(names) - _NAMES_SHOWN} more"]
    return (
        f"{file.path.name} has `{repeat.name}` twice, on lines {first} and {second}. "
        f"Oh My Pi reads only the second, which hides {', '.join(names) or 'the first'}."
    )
