"""Open an agent on the local engine alone. Every function blocks."""

import contextlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from engine_runner.agents.base import TOKEN_VARIABLE, Agent, AgentRun, Target
from engine_runner.agents.connections import Connections
from engine_runner.agents.described.agent import DescribedAgent
from engine_runner.agents.omp.agent import OMP
from engine_runner.agents.projects import recent_projects, remember_project
from engine_runner.agents.proxies import bypassing_proxies
from engine_runner.agents.terminal import open_terminal
from engine_runner.client import Client
from engine_runner.flows.connect import connection_status, current_target
from engine_runner.protocol.agents import AgentCommand, ConnectChoices, FollowEngine
from engine_runner.protocol.codes import Code
from engine_runner.protocol.conversations import AgentOpened
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.request import WARM
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.relaunch import app_command


def prepare_run(
    client: Client,
    arguments: Sequence[str],
    project: Path,
    on_snapshot: Callable[[Snapshot], None] | None = None,
    agent: Agent = OMP,
) -> tuple[AgentCommand, list[str]]:
    """Start the engine. Gives the command for what it really serves, and any warnings."""
    project = _existing(project)
    agent.program(os.environ, client.paths)  # before a start that may take minutes
    client.start(on_snapshot)
    client.call(FollowEngine())
    if agent is not OMP:  # whose extension shows the very prompt that it will send
        with contextlib.suppress(TrayError):  # the agent opens all the same
            client.call(AgentOpened(agent.name))
    target = current_target(client)
    launch = local_launch(client, target, arguments, project, agent)
    if isinstance(agent, DescribedAgent) and not arguments:  # Oh My Pi's extension does this itself
        _give_head_start(client, agent)
    warnings = list(agent.launch_warnings(target, arguments))
    status = connection_status(client, agent.folder(os.environ, arguments, project), agent)
    in_force = {each.sentence for each in status.in_force}  # the run overrides these
    if drift := [sentence for sentence in status.drift if sentence not in in_force]:
        warnings.append(
            f"{agent.title}'s own settings have drifted. {drift[0]} This run is local all the same; "
            "connecting again fixes them."
        )
    return launch, warnings


def local_launch(
    client: Client, target: Target, arguments: Sequence[str], project: Path, agent: Agent = OMP
) -> AgentCommand:
    """The fail-closed command, whatever state the engine is in."""
    known = Connections(client.paths, agent).find(agent.folder(os.environ, arguments, project))
    choices = known.choices if known else ConnectChoices()
    environment = bypassing_proxies(os.environ)
    if choices.key_form == "variable" or agent.takes_token_from_variable:
        environment[TOKEN_VARIABLE] = client.token()
    return agent.launch(AgentRun(client.paths, target, choices, arguments, project, environment))


def plain_launch(client: Client, arguments: Sequence[str], agent: Agent) -> tuple[AgentCommand, list[str]]:
    """The agent as the user set it up, with the token and past any proxy. Gives any warnings too.

    Without the token it still starts, since the user may want another provider.
    """
    if not isinstance(agent, DescribedAgent):
        raise TrayError(
            Code.UNKNOWN_AGENT, f"{agent.title} needs no launcher.", "Start it by its own command."
        )
    environment, warnings = dict(os.environ), []
    try:
        environment[TOKEN_VARIABLE] = client.token()
    except (TrayError, OSError) as error:
        problem = problem_from(error)
        warnings.append(f"{agent.title} cannot use the local model. {problem.title} {problem.hint}")
    known = Connections(client.paths, agent).find(agent.folder(environment))
    is_default = known is not None and known.choices.make_default
    launch, reason = agent.launch_plainly(arguments, environment, client.paths, is_default=is_default)
    warnings += [reason] if reason else []
    if is_default and not (arguments or warnings):
        _give_head_start(client, agent)
    return launch, warnings


def _give_head_start(client: Client, agent: Agent) -> None:
    """Have the engine read the start of the agent's prompt while the user types. It may fail."""
    import httpx

    with suppress(TrayError, OSError, httpx.HTTPError):
        httpx.post(
            current_target(client).endpoint.removesuffix("/v1") + WARM,
            json={"agent": agent.name},
            headers={"Authorization": f"Bearer {client.token()}"},
            trust_env=False,
            verify=False,  # the address is http, and loading certificates takes time
        )


def open_agent(client: Client, project: Path, agent: Agent = OMP) -> None:
    """Open a terminal that runs the agent in `project`. The engine's start shows there."""
    project = _existing(project)
    agent.program(os.environ, client.paths)
    current_target(client)
    command = app_command(
        client.paths, "agents", "run", agent.name, "--folder", str(project), "--pause-on-error"
    )
    open_terminal(command, project, os.environ, client.paths.state / "omp-run")
    remember_project(client.paths, project)


def recent_folders(client: Client) -> list[Path]:
    return recent_projects(client.paths)


def _existing(project: Path) -> Path:
    project = project.expanduser()
    if not project.is_dir():
        raise TrayError(Code.NO_SUCH_FOLDER, f"{project} is not a folder.", "Choose your project's folder.")
    return project.resolve()
