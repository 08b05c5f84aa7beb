"""Connect an agent: show, write and take back its settings. Every function blocks.

`folder` is the agent's own; left out, it is found from this process's environment.
"""

import contextlib
import os
import re
import sys
from pathlib import Path

from msgspec import structs

from engine_runner.agents.base import TOKEN_VARIABLE, Agent, Surroundings, Target
from engine_runner.agents.clients import settings_for_clients
from engine_runner.agents.connections import Connections, recorded_changes
from engine_runner.agents.diffs import own_file_change, settings_change
from engine_runner.agents.known import AGENTS, agent_named
from engine_runner.agents.omp.agent import OMP
from engine_runner.agents.omp.entry import OmpTarget
from engine_runner.agents.omp.home import agent_folder
from engine_runner.agents.omp.launch import key_command_fault
from engine_runner.agents.omp.paste import PasteableConfig, pasteable_config
from engine_runner.agents.projects import recent_projects
from engine_runner.agents.writes import changed_meanwhile, digest
from engine_runner.client import Client
from engine_runner.protocol.agents import (
    AgentEntry,
    ClientSettings,
    ConnectChoices,
    ConnectionStatus,
    ConnectOutcome,
    ConnectPreview,
    FollowEngine,
)
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.history import HistoryFilter, ReadHistory
from engine_runner.protocol.lifecycle import GetStatus
from engine_runner.system.relaunch import app_command


def current_target(client: Client) -> Target:
    return Target.of(client.call(GetStatus()), client.paths)


def omp_folder(profile: str | None = None) -> Path:
    return agent_folder(os.environ, profile)


def saved_choices(client: Client, folder: Path | None = None, agent: Agent = OMP) -> ConnectChoices:
    """Those of the last connect, or the defaults."""
    folder = folder or agent.folder(os.environ)
    known = Connections(client.paths, agent).find(folder)
    return known.choices if known else agent.first_choices(folder, os.environ)


def config_to_paste(
    client: Client, choices: ConnectChoices | None = None, folder: Path | None = None
) -> PasteableConfig:
    folder = folder or agent_folder(os.environ)
    return pasteable_config(
        OmpTarget.like(current_target(client)), choices or saved_choices(client, folder), folder
    )


def preview_connect(
    client: Client,
    choices: ConnectChoices | None = None,
    folder: Path | None = None,
    agent: Agent = OMP,
    *,
    in_shell: bool = False,
) -> ConnectPreview:
    """Writes nothing. `in_shell` says that this process has the environment of the user's shell."""
    folder = folder or agent.folder(os.environ)
    target, connections = current_target(client), Connections(client.paths, agent)
    drafts = connections.drafts(folder)
    known = connections.find(folder)
    _, preview = agent.connect(folder, drafts, target, choices, known)
    files = (
        *(settings_change(draft, recorded_changes(known, kind)) for kind, draft in drafts.items()),
        *map(own_file_change, agent.own_files(folder, target, preview.choices)),
    )
    around = _surroundings(client, folder, target, in_shell=in_shell)
    in_force = tuple(agent.in_force(drafts, preview.choices, around))
    return structs.replace(preview, files=files, in_force=in_force)


def apply_connect(client: Client, preview: ConnectPreview, agent: Agent = OMP) -> ConnectOutcome:
    """Write exactly what `preview` showed, or raise TrayError `omp_file_changed`."""
    folder = Path(preview.folder)
    target = current_target(client)
    connections = Connections(client.paths, agent)
    with connections.locked():
        drafts = connections.drafts(folder)
        own = agent.own_files(folder, target, preview.choices)
        connection, _ = agent.connect(folder, drafts, target, preview.choices, connections.find(folder))
        writes = [*(draft.write for draft in drafts.values()), *own]
        for shown, write in zip(preview.files, writes, strict=True):
            if (shown.path, shown.before) != (str(write.path), digest(write.before)):
                raise changed_meanwhile(shown.path)
            if shown.after != digest(write.after):
                raise changed_meanwhile("What the engine serves")
        outcome = connections.save(folder, drafts, connection, own)
    client.call(FollowEngine())
    if preview.choices.key_form == "command" and (
        fault := key_command_fault(client.paths, target.key_command)
    ):
        warning = f"The command that gives {agent.title} its key does not work here. {fault}"
        if agent is OMP:
            warning += (
                f" It can also be read from {TOKEN_VARIABLE}: `ninfer-tray omp connect --key variable`."
            )
        return structs.replace(outcome, warnings=(warning,))
    return outcome


def undo_connect(client: Client, folder: Path | None = None, agent: Agent = OMP) -> ConnectOutcome:
    """Take back our changes and no others. `changed` is empty when there were none."""
    outcome = Connections(client.paths, agent).undo(folder or agent.folder(os.environ))
    if client.running():
        client.call(FollowEngine(), spawn=False)
    return outcome


def connection_status(
    client: Client, folder: Path | None = None, agent: Agent = OMP, *, in_shell: bool = False
) -> ConnectionStatus:
    """Never starts a runner."""
    folder = folder or agent.folder(os.environ)
    snapshot, connections = client.status(), Connections(client.paths, agent)
    known = connections.find(folder)
    served = snapshot.served or (known.served if known else None)
    target = None
    if served and snapshot.endpoint:
        target = Target.of(structs.replace(snapshot, served=served), client.paths)
    return connections.status(folder, target, _surroundings(client, folder, target, in_shell=in_shell))


def _surroundings(client: Client, folder: Path, target: Target | None, *, in_shell: bool) -> Surroundings:
    projects = recent_projects(client.paths)
    with contextlib.suppress(OSError):  # the working folder may have been deleted
        projects.insert(0, Path.cwd())
    return Surroundings(folder, tuple(dict.fromkeys(projects)), os.environ, target, in_shell)


def find_agent(name: str) -> Agent:
    return agent_named(name)


def list_agents(client: Client, *, in_shell: bool = False) -> list[AgentEntry]:
    """Never starts a runner, so only a running one tells when each was last seen."""
    clients = client.call(ReadHistory(limit=1)).clients if client.running() else ()
    entries = []
    for agent in AGENTS.values():
        program = None
        with contextlib.suppress(TrayError):
            program = str(agent.program(os.environ, client.paths))
        names = (name for name in clients if re.match(rf"({'|'.join(agent.clients)})(?![a-z])", name.lower()))
        rows = (
            row
            for name in names
            for row in client.call(ReadHistory(HistoryFilter(client=name), limit=1)).rows
        )
        entries.append(
            AgentEntry(
                name=agent.name,
                title=agent.title,
                program=program,
                connection=connection_status(client, agent=agent, in_shell=in_shell),
                last_seen=max((row.time for row in rows), default=None),
            )
        )
    return entries


def client_settings(client: Client) -> list[ClientSettings]:
    """None of them holds the token."""
    key_words = app_command(client.paths, "token")
    return settings_for_clients(current_target(client), key_words, windows=sys.platform == "win32")
