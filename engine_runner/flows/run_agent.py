"""Open Oh My Pi on the local engine alone. Every function blocks."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from engine_runner.agents.omp.entry import TOKEN_VARIABLE, Target
from engine_runner.agents.omp.home import agent_folder, find_program
from engine_runner.agents.omp.launch import option_value, prepare_launch
from engine_runner.agents.terminal import open_terminal
from engine_runner.client import Client
from engine_runner.flows.connect import connection_status, current_target, saved_choices
from engine_runner.formats.document import Document
from engine_runner.protocol.agents import AgentCommand, FollowEngine
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.relaunch import app_command

_RECENT_FOLDERS_KEPT = 8


class _Recent(Struct, frozen=True):
    folders: tuple[str, ...] = ()


def prepare_run(
    client: Client,
    arguments: Sequence[str],
    project: Path,
    on_snapshot: Callable[[Snapshot], None] | None = None,
) -> tuple[AgentCommand, list[str]]:
    """Start the engine. Gives the command for what it really serves, and any warnings."""
    project = _existing(project)
    find_program(os.environ, client.paths)  # before a start that may take minutes
    client.start(on_snapshot)
    client.call(FollowEngine())
    target = current_target(client)
    launch = local_launch(client, target, arguments, project)
    warnings = list(filter(None, [target.size_warning()]))
    if drift := connection_status(client, _agent_folder(arguments, project)).drift:
        warnings.append(
            f"Oh My Pi's own settings have drifted. {drift[0]} This run is local all the same; "
            "`ninfer-tray omp connect` mends them for plain `omp`."
        )
    if (model := option_value(arguments, "--model")) and not target.names_our_model(model):
        warnings.append(f"You named {model} with --model, so this run may leave your machine.")
    return launch, warnings


def local_launch(client: Client, target: Target, arguments: Sequence[str], project: Path) -> AgentCommand:
    """The fail-closed command, whatever state the engine is in."""
    folder = _agent_folder(arguments, project)
    choices = saved_choices(client, folder)
    environment = dict(os.environ)
    if choices.key_form == "variable":
        environment[TOKEN_VARIABLE] = client.token()
    return prepare_launch(
        client.paths,
        target,
        choices,
        arguments,
        program=find_program(environment, client.paths),
        agent_folder=folder,
        project=project,
        environment=environment,
    )


def open_omp(client: Client, project: Path) -> None:
    """Open a terminal that runs `omp run` in `project`. The engine's start shows there."""
    project = _existing(project)
    find_program(os.environ, client.paths)
    current_target(client)
    command = app_command(client.paths, "omp", "run", "--folder", str(project), "--pause-on-error")
    open_terminal(command, project, os.environ, client.paths.state / "omp-run")
    _recent(client).update(
        lambda recent: _Recent(tuple(dict.fromkeys((str(project), *recent.folders)))[:_RECENT_FOLDERS_KEPT])
    )


def recent_folders(client: Client) -> list[Path]:
    """Newest first, without those that are gone."""
    return [Path(folder) for folder in _recent(client).read().folders if os.path.isdir(folder)]  # noqa: PTH112


def _recent(client: Client) -> Document[_Recent]:
    return Document(client.paths.state / "omp-projects.json", _Recent)


def _agent_folder(arguments: Sequence[str], project: Path) -> Path:
    return agent_folder(os.environ, option_value(arguments, "--profile"), project)


def _existing(project: Path) -> Path:
    project = project.expanduser()
    if not project.is_dir():
        raise TrayError(Code.NO_SUCH_FOLDER, f"{project} is not a folder.", "Choose your project's folder.")
    return project.resolve()
