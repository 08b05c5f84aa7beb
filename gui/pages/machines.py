"""The places where the engine can run."""

from engine_runner.flows.machines import connect_omp_there
from engine_runner.protocol.machines import (
    LOCAL,
    ListDistributions,
    ListMachines,
    MachineEntry,
    RemoveMachine,
)
from engine_runner.protocol.snapshot import Snapshot
from gui.background import in_thread
from gui.dialogs.add_machine import AddMachineDialog
from gui.dialogs.messages import confirm, outcome
from gui.machine_switch import switch_machine
from gui.pages.page import Page
from gui.shell import Shell
from gui.widgets.basics import STRETCH, label, row, set_text
from gui.widgets.table import Column, Table

_KINDS = {"local": "This computer", "ssh": "Over SSH", "wsl": "WSL", "attached": "A running server"}
_COLUMNS: list[Column[MachineEntry]] = [
    Column("Name", lambda m: m.name),
    Column("Kind", lambda m: _KINDS[m.kind]),
    Column("Address", lambda m: "" if m.kind == "local" else m.address),
    Column("State", lambda m: "active" if m.active else ""),
]


class MachinesPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._active = ""
        self.machines = Table("Machines", _COLUMNS, grow=2)
        self.machines.selectionModel().selectionChanged.connect(self._enable_actions)
        self._use, self._remove = (
            self.action("Use", self._use_machine, "primary"),
            self.action("Remove…", self._remove_machine),
        )
        self._connect_there = self.action("Connect Oh My Pi there…", self._connect_omp)
        self._doing = label(role="muted", wrap=True)
        about = "One is active at a time. Clients keep the same address and token wherever it is."
        self.arrange(
            "Machines",
            [self.action("Add…", self._add)],
            label(about, "muted", wrap=True),
            self.machines,
            self._doing,
            row(self._use, self._connect_there, self._remove, STRETCH),
            grow=1,
        )
        self._doing.hide()
        self._enable_actions()

    def show_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot.machine.name != self._active:
            self._active = snapshot.machine.name
            self.reload()

    async def load(self) -> None:
        self.machines.show_records(await self.link.call(ListMachines()))
        self._enable_actions()

    def _enable_actions(self) -> None:
        chosen = self.machines.selected()
        self._use.setEnabled(chosen is not None and not chosen.active)
        self._remove.setEnabled(chosen is not None and chosen.name != LOCAL)
        self._connect_there.setEnabled(chosen is not None and chosen.kind in ("ssh", "wsl"))

    async def _add(self) -> None:
        if await outcome(AddMachineDialog(self, self.link, await self.link.call(ListDistributions()))):
            await self.load()
            self.machines.selectRow(len(self.machines.records) - 1)

    async def _use_machine(self) -> None:
        if machine := self.machines.selected():
            set_text(self._doing, f"Connecting to {machine.name}…")
            try:
                await switch_machine(self, self.link, machine.name)
            finally:
                set_text(self._doing, "")

    async def _remove_machine(self) -> None:
        machine = self.machines.selected()
        if machine and await confirm(
            self, f"Remove {machine.name}?", "Nothing on that machine changes.", "Remove"
        ):
            await self.link.call(RemoveMachine(machine.name))
            self.reload()

    async def _connect_omp(self) -> None:
        if machine := self.machines.selected():
            diff = await in_thread(connect_omp_there, self.client, machine.name, dry_run=True)
            question = f"Connect Oh My Pi on {machine.name}?"
            if await confirm(
                self, question, "These lines change there.", "Connect", details=diff, loses=False
            ):
                set_text(self._doing, await in_thread(connect_omp_there, self.client, machine.name))
