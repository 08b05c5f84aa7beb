"""The commands that start an agent: on the local engine alone, or as the user set it up."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from engine_runner.agents.base import TOKEN_VARIABLE, AgentRun, Drafts, search_path
from engine_runner.agents.described.layers import Reader, expanded, laid_over
from engine_runner.agents.described.old_versions import unavoidable_proxy
from engine_runner.agents.described.routes import detours
from engine_runner.agents.described.rows import Overrides, RunFile
from engine_runner.agents.described.templates import Wishes, filled, tables
from engine_runner.agents.described.variables import all_exceptions, own_variables, proxy_trouble
from engine_runner.agents.described.wishes import Wisher
from engine_runner.agents.edits import PROVIDER
from engine_runner.agents.proxies import PROXY_VARIABLES, bypassing_proxies
from engine_runner.agents.writes import keep_for_run
from engine_runner.protocol.agents import AgentCommand
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_SPARE_PROVIDER = "ninfer-tray"
_NO_PROXIES = dict.fromkeys(PROXY_VARIABLES, "")
"""Empty values keep its .env files from setting them again."""


def local_command(wisher: Wisher, run: AgentRun, program: Path) -> AgentCommand:
    """Our settings are laid over the user's and the project's for this one run."""
    row, facts = wisher.reader.row, dict(wisher.facts)
    how = row.run
    _refuse_proxy_of_env_file(wisher)
    _refuse_administrators_detour(wisher)
    variables = past_proxies(wisher.reader, wisher.own_variables, program)
    forced = {}
    if unavoidable_proxy(wisher.reader, wisher.present, wisher.own_variables, program):
        variables |= _NO_PROXIES
        forced[row.variables.proxy_key] = ""
    if how.file:
        facts["file_text"] = _file_text(wisher, how.file, forced)
        facts["file"] = keep_for_run(run.paths, row.name, how.file.suffix, facts["file_text"])
    ours = filled(how.arguments, facts)
    for (option,), value in wisher.of_template(how.options).items():
        ours += [option, value]
    if how.overrides:
        for path, value in _overrides(wisher, how.overrides).items():
            ours += [how.overrides.flag, f"{'.'.join(path)}={json.dumps(value, ensure_ascii=False)}"]
    variables = {name: value for name, value in variables.items() if name not in how.unset}
    variables |= {name: str(expanded(f"${name}", run.environment)) for name in how.pinned_paths}
    variables |= filled(how.variables, facts)
    return AgentCommand((str(program), *ours, *run.arguments), variables, run.project)


def past_proxies(reader: Reader, own: dict[str, str], program: Path) -> dict[str, str]:
    """The shell's environment, with NO_PROXY holding the gateway and the agent's `own` exceptions."""
    variables = bypassing_proxies({**reader.environment, "NO_PROXY": all_exceptions(reader, own)})
    return variables | {"PATH": search_path(program, variables)}


def plain_command(
    reader: Reader, drafts: Drafts, program: Path, arguments: Sequence[str], *, is_default: bool
) -> tuple[AgentCommand, str | None]:
    """The agent on the user's own settings, and the reason if it must go without the token."""
    project = Path.cwd()
    settings = reader.complete(reader.edited(drafts, with_ours=True), project)
    own = own_variables(reader, settings, drafts, project)
    variables, reason = past_proxies(reader, own, program), None
    if proxy := unavoidable_proxy(reader, settings, own, program):
        if reason := proxy.why_no_token(is_default=is_default):
            variables.pop(TOKEN_VARIABLE, None)
        else:
            variables |= _NO_PROXIES
    return AgentCommand((str(program), *arguments), variables, project), reason


def _refuse_proxy_of_env_file(wisher: Wisher) -> None:
    """A .env file that wins over the shell cannot be outranked for one run."""
    where = wisher.reader.row.variables
    if where.win and where.files and (trouble := proxy_trouble(wisher.reader, wisher.own_variables)):
        file = wisher.reader.folder / where.files[0]
        raise TrayError(Code.INVALID_VALUE, trouble, f"Add that address to NO_PROXY in {file}.")


def _refuse_administrators_detour(wisher: Wisher) -> None:
    """An administrator's file wins over everything that a run can say."""
    reader, run_file = wisher.reader, wisher.reader.row.run.file
    sources = (each for each in reader.row.reads.last if not (run_file and each == run_file.displaces))
    strongest = {layer.source for layer in reader.layers(sources, reader.folder)}
    for detour in detours(reader.row, wisher.present, wisher.target, is_default=True):
        if detour.route.overrules and detour.layer and detour.layer.source in strongest:
            sentence = detour.in_words(is_default=True).sentence
            raise TrayError(Code.INVALID_VALUE, sentence, "Only an administrator can change that file.")


def _file_text(wisher: Wisher, file: RunFile, forced: dict[str, str]) -> str:
    if file.wrapper:
        return file.wrapper % json.dumps(filled(file.values, wisher.facts))
    values: dict[str, Any] = {}
    for layer in wisher.reader.layers([file.displaces], wisher.reader.folder):
        values = laid_over(values, layer.values)
    return json.dumps(laid_over(values, tables(_settings(wisher, file.values))) | forced)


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
