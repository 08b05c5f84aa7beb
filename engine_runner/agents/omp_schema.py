"""Finds what would make Oh My Pi drop every custom provider in models.yml, ours included."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from engine_runner.catalogue.resource import load_resource

_Path = list[str | int]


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
