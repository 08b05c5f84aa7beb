"""The adapter for each row of resources/agents.yaml."""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec import structs

from engine_runner.agents.base import (
    Agent,
    AgentRun,
    Connection,
    Drafts,
    Environment,
    Surroundings,
    Target,
)
from engine_runner.agents.described import launcher
from engine_runner.agents.described.drafts import files_drafted, require_tables, settings_drafts, text_of
from engine_runner.agents.described.in_force import settings_in_force
from engine_runner.agents.described.launch import local_command, plain_command
from engine_runner.agents.described.layers import Reader, expanded
from engine_runner.agents.described.rows import AgentRow
from engine_runner.agents.described.status_script import status_script
from engine_runner.agents.described.templates import filled
from engine_runner.agents.described.wishes import Wisher
from engine_runner.agents.edits import PROVIDER, Change, EditedText
from engine_runner.agents.ownership import KeyPath
from engine_runner.agents.proxies import BYPASS_VARIABLES
from engine_runner.agents.writes import Write, content_of
from engine_runner.formats.marked_lines import BLOCK
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.agents import AgentCommand, ConnectChoices, ConnectPreview, InForce
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.profiles import LEAST_CONTEXT
from engine_runner.system.paths import Paths

_FREE_TO_TUNE = frozenset(
    {"name", "timeout", "stream_idle_timeout_ms", "timeout_ms", "output", "max_tokens", "maxTokens", "cost"}
    | {"reasoningEffort", "defaultEffort"}
)
_INCLUDE = re.compile(r"^// INCLUDE (\S+)$", re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


class DescribedAgent(Agent):
    def __init__(self, row: AgentRow) -> None:
        self.row = row
        self.name = row.name
        self.title = row.title
        self.clients = row.clients
        self.takes_token_from_variable = row.by_variable

    def folder(
        self, environment: Environment, arguments: Sequence[str] = (), project: Path | None = None
    ) -> Path:
        variable, usual = self.row.home
        return expanded(environment.get(variable) or usual, environment).absolute()

    def program(self, environment: Environment, paths: Paths) -> Path:
        if found := launcher.real_program(self.row, environment):
            return found
        hint = f"Install it, for example with `npm install -g {self.row.package}`."
        raise TrayError(Code.AGENT_MISSING, f"{self.title} is not installed.", hint)

    def first_choices(self, folder: Path, environment: Environment) -> ConnectChoices:
        """Ours becomes the default only where it has no other, and only then is progress preselected."""
        cloud, reader = self.row.cloud, Reader(self.row, folder, environment)
        settings = reader.complete(reader.edited(self.drafts(folder, {}), with_ours=True), None)
        has_another = (
            any(map(settings.is_set, cloud.keys))
            or any((folder / expanded(name, environment)).exists() for name in cloud.files)
            or any(map(environment.get, cloud.variables))
        )
        shows_progress = bool(self.row.progress) and not has_another
        return ConnectChoices(make_default=not has_another, progress=shows_progress)

    def drafts(self, folder: Path, ours: Mapping[str, Sequence[Change]]) -> Drafts:
        start_up = launcher.start_up_drafts(ours, os.environ) if self.row.needs_launcher else {}
        return start_up | settings_drafts(self.row, folder, ours)

    def own_files(self, folder: Path, target: Target | None, choices: ConnectChoices) -> list[Write]:
        writes = []
        for place, name in self.row.scripts.items():
            script = _script(name, target, choices) if target else None
            writes.append(Write(folder / place, content_of(folder / place), script))
        if self.row.status_line_shell:
            writes.append(status_script(self.row, folder, target if choices.progress else None))
        return writes + (launcher.launcher_files(self.row, folder, target) if self.row.needs_launcher else [])

    def connect(
        self,
        folder: Path,
        drafts: Drafts,
        target: Target,
        choices: ConnectChoices | None,
        known: Connection | None,
    ) -> tuple[Connection, ConnectPreview]:
        choices = choices or (known.choices if known else self.first_choices(folder, os.environ))
        wisher = self._wisher(drafts, target, choices)
        progress_shows = "" if wisher.has_own_status_line() else self.row.progress
        choices = structs.replace(choices, progress=choices.progress and bool(progress_shows))
        wishes, kept_roles = wisher.by_kind(), wisher.kept_roles()
        for shell in launcher.SHELLS & drafts.keys():
            line = launcher.path_line(shell, launcher.launcher_folder(folder, os.environ))
            wishes[shell] = {(BLOCK,): line}
        for kind, draft in drafts.items():
            _take_back_all_but(text_of(draft), wishes[kind].keys() | kept_roles)
            for path, value in wishes[kind].items():
                require_tables(draft.file, path)
                if path not in kept_roles:
                    text_of(draft).put(path, value, insist=True)
        preview = ConnectPreview(
            folder=str(folder),
            choices=choices,
            files=(),
            warnings=tuple(self._warnings(folder, drafts, target, choices)),
            lean_tools_costs=self.row.lean_tools,
            progress_shows=progress_shows,
        )
        return Connection(choices, target.served), preview

    def follow(self, drafts: Drafts, target: Target, known: Connection) -> None:
        """Only values that are still as we wrote them change, and the thinking level where none is chosen."""
        for kind, wishes in self._wisher(drafts, target, known.choices).by_kind().items():
            text = text_of(drafts[kind])
            firm = {change.path for change in text.changes if not self._is_level(change.path)}
            _take_back_all_but(text, wishes.keys() | firm)
            for path, value in wishes.items():
                change, current = text.change_at(path), value_at(text.values, path)
                is_ours = change is not None and text.is_still_ours(change, current)
                is_new_level = change is None and current is MISSING and self._is_level(path) and text.changes
                if (is_ours or is_new_level) and path[-1] not in BYPASS_VARIABLES:
                    text.put(path, value, insist=False)

    def take_back(self, drafts: Drafts) -> list[str]:
        kept = (change for draft in drafts.values() for change in draft.edited.take_back())
        return [
            f"{'.'.join(change.path)} was changed after connecting, so it stays as it is." for change in kept
        ]

    def drift(self, drafts: Drafts, target: Target | None, known: Connection | None) -> list[str] | None:
        """Of our own entry and files. `in_force` looks at the choice of model."""
        if known is None or target is None:
            return [] if known else None
        wisher = self._wisher(drafts, target, ConnectChoices(make_default=False))
        found = [
            f"In {drafts[kind].file.path}, {'.'.join(path)} is not what the engine needs."
            for kind, file in files_drafted(self.row, drafts).items()
            for path, value in wisher.of_template(file.always).items()
            if not (self._gives_way(path) or path[-1] in BYPASS_VARIABLES)
            and not _holds(value_at(drafts[kind].edited.values, path), value)
        ]
        own = self.own_files(wisher.reader.folder, target, known.choices)
        absent = [write.path for write in own if write.after and write.before is None]
        found += (f"{path} is missing, which plain `{self.row.program}` needs." for path in absent)
        start_up = (drafts[shell] for shell in launcher.SHELLS & known.files.keys())
        return found + [
            f"Our lines are gone from {each.file.path}." for each in start_up if not each.file.values
        ]

    def in_force(self, drafts: Drafts, choices: ConnectChoices, around: Surroundings) -> Iterable[InForce]:
        return settings_in_force(self.row, drafts, around, is_default=choices.make_default)

    def launch(self, run: AgentRun) -> AgentCommand:
        reader = Reader(self.row, self.folder(run.environment), run.environment)
        wisher = Wisher(reader, self._drafts_if_readable(reader.folder), run.target, run.choices, run.project)
        return local_command(wisher, run, self.program(run.environment, run.paths))

    def launch_plainly(
        self, arguments: Sequence[str], environment: Environment, paths: Paths, *, is_default: bool
    ) -> tuple[AgentCommand, str | None]:
        """The command that runs it on the user's own settings, and the reason if that has no token."""
        reader = Reader(self.row, self.folder(environment), environment)
        drafts, program = self._drafts_if_readable(reader.folder), self.program(environment, paths)
        return plain_command(reader, drafts, program, arguments, is_default=is_default)

    def launch_warnings(self, target: Target, arguments: Sequence[str]) -> Iterator[str]:
        if (context := target.served.context_tokens) < LEAST_CONTEXT:
            yield f"A context of {context:,} tokens is short for {self.title}."

    def _drafts_if_readable(self, folder: Path) -> Drafts:
        try:
            return settings_drafts(self.row, folder, {})
        except (TrayError, OSError):  # the agent will say what is wrong with its files
            return {}

    def _wisher(self, drafts: Drafts, target: Target, choices: ConnectChoices) -> Wisher:
        folder = drafts[next(iter(self.row.files))].file.path.parent
        return Wisher(Reader(self.row, folder, os.environ), drafts, target, choices)

    def _gives_way(self, path: KeyPath) -> bool:
        return ".".join(path) in self.row.unless_chosen

    def _is_level(self, path: KeyPath) -> bool:
        return ".".join(path) in self.row.thinking_keys

    def _warnings(
        self, folder: Path, drafts: Drafts, target: Target, choices: ConnectChoices
    ) -> Iterator[str]:
        yield from self.launch_warnings(target, ())
        if not choices.make_default:
            yield f"Its default model stays. {filled(self.row.when_not_default, {'folder': str(folder)})}"
        changes = (change for draft in drafts.values() for change in draft.edited.changes)
        if any(change.existed and change.path[1:] == (PROVIDER,) for change in changes):
            yield f"Our entry takes the place of your own provider named {PROVIDER}. Undo brings that back."
        if any(drafts[shell].write.changes for shell in launcher.SHELLS & drafts.keys()):
            yield f"In terminals that you open from now on, `{self.row.program}` gets the token from us."


def _take_back_all_but(text: EditedText, wanted: Collection[KeyPath]) -> None:
    text.take_back(lambda change: change.path not in wanted)


def _script(name: str, target: Target, choices: ConnectChoices) -> bytes:
    """One file, with the modules that it includes. Their exports go, as each would be taken for a plugin."""

    def source_of(name: str) -> str:
        return files("resources").joinpath(name).read_text("utf-8")

    source = _INCLUDE.sub(lambda found: _EXPORT.sub("", source_of(found[1])).strip(), source_of(name))
    command = shlex.split(target.key_command)
    facts = {"endpoint": target.endpoint, "command": command, "progress": choices.progress}
    return source.replace("FACTS", json.dumps(facts)).encode()


def _holds(current: Any, wanted: Any) -> bool:
    """Whether `current` has all of `wanted` that matters. The user may have added to it."""
    if isinstance(wanted, dict):
        needed = (key for key in wanted if key not in _FREE_TO_TUNE)
        return isinstance(current, dict) and all(_holds(current.get(key), wanted[key]) for key in needed)
    if isinstance(wanted, list):
        return isinstance(current, list) and all(
            any(_holds(each, item) for each in current) for item in wanted
        )
    return bool(current == wanted)
