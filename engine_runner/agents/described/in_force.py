"""What keeps an agent's plain command from the local model, whatever our own entry says."""

from collections.abc import Iterator
from pathlib import Path

from engine_runner.agents.base import TOKEN_VARIABLE, Drafts, Surroundings
from engine_runner.agents.described import launcher
from engine_runner.agents.described.layers import Reader, Settings
from engine_runner.agents.described.old_versions import unavoidable_proxy
from engine_runner.agents.described.routes import detours
from engine_runner.agents.described.rows import AgentRow
from engine_runner.agents.described.variables import lost_exceptions, own_variables, proxy_trouble
from engine_runner.protocol.agents import InForce


def settings_in_force(
    row: AgentRow, drafts: Drafts, around: Surroundings, *, is_default: bool
) -> list[InForce]:
    """Each is named once, for the user's own files first and then for each project."""
    reader = Reader(row, around.folder, around.environment)
    edited = reader.edited(drafts, with_ours=True)
    found: dict[str, InForce] = {}
    for project in (None, *around.projects):
        settings = reader.complete(edited, project)
        elsewhere = detours(row, settings, around.target, is_default=is_default) if around.target else ()
        remarks = [each.in_words(is_default=is_default) for each in elsewhere]
        if row.variables.win and (is_default or row.variables.files):
            remarks += _of_proxies(reader, settings, drafts, project)
        for remark in remarks:
            found.setdefault(remark.sentence, remark)
    if row.needs_launcher:
        return [
            *found.values(),
            *_of_launcher(row, drafts, around),
            *_of_old_version(reader, drafts, is_default),
        ]
    return list(found.values())


def _of_old_version(reader: Reader, drafts: Drafts, is_default: bool) -> Iterator[InForce]:
    settings = reader.complete(reader.edited(drafts, with_ours=True), None)
    own, program = (
        own_variables(reader, settings, drafts, None),
        launcher.real_program(reader.row, reader.environment),
    )
    proxy = unavoidable_proxy(reader, settings, own, program) if program else None
    if proxy and (reason := proxy.why_no_token(is_default=is_default)):
        yield InForce(reason, overrules=True)


def _of_proxies(
    reader: Reader, settings: Settings, drafts: Drafts, project: Path | None
) -> Iterator[InForce]:
    own = own_variables(reader, settings, drafts, project)
    if trouble := proxy_trouble(reader, own):
        yield InForce(trouble, overrules=True)
    elif project is None and (lost := lost_exceptions(reader, own)):
        yield InForce(lost)


def _of_launcher(row: AgentRow, drafts: Drafts, around: Surroundings) -> Iterator[InForce]:
    """The window's PATH says nothing about a shell's once a start-up file changes that."""
    has_start_up_file = bool(launcher.SHELLS & drafts.keys())
    if has_start_up_file and not around.in_shell:
        return
    if program := launcher.program_ahead(row, around.folder, around.environment):
        folder = launcher.launcher_folder(around.folder, around.environment)
        remedy = "Open a new terminal." if has_start_up_file else f"Put {folder} first on your PATH."
        has_token = bool(around.environment.get(TOKEN_VARIABLE))
        lacks = "a proxy could get its turns" if has_token else "it has no token"
        yield InForce(f"Here `{row.program}` starts {program} directly, so {lacks}. {remedy}", not has_token)
