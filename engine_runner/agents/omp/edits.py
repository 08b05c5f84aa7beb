"""The decisions: what connecting changes, what following changes, and what counts as drift."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from engine_runner.agents.base import TOKEN_VARIABLE
from engine_runner.agents.edits import Change, EditedText
from engine_runner.agents.merging import Merge, is_model_list
from engine_runner.agents.omp.entry import (
    DEFAULT_ROLE,
    ENTRY,
    SETUP_WIZARD,
    OmpTarget,
    Wishes,
    config_wishes,
    facts,
    is_ours,
    listed,
    section,
    speaks_on_device,
)
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.serving import Served

_FREE_TO_TUNE = ("name", "maxTokens")
_LEVELS = ("off", "low", "medium", "xhigh", "auto")
_DISABLED = "disabledProviders"


class OmpText(EditedText):
    def is_still_ours(self, change: Change, current: Any) -> bool:
        """Also a role that only got another thinking level."""
        return super().is_still_ours(change, current) or (is_ours(change.written) and is_ours(current))


def connect(models: EditedText, config: EditedText, target: OmpTarget, choices: ConnectChoices) -> None:
    _set_entry(models, target.entry(choices), insist=True)
    # Judged on the file without our changes, so that what an earlier choice asked for is taken back.
    theirs = OmpText(config.text, config.changes.copy())
    theirs.take_back()
    needed = config_wishes(target, choices, theirs.values, ())
    config.take_back(lambda change: change.path not in needed and not is_ours(change.previous))
    if speaks_on_device(theirs.values) and facts().on_device.provider in listed(config.values, _DISABLED):
        config.take_back(lambda change: change.path == (_DISABLED,))
    _retarget_roles(config, target)
    for path, value in wishes_for(models, config.values, target, choices).items():
        if path != DEFAULT_ROLE or value != value_at(config.values, path):
            config.set(path, value)
    if choices.thinking and target.has_efforts and is_ours(value_at(config.values, DEFAULT_ROLE)):
        config.set(DEFAULT_ROLE, f"{target.selector}:{choices.thinking}")
    elif _is_level_ours(config):
        config.set(DEFAULT_ROLE, target.default_role(config.values))


def follow(
    models: EditedText, config: EditedText, target: OmpTarget, choices: ConnectChoices, before: Served
) -> None:
    """Change only what the engine changed. What the user has tuned or removed stays that way."""
    if not isinstance(value_at(models.values, ENTRY), dict):
        return
    _set_entry(models, target.entry(choices), insist=False)
    _retarget_roles(config, target)
    old = _wishes_of_the_engine(replace(target, served=before), choices)
    new = _wishes_of_the_engine(target, choices)
    config.take_back(lambda change: change.path in old.keys() - new.keys())
    for path, value in new.items():
        is_untouched = path not in old or value_at(config.values, path) == old[path]
        if old.get(path) != value and is_untouched:
            config.set(path, value)


def _wishes_of_the_engine(target: OmpTarget, choices: ConnectChoices) -> Wishes:
    """The values in config.yml that depend on what is served."""
    return target.warm_wishes if choices.keep_warm else {}


def drift(models: EditedText, config: EditedText, target: OmpTarget, choices: ConnectChoices) -> list[str]:
    entry = value_at(models.values, ENTRY)
    found = [
        f"The provider's {name} is not what the engine needs."
        for name in _differences(target.entry(choices), entry)
    ]
    if entry is MISSING:
        found = ["The provider ninfer is gone from models.yml, so Oh My Pi will pick another one."]
    for name, role in section(config.values, "modelRoles").items():
        if _is_gone(role, target):
            found.append(f"The role {name} names {role}, which is not served.")
    for path, value in wishes_for(models, config.values, target, choices).items():
        is_users_choice = (path[0] == "modelRoles" or path == SETUP_WIZARD) and not choices.local_only
        if value_at(config.values, path) != value and not is_users_choice:
            opens = choices.local_only and path not in target.warm_wishes
            effect = ", so local only no longer holds" if opens else ""
            found.append(f"In config.yml, {'.'.join(path)} is not what connect would write{effect}.")
    return found


def roles_turned_off(config: dict[str, Any]) -> dict[str, str]:
    """The roles for images, the web and speech whose own provider is disabled."""
    roles, disabled = section(config, "modelRoles"), listed(config, _DISABLED)
    chosen = {name: str(roles[name]) for name in facts().other_roles if roles.get(name)}
    return {name: role for name, role in chosen.items() if role.partition("/")[0] in disabled}


def keeps_default_role(target: OmpTarget, config: dict[str, Any]) -> bool:
    """The starter is too small to take over from a model that the user works with."""
    role = value_at(config, DEFAULT_ROLE)
    return target.served.starter and role not in (MISSING, None, "") and not is_ours(role)


def _is_level_ours(config: EditedText) -> bool:
    """Whether the default role is just as we wrote it, so that the user did not choose its level."""
    change = config.change_at(DEFAULT_ROLE)
    if change is None or is_ours(change.previous):
        return False
    return bool(change.written == value_at(config.values, DEFAULT_ROLE))


def wishes_for(
    models: EditedText, config: dict[str, Any], target: OmpTarget, choices: ConnectChoices
) -> Wishes:
    wishes = config_wishes(target, choices, config, section(models.values, "providers"))
    if keeps_default_role(target, config):
        wishes.pop(DEFAULT_ROLE, None)
    return wishes


def _set_entry(models: EditedText, entry: dict[str, Any], *, insist: bool) -> None:
    known = models.change_at(ENTRY)
    current = value_at(models.values, ENTRY)
    models.set(ENTRY, entry, Merge(insist).of(known.written, entry, current) if known else entry)


def _position(models: list[dict[str, Any]], model: dict[str, Any]) -> int:
    return next((index for index, other in enumerate(models) if other.get("id") == model["id"]), 0)


def _is_dangling(role: Any, target: OmpTarget) -> bool:
    """A role that names a model which is gone sends its prompts to some other provider."""
    return is_ours(role) and not target.names_our_model(role.partition(",")[0].strip())


def _is_gone(role: Any, target: OmpTarget) -> bool:
    return all(_is_dangling(role, replace(target, served=each)) for each in (target.served, *target.others))


def _retarget_roles(config: EditedText, target: OmpTarget) -> None:
    """Point our roles at the model that is served, each with its thinking level if the model takes one."""
    for name, role in section(config.values, "modelRoles").items():
        if not _is_dangling(role, target):
            continue
        usual = target.default_role(config.values) if name == "default" else target.selector
        first, comma, stand_bys = role.partition(",")
        level = first.strip().rpartition(":")[2]
        moved = f"{target.selector}:{level}" if target.has_efforts and level in _LEVELS else usual
        # A level of the user's is left out of our record, so that a later connect knows to keep it.
        is_users_level = name == "default" and level in _LEVELS and not _is_level_ours(config)
        recorded = target.selector if is_users_level else moved
        config.set(("modelRoles", name), recorded, moved + comma + stand_bys)


def _differences(wanted: Any, current: Any, name: str = "entry") -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(current, dict):
        for key, value in wanted.items():
            yield from _differences(value, current.get(key), key)
    elif is_model_list(wanted) and is_model_list(current):
        yield from _differences(wanted[0], current[_position(current, wanted[0])])
    elif wanted != current and name not in _FREE_TO_TUNE:
        yield name


def choices_in(entry: Any) -> ConnectChoices:
    """What an entry that was pasted by hand implies."""
    by_variable = value_at(entry, ("apiKey",)) == TOKEN_VARIABLE
    stateful = value_at(entry, ("api",)) == "openai-responses"
    return ConnectChoices(stateful=stateful, key_form="variable" if by_variable else "command")
