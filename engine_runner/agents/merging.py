"""Brings our entry in an agent's file up to date without undoing what the user did to it.

It is a merge of three versions: what we wrote last (`old`), what we would write now (`new`), and what the
file holds (`current`). The user's additions stay, and so do their changes to values that we do not change.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from engine_runner.formats.yaml.splice import MISSING

Model = dict[str, Any]


def is_model_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


@dataclass(frozen=True)
class Merge:
    insist: bool
    """Write all of `new`, as connect does, and not only what differs from `old`."""
    users_keys: Collection[str] = ()
    """Keys whose value stays in any case once the user has changed it."""

    def of(self, old: Any, new: Any, current: Any) -> Any:
        """`current` with our step from `old` to `new` applied."""
        if old == new and not self.insist:
            return current
        if isinstance(new, dict) and isinstance(current, dict):
            return self._of_tables(old if isinstance(old, dict) else {}, new, current)
        if is_model_list(old) and is_model_list(new) and is_model_list(current):
            return self._of_models(old, new, current)
        return new

    def _of_tables(self, old: dict[str, Any], new: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
        merged = dict(current)
        for key in {**old, **new}:
            versions = [table.get(key, MISSING) for table in (old, new, current)]
            was, wanted, held = versions
            if key in self.users_keys and held not in (MISSING, was):
                continue
            if key == "models" and all(map(_is_models_by_id, versions)):
                merged[key] = _by_id(self.of(*map(_as_list, versions)))
            elif wanted is MISSING and isinstance(was, dict) and isinstance(held, dict):
                merged[key] = self._of_tables(was, {}, held) or MISSING
            else:
                merged[key] = self.of(was, wanted, held)
        return {key: value for key, value in merged.items() if value is not MISSING}

    def _of_models(self, old: list[Model], new: list[Model], current: list[Model]) -> list[Model]:
        """The user's own models stay. If the served one gives way to one that was not listed, their tuning
        moves to it."""
        was, wanted = _by_id(old), _by_id(new)
        gives_way = new[0]["id"] not in _by_id(current) and old[0]["id"] not in wanted
        merged = []
        for model in current:
            name = str(model.get("id"))
            if gives_way and name == old[0]["id"]:
                merged.append(self.of(old[0], new[0], model))
            elif name in wanted:
                merged.append(self.of(was.get(name, {}), wanted[name], model) | {"id": name})
            elif name not in was:
                merged.append(model)
        absent = (model for model in new if model["id"] not in _by_id(merged))
        return merged + [model for model in absent if self.insist or model["id"] not in was]


def _is_models_by_id(value: Any) -> bool:
    return isinstance(value, dict) and is_model_list(list(value.values()))


def _as_list(models: dict[str, Model]) -> list[Model]:
    return [model | {"id": name} for name, model in models.items()]


def _by_id(models: list[Model]) -> dict[str, Model]:
    return {str(model.get("id")): {key: model[key] for key in model if key != "id"} for model in models}
