"""The adapter for each row of resources/agents.yaml."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import Any

from msgspec import Struct

from engine_runner.agents.base import (
    TOKEN_VARIABLE,
    Agent,
    AgentFile,
    AgentRun,
    Connection,
    Draft,
    Drafts,
    Environment,
    Target,
    find_executable,
    search_path,
)
from engine_runner.agents.edits import PROVIDER, Change, EditedText, Syntax
from engine_runner.agents.writes import keep_for_run
from engine_runner.formats import jsonc
from engine_runner.formats.text import SavedText, read_text
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.agents import AgentCommand, ConnectChoices, ConnectPreview
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.profiles import LEAST_CONTEXT
from engine_runner.system.paths import Paths

_PLACEHOLDER = re.compile(r"<<(\w+)>>")
_USUAL_FOLDERS = ("~/.local/bin", "~/.npm-global/bin", "~/.bun/bin", "~/.opencode/bin", "$APPDATA/npm")
_Wishes = dict[tuple[str, ...], Any]


class _Part(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class _File(_Part, frozen=True):
    names: tuple[str, ...]
    always: dict[str, Any] = {}
    default: dict[str, Any] = {}


class _Cloud(_Part, frozen=True):
    keys: tuple[str, ...]
    files: tuple[str, ...]
    variables: tuple[str, ...]


class _RunFile(_Part, frozen=True):
    suffix: str
    values: dict[str, Any]
    wrapper: str = "%s"


class _Overrides(_Part, frozen=True):
    flag: str
    values: dict[str, Any]


class _Run(_Part, frozen=True):
    file: _RunFile | None = None
    overrides: _Overrides | None = None
    arguments: list[str] = []
    variables: dict[str, str] = {}
    unset: tuple[str, ...] = ()


class AgentRow(_Part, frozen=True):
    name: str
    title: str
    program: str
    package: str
    clients: tuple[str, ...]
    home: tuple[str, str]
    files: dict[str, _File]
    cloud: _Cloud
    when_not_default: str
    run: _Run
    one_turn: tuple[str, ...]
    model: dict[str, Any] = {}
    by_variable: bool = False


class DescribedAgent(Agent):
    def __init__(self, row: AgentRow) -> None:
        self.row, self.name, self.title, self.clients = row, row.name, row.title, row.clients
        self.takes_token_from_variable = row.by_variable

    def folder(
        self, environment: Environment, arguments: Sequence[str] = (), project: Path | None = None
    ) -> Path:
        variable, usual = self.row.home
        return _path(environment.get(variable) or usual, environment).absolute()

    def program(self, environment: Environment, paths: Paths) -> Path:
        """A desktop's PATH is often shorter than a shell's."""
        folders = (*environment.get("PATH", "").split(os.pathsep), *_USUAL_FOLDERS)
        if found := find_executable((_path(each, environment) for each in folders), self.row.program):
            return found
        hint = f"Install it, for example with `npm install -g {self.row.package}`."
        raise TrayError(Code.AGENT_MISSING, f"{self.title} is not installed.", hint)

    def first_choices(self, folder: Path, environment: Environment) -> ConnectChoices:
        """Ours becomes the default only where it has no other."""
        cloud, files = self.row.cloud, [draft.file for kind, draft in self.drafts(folder, {}).items()]
        has_another = (
            any(
                value_at(file.values, key.split(".")) not in (MISSING, None, "")
                for file in files
                for key in cloud.keys
            )
            or any((folder / _path(name, environment)).exists() for name in cloud.files)
            or any(map(environment.get, cloud.variables))
        )
        return ConnectChoices(
            make_default=not has_another, key_form="variable" if self.row.by_variable else "command"
        )

    def drafts(self, folder: Path, ours: Mapping[str, Sequence[Change]]) -> Drafts:
        return {
            kind: self._draft(folder, file, list(ours.get(kind, ()))) for kind, file in self.row.files.items()
        }

    def connect(
        self,
        folder: Path,
        drafts: Drafts,
        target: Target,
        choices: ConnectChoices | None,
        known: Connection | None,
    ) -> tuple[Connection, ConnectPreview]:
        choices = choices or (known.choices if known else self.first_choices(folder, os.environ))
        for kind, draft in drafts.items():
            wishes = self._wishes(kind, target, choices)
            draft.edited.take_back(lambda change: change.path not in wishes)  # noqa: B023
            for path, value in wishes.items():
                _require_tables(draft.file, path)
                _put(draft.edited, path, value)
        warnings = list(self.launch_warnings(target, ()))
        if not choices.make_default:
            warnings.append(
                f"Its default model stays. {_filled(self.row.when_not_default, {'folder': str(folder)})}"
            )
        if self.row.by_variable:
            warnings.append(
                f"It cannot run a command for the token. Wherever you start it, set {TOKEN_VARIABLE} to the "
                f"output of `ninfer-tray token`. Or use `ninfer-tray agents run {self.name}`."
            )
        preview = ConnectPreview(folder=str(folder), choices=choices, files=(), warnings=tuple(warnings))
        return Connection(choices, target.served), preview

    def follow(self, drafts: Drafts, target: Target, known: Connection) -> None:
        for kind, draft in drafts.items():
            for path, value in self._wishes(kind, target, known.choices).items():
                change, current = draft.edited.change_at(path), value_at(draft.edited.values, path)
                if change and (isinstance(current, list) or draft.edited.is_still_ours(change, current)):
                    _put(draft.edited, path, value, insist=False)

    def take_back(self, drafts: Drafts) -> list[str]:
        kept = (change for draft in drafts.values() for change in draft.edited.take_back())
        return [
            f"{'.'.join(change.path)} was changed after connecting, so it stays as it is." for change in kept
        ]

    def drift(self, drafts: Drafts, target: Target | None, known: Connection | None) -> list[str] | None:
        if known is None or target is None:
            return [] if known else None
        return [
            f"In {draft.file.path}, {'.'.join(path)} is not what the engine needs."
            for kind, draft in drafts.items()
            for path, value in self._wishes(kind, target, ConnectChoices(make_default=False)).items()
            if not _holds(value_at(draft.edited.values, path), value)
        ]

    def launch(self, run: AgentRun) -> AgentCommand:
        how, facts, program = self.row.run, self._facts(run.target), self.program(run.environment, run.paths)
        if file := how.file:
            facts["file_text"] = file.wrapper % json.dumps(_filled(file.values, facts))
            facts["file"] = keep_for_run(run.paths, self.name, file.suffix, facts["file_text"])
        ours = _filled(how.arguments, facts)
        if how.overrides:
            for path, value in _leaves(_filled(how.overrides.values, facts), whole=False):
                ours += [how.overrides.flag, f"{'.'.join(path)}={json.dumps(value, ensure_ascii=False)}"]
        variables = {name: value for name, value in run.environment.items() if name not in how.unset}
        variables |= {"PATH": search_path(program, variables)} | _filled(how.variables, facts)
        return AgentCommand((str(program), *ours, *run.arguments), variables, run.project)

    def launch_warnings(self, target: Target, arguments: Sequence[str]) -> Iterator[str]:
        if (context := target.served.context_tokens) < LEAST_CONTEXT:
            yield f"A context of {context:,} tokens is short for {self.title}."

    def _draft(self, folder: Path, file: _File, changes: list[Change]) -> Draft:
        path = next(
            (folder / name for name in file.names if (folder / name).exists()), folder / file.names[0]
        )
        from engine_runner.formats import toml  # few users need it, and the runner would carry it all day

        syntax: Syntax = toml if path.suffix == ".toml" else jsonc
        saved = read_text(path, has_comments=True) if path.exists() else SavedText("")
        if saved.encoding != "utf-8":
            title = f"{path} is saved in UTF-16, which {self.title} cannot read."
            raise TrayError(Code.NOT_UTF8, title, "Save it again as UTF-8.")
        if not isinstance(values := syntax.read_values(saved.text, str(path)), dict):
            raise TrayError(Code.INVALID_JSON, f"{path}, line 1: expected an object.", "Correct the file.")
        content = saved.encode(saved.text) if path.exists() else None
        return Draft(AgentFile(path, content, saved, values), EditedText(saved.text, changes, syntax))

    def _wishes(self, kind: str, target: Target, choices: ConnectChoices) -> _Wishes:
        file, facts = self.row.files[kind], self._facts(target)
        parts = (file.always, file.default if choices.make_default else {})
        return {path: value for part in parts for path, value in _leaves(_filled(part, facts))}

    def _facts(self, target: Target) -> dict[str, Any]:
        models = {
            served.model_id: _filled(self.row.model, _facts_of(replace(target, served=served)))
            for served in (target.served, *target.others)
        }
        return _facts_of(target) | {"models": list(models.values()), "models_by_id": models}


def _facts_of(target: Target) -> dict[str, Any]:
    served, (program, *arguments) = target.served, shlex.split(target.key_command)
    return {
        "endpoint": target.endpoint,
        "origin": target.endpoint.removesuffix("/v1"),
        "selector": target.selector,
        "key_command": target.key_command,
        "key_program": program,
        "key_arguments": arguments,
        "model": served.model_id,
        "model_name": served.model_name,
        "context": served.context_tokens,
        "context_text": str(served.context_tokens),
        "output": served.max_output_tokens,
        "output_text": str(served.max_output_tokens),
        "thinking": served.thinking,
        "inputs": ["text", "image"] if served.vision else ["text"],
    }


def _filled(value: Any, facts: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, facts) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, facts) for item in value]
    if not isinstance(value, str):
        return value
    whole = _PLACEHOLDER.fullmatch(value)
    return facts[whole[1]] if whole else _PLACEHOLDER.sub(lambda found: str(facts[found[1]]), value)


def _leaves(
    values: dict[str, Any], path: tuple[str, ...] = (), *, whole: bool = True
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """With `whole`, our provider counts as one value."""
    for key, value in values.items():
        if isinstance(value, dict) and not (whole and key == PROVIDER):
            yield from _leaves(value, (*path, key), whole=whole)
        else:
            yield (*path, key), value


def _put(edited: EditedText, path: tuple[str, ...], value: Any, *, insist: bool = True) -> None:
    change, current = edited.change_at(path), value_at(edited.values, path)
    if isinstance(value, list) and isinstance(current, list):  # which holds the user's own models too
        value = [item for item in current if value_at(item, ("envKey",)) != TOKEN_VARIABLE] + value
    if insist or not change or change.written != value:
        edited.set(path, value)


def _holds(current: Any, wanted: Any) -> bool:
    """The user may have added to it."""
    if isinstance(wanted, dict):
        return isinstance(current, dict) and all(
            _holds(current.get(key), item) for key, item in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(current, list) and all(
            any(_holds(each, item) for each in current) for item in wanted
        )
    return bool(current == wanted)


def _require_tables(file: AgentFile, path: tuple[str, ...]) -> None:
    for depth in range(1, len(path)):
        if (value := value_at(file.values, path[:depth])) is not MISSING and not isinstance(
            value, dict | None
        ):
            title = f"In {file.path}, {'.'.join(path[:depth])} must hold keys with values."
            raise TrayError(Code.INVALID_VALUE, title, "Correct it. Nothing was changed.")


def _path(text: str, environment: Environment) -> Path:
    variables = {"XDG_CONFIG_HOME": "~/.config"} | {
        name: value for name, value in environment.items() if value
    }
    return Path(Template(text).safe_substitute(variables)).expanduser()
