"""Each coding agent: whether it is installed and connected, and when it was last seen."""

import time
from functools import partial

from PySide6.QtWidgets import QBoxLayout

from engine_runner.flows.connect import find_agent, list_agents, undo_connect
from engine_runner.formats.units import format_age
from engine_runner.protocol.agents import AgentEntry, ConnectOutcome
from engine_runner.protocol.library import InstallOmp
from gui.background import in_thread
from gui.basics import (
    STRETCH,
    Button,
    card,
    clear,
    column,
    finding,
    label,
    named,
    row,
    rule,
)
from gui.dialogs.connect import ConnectDialog
from gui.messages import outcome
from gui.pages import Page
from gui.shell import Shell
from gui.widgets.banner import banner


class ConnectPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._agents, self._told = column(spacing=12), column(spacing=6)
        self._copy_config = Button("Copy OMP config", shell.copy_omp_config)
        shell.copied.connect(self._acknowledge_copy)
        self.arrange(self._told, self._agents, STRETCH, tools=[self._copy_config])

    async def load(self) -> None:
        agents = await in_thread(list_agents, self.client)
        clear(self._agents)
        absent = [agent for agent in agents if _is_absent(agent)]
        for agent in agents:
            if agent not in absent:
                self._agents.addWidget(card(self._line(agent, "heading"), _status(agent), spacing=8))
        if absent:
            about = label("You can connect one now, and install it later.", "muted")
            heading = row(label("Not installed", "heading"), about, STRETCH, spacing=12)
            lines = [part for agent in absent for part in (rule(), self._line(agent))]
            self._agents.addWidget(card(heading, *lines, spacing=7))

    def _line(self, agent: AgentEntry, role: str = "") -> QBoxLayout:
        buttons = [named(button, f"{button.text()} {agent.title}") for button in self._buttons(agent)]
        return row(label(agent.title, role), STRETCH, *buttons, spacing=6)

    def _buttons(self, agent: AgentEntry) -> list[Button]:
        state, buttons = agent.connection.state, []
        if agent.program:
            buttons += [
                Button("Open…", partial(self.shell.open_agent, agent.name)),
                Button("Check…", partial(self._open_check, agent)),
            ]
        elif agent.name == "omp":
            buttons.append(self.action("Install", partial(self.perform, InstallOmp()), "primary"))
        if agent.connection.choices:
            buttons.append(self.action("Disconnect", partial(self._disconnect, agent.name)))
        text = {"connected": "Options…", "drifted": "Connect again…"}.get(state, "Connect…")
        is_next_step = state != "connected" and agent.program
        return [
            *buttons,
            self.action(text, partial(self._connect, agent.name), "primary" if is_next_step else ""),
        ]

    def _acknowledge_copy(self, message: str) -> None:
        self._copy_config.acknowledge()
        clear(self._told)
        title, _, where = message.partition("\n")
        self._told.addWidget(banner("info", title, where))

    async def _connect(self, name: str) -> None:
        clear(self._told)
        dialog, outcomes = ConnectDialog(self, self.client, name), list[ConnectOutcome]()
        dialog.connected.connect(outcomes.append)
        await outcome(dialog)
        self._show_outcomes(outcomes)

    async def _disconnect(self, name: str) -> None:
        self._show_outcomes([await in_thread(undo_connect, self.client, None, find_agent(name))])

    def _show_outcomes(self, outcomes: list[ConnectOutcome]) -> None:
        clear(self._told)
        for warning in (warning for each in outcomes for warning in each.warnings):
            self._told.addWidget(banner("info", warning, ""))
        self.reload()

    def _open_check(self, agent: AgentEntry) -> None:
        from gui.dialogs.long_tasks import CheckDialog

        CheckDialog(self, self.client, agent.name).open()


def _is_absent(agent: AgentEntry) -> bool:
    """Whether there is nothing to say of it but its name: it is neither installed, connected nor seen."""
    return not (agent.program or agent.connection.choices or agent.connection.drift or agent.last_seen)


def _status(agent: AgentEntry) -> QBoxLayout:
    status = agent.connection
    facts = [
        "Installed" if agent.program else "Not installed",
        agent.last_seen and f"last seen {format_age(time.time() - agent.last_seen)}",
        status.choices and status.choices.local_only and "local only",
    ]
    about = " · ".join(fact for fact in facts if isinstance(fact, str))
    if status.state == "connected" and status.in_force:
        return finding("warning", "Connected, but not everything stays local", about, *status.remarks)
    if status.state == "connected":
        return finding("pass", "Connected", f"{about}. It follows the engine's port, model and context.")
    if status.state == "drifted":
        return finding("warning", "Its settings no longer match", about, *status.remarks)
    if status.drift:
        return finding("warning", "Not connected, and some of its settings are hidden", about, *status.drift)
    return finding("skip", "Not connected", about)
