"""The settings that connect leaves as they are, and that can still send Oh My Pi's requests elsewhere.

Oh My Pi lays a project's files over config.yml, and the files that PI_CONFIG_FILES names over both.
"""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from engine_runner.agents.base import Drafts, Surroundings
from engine_runner.agents.edits import PROVIDER, Change, EditedText
from engine_runner.agents.omp.entry import (
    DEFAULT_ROLE,
    EXTENSION_ID,
    facts,
    is_ours,
    listed,
    section,
)
from engine_runner.agents.omp.extension import extension_path
from engine_runner.agents.proxies import GATEWAY_HOST, catching_variable
from engine_runner.agents.writes import RUN_FOLDER
from engine_runner.formats import jsonc
from engine_runner.formats.text import read_text
from engine_runner.formats.yaml.splice import MISSING, read_values, value_at
from engine_runner.protocol.agents import InForce
from engine_runner.protocol.errors import TrayError, problem_from

_PROJECT_FILES = (".omp/settings.json", ".omp/config.yml")


def settings_in_force(drafts: Drafts, around: Surroundings) -> Iterator[InForce]:
    config = drafts["config"].edited
    yield from _default_role(config)
    yield from _kept_roles(config.values)
    yield from _memory(config.values)
    yield from _overlays(config.changes, around.environment.get("PI_CONFIG_FILES", ""))
    for project in around.projects:
        yield from _project_files(project, around.folder)
    has_extension = extension_path(around.folder).exists()
    is_pasted = not has_extension and not any(draft.edited.changes for draft in drafts.values())
    if is_pasted:
        yield InForce(
            "A pasted config has no extension of ours, so Oh My Pi can send a local conversation's pictures, "
            "titles and summaries to another provider. Connecting stops that."
        )
    if variable := catching_variable(around.environment):
        yield InForce(
            f"{variable} is set, and without our extension, as with `omp --no-extensions`, the proxy gets "
            f"your prompts and the token. Adding {GATEWAY_HOST} to NO_PROXY covers that too.",
            overrules=is_pasted,
        )


def _default_role(config: EditedText) -> Iterator[InForce]:
    role = value_at(config.values, DEFAULT_ROLE)
    if is_ours(role):
        return
    sentence = f"Your default role is {role}, so Oh My Pi opens on that model. /model offers ours."
    if role in (MISSING, None, ""):
        sentence = "config.yml has no default role, so Oh My Pi may open on another provider's model."
    was_made_ours = config.change_at(DEFAULT_ROLE) is not None
    yield InForce(sentence, overrules=was_made_ours)


def _kept_roles(config: dict[str, Any]) -> Iterator[InForce]:
    roles = section(config, "modelRoles")
    kept = [f"{name} ({role})" for name, role in roles.items() if name != "default" and _is_elsewhere(role)]
    if kept:
        yield InForce(
            f"These roles keep another provider's model: {', '.join(kept)}. "
            "A conversation on the local model does not use them, unless you switch to one yourself."
        )


def _is_elsewhere(role: Any) -> bool:
    """A role that starts with @ only points at another role."""
    if not isinstance(role, str) or not role or role.startswith("@"):
        return False
    return role.partition("/")[0] not in (PROVIDER, *facts().harmless_providers)


def _memory(config: dict[str, Any]) -> Iterator[InForce]:
    backend = value_at(config, ("memory", "backend"))
    if backend not in (MISSING, None, False, "off") or value_at(config, ("memories", "enabled")) is True:
        yield InForce(
            "Oh My Pi's memory is on (memory.backend). What it keeps from a local conversation can reach "
            "its memory server, and your later conversations with other providers."
        )


def _overlays(ours: Sequence[Change], names: str) -> Iterator[InForce]:
    for name in filter(None, names.split(os.pathsep)):
        path = Path(name).expanduser()
        if path.parent.name == RUN_FOLDER:  # `omp run` itself put it there
            continue
        try:
            overlay = _read_settings(path)
        except (TrayError, OSError) as error:
            cause = problem_from(error).title
            yield InForce(f"PI_CONFIG_FILES names a file that cannot be read. {cause}", overrules=True)
            continue
        overridden = (
            ".".join(change.path)
            for change in ours
            if change.written != {} and value_at(overlay, change.path) not in (MISSING, change.written)
        )
        for key in dict.fromkeys([*overridden, *_keys_against_us(overlay)]):
            yield InForce(f"{name}, which PI_CONFIG_FILES names, overrides {key}.", overrules=True)


def _project_files(project: Path, agent_folder: Path) -> Iterator[InForce]:
    for path in (project / name for name in _PROJECT_FILES):
        if path.parent == agent_folder:
            continue
        try:
            keys = list(_keys_against_us(_read_settings(path)))
        except (TrayError, OSError):  # mostly there is none, and Oh My Pi reports a broken one itself
            continue
        if keys:
            yield InForce(
                f"{path} sets {' and '.join(keys)}, so plain `omp` in that project can use another provider. "
                "When NInfer Tray starts Oh My Pi, it stays local there."
            )


def _keys_against_us(settings: dict[str, Any]) -> Iterator[str]:
    """The keys by which these settings would choose another model, or turn off ours or our extension."""
    if _is_elsewhere(value_at(settings, DEFAULT_ROLE)):
        yield ".".join(DEFAULT_ROLE)
    enabled = listed(settings, "enabledModels")
    if enabled and not any(is_ours(each) or fnmatchcase(f"{PROVIDER}/", str(each)) for each in enabled):
        yield "enabledModels"
    if PROVIDER in listed(settings, "disabledProviders"):
        yield "disabledProviders"
    if EXTENSION_ID in listed(settings, "disabledExtensions"):
        yield "disabledExtensions"


def _read_settings(path: Path) -> dict[str, Any]:
    text = read_text(path, has_comments=True).text
    values = (jsonc.read_values if path.suffix == ".json" else read_values)(text, str(path))
    return values if isinstance(values, dict) else {}
