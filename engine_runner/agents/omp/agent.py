"""Oh My Pi's adapter."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from engine_runner.agents.base import (
    TOKEN_VARIABLE,
    Agent,
    AgentFile,
    AgentRun,
    Connection,
    Draft,
    Drafts,
    Environment,
    Surroundings,
    Target,
)
from engine_runner.agents.edits import PROVIDER, Change
from engine_runner.agents.omp import edits
from engine_runner.agents.omp.entry import ENTRY, OmpTarget, is_ours, section
from engine_runner.agents.omp.extension import announce_served, extension_path, extension_write
from engine_runner.agents.omp.files import (
    FILE_KINDS,
    fixed,
    hidden_values,
    hides_our_entry,
    mistakes_in,
    read_omp_file,
)
from engine_runner.agents.omp.home import agent_folder, find_program, has_credentials
from engine_runner.agents.omp.in_force import settings_in_force
from engine_runner.agents.omp.launch import omp_loads, option_value, prepare_launch
from engine_runner.agents.omp.migration import migrate
from engine_runner.agents.writes import Write
from engine_runner.formats.yaml.repeats import repeats_in
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.agents import AgentCommand, ConnectChoices, ConnectPreview, InForce
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.paths import Paths

LOCAL_ONLY_LIMITS = (
    "Local only cannot stop plain `omp` from using a model that a project's own .omp/config.yml or --model "
    "names. Tools can still reach the network. "
    "When NInfer Tray starts Oh My Pi, it also overrides the project and a resumed session."
)
_SETTINGS_SECTIONS = (("modelRoles",), ("startup",))


class OhMyPi(Agent):
    name = "omp"
    title = "Oh My Pi"
    clients = ("omp",)

    def folder(
        self, environment: Environment, arguments: Sequence[str] = (), project: Path | None = None
    ) -> Path:
        return agent_folder(environment, option_value(arguments, "--profile"), project)

    def program(self, environment: Environment, paths: Paths) -> Path:
        return find_program(environment, paths)

    def drafts(self, folder: Path, ours: Mapping[str, Sequence[Change]]) -> Drafts:
        found = {kind: read_omp_file(folder, kind) for kind in FILE_KINDS}
        return {
            kind: Draft(file, edits.OmpText(file.saved.text, list(ours.get(kind, ()))))
            for kind, file in found.items()
        }

    def own_files(self, folder: Path, target: Target | None, choices: ConnectChoices) -> list[Write]:
        return [extension_write(folder, OmpTarget.like(target) if target else None)]

    def announce(self, target: Target) -> None:
        announce_served(OmpTarget.like(target))

    def connect(
        self,
        folder: Path,
        drafts: Drafts,
        target: Target,
        choices: ConnectChoices | None,
        known: Connection | None,
    ) -> tuple[Connection, ConnectPreview]:
        """Without `choices`: the last ones, or else the defaults with local only preselected."""
        target = OmpTarget.like(target)
        drafts.update({kind: _without_repeats(draft) for kind, draft in drafts.items()})
        if known:
            migrate(drafts, target, known)
        suggested = known is None and not target.served.starter and not _has_other_provider(drafts, folder)
        choices = choices or (
            known.choices if known else ConnectChoices(local_only=suggested, keep_warm=True)
        )
        warnings = list(_warnings(drafts, target, choices))
        connection = _draft_connection(drafts, target, choices, known)
        if choices.local_only:
            warnings += (
                f"Your {name} role stays {role}, but local only turns that provider off."
                for name, role in edits.roles_turned_off(drafts["config"].edited.values).items()
            )
        return connection, ConnectPreview(
            folder=str(folder),
            choices=choices,
            files=(),
            warnings=tuple(warnings),
            suggest_local_only=suggested,
            stateful=target.is_stateful(choices),
            stateful_available=target.build.stateful is not None,
            keep_warm_costs=target.keep_warm_costs,
            thinking_available=target.has_efforts,
        )

    def follow(self, drafts: Drafts, target: Target, known: Connection) -> None:
        target = OmpTarget.like(target)
        migrate(drafts, replace(target, served=known.served), known)
        edits.follow(drafts["models"].edited, drafts["config"].edited, target, known.choices, known.served)

    def take_back(self, drafts: Drafts) -> list[str]:
        drafts.update({kind: _within_reach(draft) for kind, draft in drafts.items()})
        return list(_take_back(drafts))

    def flaws(self, drafts: Drafts) -> Iterable[str]:
        return [sentence for draft in drafts.values() for sentence in hidden_values(draft.file)]

    def drift(self, drafts: Drafts, target: Target | None, known: Connection | None) -> list[str] | None:
        models, config = drafts["models"], drafts["config"]
        entry = value_at(models.file.values, ENTRY)
        if known is None and entry is MISSING:
            return [] if hides_our_entry(models.file) else None
        found = [
            models.file.mistake(
                mistake.path, f"{mistake} Oh My Pi ignores the whole file until that is fixed."
            )
            for mistake in mistakes_in(models.file.values)
            if not (known and str(mistake) in known.accepted)
        ]
        if target:
            if known:  # the runner does that at its next start, so it is nothing for the user to fix
                migrate(drafts, OmpTarget.like(target), known)
            choices = known.choices if known else edits.choices_in(entry)
            found += edits.drift(models.edited, config.edited, OmpTarget.like(target), choices)
        if known and not extension_path(models.file.path.parent).exists():
            found.append("Our extension is gone, so parts of a local conversation can reach other providers.")
        return found

    def in_force(self, drafts: Drafts, choices: ConnectChoices, around: Surroundings) -> Iterable[InForce]:
        return settings_in_force(drafts, around)

    def launch(self, run: AgentRun) -> AgentCommand:
        folder = self.folder(run.environment, run.arguments, run.project)
        return prepare_launch(run, self.program(run.environment, run.paths), folder)

    def launch_warnings(self, target: Target, arguments: Sequence[str]) -> Iterator[str]:
        target = OmpTarget.like(target)
        if too_small := target.size_warning():
            yield too_small
        if (model := option_value(arguments, "--model")) and not target.names_our_model(model):
            yield f"You named {model} with --model, so this run may leave your machine."


OMP = OhMyPi()


def _draft_connection(
    drafts: Drafts, target: OmpTarget, choices: ConnectChoices, known: Connection | None
) -> Connection:
    models, config = drafts["models"], drafts["config"]
    _require_sections(models.file, [("providers",)])
    warm = dict.fromkeys(path[:1] for path in target.warm_wishes) if choices.keep_warm else {}
    _require_sections(config.file, [*_SETTINGS_SECTIONS, *warm])
    edits.connect(models.edited, config.edited, target, choices)
    mistakes = mistakes_in(models.edited.values)
    accepted = tuple(map(str, mistakes))
    is_new = not set(accepted) <= set(known.accepted if known else ())
    if is_new and not omp_loads(
        models.write.after or b"", section(models.edited.values, "providers"), os.environ
    ):
        first, *more = (models.file.mistake(mistake.path, str(mistake)) for mistake in mistakes)
        raise TrayError(
            Code.OMP_INVALID_MODELS,
            first,
            "One such mistake makes Oh My Pi ignore every provider in the file and use a cloud one instead. "
            "Correct it, then connect again. Nothing was changed.",
            tuple(more[:10]),
        )
    return Connection(choices, target.served, accepted=accepted)


def _require_sections(file: AgentFile, paths: Iterable[tuple[str, ...]]) -> None:
    for path in paths:
        value = value_at(file.values, path)
        if value not in (MISSING, None) and not isinstance(value, dict):
            cause = file.mistake(list(path), f"{'.'.join(path)} must hold `key: value` lines.")
            raise TrayError(Code.INVALID_VALUE, cause, "Correct that line. Nothing was changed.")


def _has_other_provider(drafts: Drafts, folder: Path) -> bool:
    providers = section(drafts["models"].edited.values, "providers").keys() - {PROVIDER}
    roles = section(drafts["config"].edited.values, "modelRoles").values()
    return bool(providers) or not all(map(is_ours, roles)) or has_credentials(os.environ, folder)


def _warnings(drafts: Drafts, target: OmpTarget, choices: ConnectChoices) -> Iterator[str]:
    models, config = drafts["models"], drafts["config"]
    for draft in drafts.values():
        yield from (f"{hidden} Connecting fixes that." for hidden in hidden_values(draft.file))
    if too_small := target.size_warning():
        yield too_small
    if target.served.starter:
        yield (
            "The starter is for trying things out and is too small for real coding. Plain `omp` takes over a "
            "minute on it; when NInfer Tray starts Oh My Pi, it answers in seconds."
        )
    entry = value_at(models.edited.values, ENTRY)
    if not models.edited.change_at(ENTRY) and entry not in (MISSING, target.entry(choices)):
        yield f"This replaces your own provider named {PROVIDER}. Undo brings it back."
    for draft in drafts.values():
        if old := draft.file.converted_from:
            yield f"{draft.file.path.name} takes the place of {old.name}, so your settings are copied over."
    if choices.stateful and not target.is_stateful(choices):
        yield "This engine does not remember earlier turns, so each turn sends the whole conversation."
    if (
        target.is_stateful(choices)
        and value_at(config.edited.values, ("providers", "cacheRetention")) == "none"
    ):
        yield "Your providers.cacheRetention is none, so each turn sends the whole conversation."
    if choices.key_form == "variable":
        yield f"Set {TOKEN_VARIABLE} to the output of `ninfer-tray token` wherever you start plain `omp`."
    if choices.local_only:
        yield LOCAL_ONLY_LIMITS


def _without_repeats(draft: Draft) -> Draft:
    """Call it before any edit."""
    return Draft(draft.file, edits.OmpText(fixed(draft.file), draft.edited.changes))


def _within_reach(draft: Draft) -> Draft:
    """Undo cannot take back a value of ours while a repeated key hides it."""
    ours = [change.path for change in draft.edited.changes if change.written != {}]
    if any(repeat.hides_path(path) for repeat in repeats_in(draft.edited.text) for path in ours):
        with suppress(TrayError):  # the rest can still be taken back
            return _without_repeats(draft)
    return draft


def _take_back(drafts: Drafts) -> Iterator[str]:
    models, config = drafts["models"].edited, drafts["config"].edited
    entry = models.change_at(ENTRY)
    if entry and value_at(models.values, ENTRY) not in (entry.written, MISSING):
        yield "Your own edits inside the provider ninfer went with it. The backup has them."
    for change in (*models.take_back(), *config.take_back()):
        yield f"{'.'.join(change.path)} was changed after connecting, so it stays as it is."
    if value_at(models.values, ENTRY) is MISSING:
        for name, role in section(config.values, "modelRoles").items():
            if is_ours(role):
                yield f"Your role {name} still names {role}. Oh My Pi will pick another model for it."
