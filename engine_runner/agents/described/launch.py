"""The commands that start an agent: on the local engine alone, or as the user set it up."""

import json
import re
from pathlib import Path
from typing import Any

from engine_runner.agents.base import AgentRun, search_path
from engine_runner.agents.described.layers import Reader, expanded, laid_over
from engine_runner.agents.described.routes import detours
from engine_runner.agents.described.rows import Overrides, RunFile
from engine_runner.agents.described.templates import Wishes, filled, tables
from engine_runner.agents.described.variables import all_exceptions, proxy_trouble
from engine_runner.agents.described.wishes import Wisher
from engine_runner.agents.edits import PROVIDER
from engine_runner.agents.proxies import PROXY_VARIABLES, bypassing_proxies
from engine_runner.agents.writes import keep_for_run
from engine_runner.protocol.agents import AgentCommand
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.commands import run_command

_SPARE_PROVIDER = "ninfer-tray"
_VERSION_SECONDS = 30


def local_command(wisher: Wisher, run: AgentRun, program: Path) -> AgentCommand:
    """Our settings are laid over the user's and the project's for this one run."""
    row, facts = wisher.reader.row, dict(wisher.facts)
    how = row.run
    _refuse_unavoidable_proxy(wisher)
    if how.file:
        facts["file_text"] = _file_text(wisher, how.file)
        facts["file"] = keep_for_run(run.paths, row.name, how.file.suffix, facts["file_text"])
    ours = filled(how.arguments, facts)
    for (option,), value in wisher.of_template(how.options).items():
        ours += [option, value]
    if how.overrides:
        for path, value in _overrides(wisher, how.overrides).items():
            ours += [how.overrides.flag, f"{'.'.join(path)}={json.dumps(value, ensure_ascii=False)}"]
    variables = past_proxies(wisher.reader, wisher.own_variables, program)
    variables = {name: value for name, value in variables.items() if name not in how.unset}
    variables |= {name: str(expanded(f"${name}", run.environment)) for name in how.pinned_paths}
    variables |= filled(how.variables, facts)
    return AgentCommand((str(program), *ours, *run.arguments), variables, run.project)


def past_proxies(reader: Reader, own: dict[str, str], program: Path) -> dict[str, str]:
    """The environment in which no proxy gets the agent's requests for the gateway.

    `own` are the variables that the agent's files set.
    """
    shell = reader.environment
    variables = bypassing_proxies({**shell, "NO_PROXY": all_exceptions(reader, own)})
    variables["PATH"] = search_path(program, shell)
    since = reader.row.variables.no_proxy_since
    has_proxy = any(shell.get(name) or own.get(name) for name in PROXY_VARIABLES)
    if since and has_proxy:
        version = run_command([str(program), "--version"], variables, seconds=_VERSION_SECONDS).stdout
        if _numbers(version) < _numbers(since):  # empty values keep its .env files from setting them again
            variables |= dict.fromkeys(PROXY_VARIABLES, "")
    return variables


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _refuse_unavoidable_proxy(wisher: Wisher) -> None:
    """A .env file that wins over the shell cannot be outranked for one run."""
    where = wisher.reader.row.variables
    if where.win and where.files and (trouble := proxy_trouble(wisher.reader, wisher.own_variables)):
        file = wisher.reader.folder / where.files[0]
        raise TrayError(Code.INVALID_VALUE, trouble, f"Add that address to NO_PROXY in {file}.")


def _file_text(wisher: Wisher, file: RunFile) -> str:
    if file.wrapper:
        return file.wrapper % json.dumps(filled(file.values, wisher.facts))
    values: dict[str, Any] = {}
    for layer in wisher.reader.layers([file.displaces], wisher.reader.folder):
        values = laid_over(values, layer.values)
    return json.dumps(laid_over(values, tables(_settings(wisher, file.values))))


def _overrides(wisher: Wisher, overrides: Overrides) -> Wishes:
    wishes = _settings(wisher, overrides.values)
    if not any(map(wisher.present.is_set, overrides.clashes)):
        return wishes
    return {tuple(map(_renamed, path)): _renamed(value) for path, value in wishes.items()}


def _renamed(word: Any) -> Any:
    return _SPARE_PROVIDER if word == PROVIDER else word


def _settings(wisher: Wisher, template: dict[str, Any]) -> Wishes:
    """The template, and our value for every other key that would lead elsewhere."""
    found = detours(wisher.reader.row, wisher.present, wisher.target, is_default=True)
    remedies = {each.path: each.remedy for each in found if each.remedy is not None}
    return remedies | wisher.of_template(template, whole=False)
