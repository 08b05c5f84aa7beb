"""Finds the keys in an agent's settings that send requests somewhere other than to us."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from engine_runner.agents.base import Target
from engine_runner.agents.described.layers import Layer, Settings
from engine_runner.agents.described.rows import AgentRow, Route
from engine_runner.agents.described.templates import filled, model_facts
from engine_runner.agents.ownership import KeyPath
from engine_runner.formats.yaml.splice import MISSING
from engine_runner.protocol.agents import InForce


@dataclass(frozen=True)
class Detour:
    """A key whose value does not lead to us."""

    route: Route
    path: KeyPath
    layer: Layer | None
    """None for a required key that is set nowhere."""
    remedy: Any
    """The value that would lead to us. None if we leave this key alone."""

    def in_words(self, *, is_default: bool) -> InForce:
        """It never quotes the value, which may be an address with a password in it."""
        key = ".".join(self.path)
        if self.layer is None:
            return InForce(f"{key} is no longer in its settings, so {self.route.effect}.", overrules=True)
        if self.layer.of_project:
            return InForce(
                f"The project's file {self.layer.source} sets {key}, so {self.route.effect} there."
            )
        overrules = self.route.overrules and (is_default or self.route.always)
        return InForce(f"{self.layer.source} sets {key}, so {self.route.effect}.", overrules)


def detours(row: AgentRow, settings: Settings, target: Target, *, is_default: bool) -> Iterator[Detour]:
    """A key that several routes match counts for the first of them."""
    seen = set()
    for route in row.routes:
        paths = [path for path in _paths(route, settings) if path not in seen]
        seen.update(paths)
        if not (is_default or route.always):
            continue
        for path in paths:
            value, layer = settings.value(path), settings.deciding(path)
            is_our_own = route.only_above_ours and layer and layer.is_edited
            if not (is_our_own or _leads_to_us(route, value, target)):
                yield Detour(route, path, layer, _remedy(route, value, target))


def _paths(route: Route, settings: Settings) -> list[KeyPath]:
    if route.required:
        return [tuple(key.split(".")) for key in route.keys]
    return [path for key in route.keys for path in settings.paths(key)]


def _leads_to_us(route: Route, value: Any, target: Target) -> bool:
    if value is MISSING or not value:
        return not route.required
    if route.include:
        return not isinstance(value, list) or route.include in value
    if route.exclude:
        return not isinstance(value, list) or route.exclude not in value
    every_model = (replace(target, served=served) for served in (target.served, *target.others))
    return any(value in filled(list(route.local), model_facts(each)) for each in every_model)


def _remedy(route: Route, value: Any, target: Target) -> Any:
    if route.include:
        return [*value, route.include]
    if route.exclude:
        return [item for item in value if item != route.exclude]
    return filled(route.to, model_facts(target))
