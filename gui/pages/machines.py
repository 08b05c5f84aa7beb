"""The places where the engine can run."""

from collections.abc import Sequence

from PySide6.QtWidgets import QLineEdit, QWidget

from engine_runner.client import TrayError
from engine_runner.flows.machines import connect_omp_there
from engine_runner.protocol.codes import Code
from engine_runner.protocol.machines import (
    LOCAL,
    AddMachine,
    Distribution,
    ListDistributions,
    ListMachines,
    MachineEntry,
    MachineSpec,
    RemoveMachine,
)
from engine_runner.protocol.snapshot import Snapshot
from gui.background import Tasks, in_thread
from gui.basics import STRETCH, Button, Picker, card, column, frame, label, named, row, set_text
from gui.messages import Dialog, confirm, outcome
from gui.pages import Page
from gui.runner_link import RunnerLink
from gui.shell import Shell
from gui.switching import switch_machine
from gui.widgets.banner import ProblemSlot
from gui.widgets.list_row import Deed, ListRow, show_rows

_CHOICES = {
    "ssh": ("Another machine, over SSH", ("name", "ssh")),
    "attached": ("A server that is already running", ("name", "url", "key", "ssh")),
    "wsl": ("A WSL distribution", ("name", "wsl")),
}
_FIELDS = {
    "name": ("Name", "desktop"),
    "url": ("Address", "http://127.0.0.1:8080/v1"),
    "key": ("Key", "Kept like the token; empty if the server has none"),
    "ssh": ("SSH destination", "user@host, or an alias from your SSH config"),
}
_KINDS = {
    "ssh": "Over SSH",
    "wsl": "In WSL",
    "attached": "A server that is already running",
}


class AddMachineDialog(Dialog):
    def __init__(self, parent: QWidget, link: RunnerLink, distributions: Sequence[Distribution]) -> None:
        super().__init__(parent, "Add a machine", 520)
        self._link, self._tasks, self._trouble = link, Tasks(self), ProblemSlot()
        self.kind, self._distribution = Picker("Kind"), Picker("Distribution")
        for kind, (text, _) in _CHOICES.items():
            if kind != "wsl" or distributions:
                self.kind.addItem(text, kind)
        self._distribution.addItems([distribution.name for distribution in distributions])
        self._lines = {
            key: named(QLineEdit(placeholderText=hint), title) for key, (title, hint) in _FIELDS.items()
        }
        self._lines["key"].setEchoMode(QLineEdit.EchoMode.Password)
        inputs: dict[str, QWidget] = {**self._lines, "wsl": self._distribution}
        self._titles = {key: label(widget.accessibleName(), "strong") for key, widget in inputs.items()}
        self._rows = {
            key: frame(column(self._titles[key], widget, spacing=5)) for key, widget in inputs.items()
        }
        add = Button(
            "Add", lambda: self._tasks.start(self._add(), on_problem=self._trouble.show_problem), "primary"
        )
        self.arrange(
            label("Add a machine", "title"),
            self.kind,
            *self._rows.values(),
            self._trouble,
            STRETCH,
            buttons=[STRETCH, Button("Cancel", self.reject), add],
            focus=self.kind,
        )
        self.kind.currentIndexChanged.connect(self._show_fields)
        self._show_fields()

    def _show_fields(self) -> None:
        kind = self.kind.currentData()
        self._titles["ssh"].setText("Through SSH (optional)" if kind == "attached" else _FIELDS["ssh"][0])
        for key, field in self._rows.items():
            field.setVisible(key in _CHOICES[kind][1])

    async def _add(self) -> None:
        typed = {key: line.text().strip() for key, line in self._lines.items()} | {
            "wsl": self._distribution.currentText()
        }
        given = {key: typed[key] for key in _CHOICES[self.kind.currentData()][1] if typed[key]}
        spec = MachineSpec(
            name=typed["name"], url=given.get("url"), ssh=given.get("ssh"), wsl=given.get("wsl")
        )
        try:
            await self._link.call(AddMachine(spec, given.get("key")))
        except TrayError as error:
            if error.problem.code != Code.PLAIN_HTTP_KEY:
                raise
            if not await confirm(self, error.problem.title, error.problem.advice, "Send it anyway"):
                return
            await self._link.call(AddMachine(spec, given.get("key"), allow_plain_http=True))
        self.accept()


class MachinesPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.rows: dict[str, ListRow] = {}
        self._list = column(spacing=12)
        self._doing = label(role="muted", wrap=True)
        self._doing.hide()
        about = "The engine runs on one at a time. Agents keep the same address and token wherever it is."
        heading = row(label(about, "muted", wrap=True), self.action("Add…", self._add), grow=0)
        self.arrange(card(heading, self._list, spacing=12), self._doing, STRETCH)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.reload_if_changed(snapshot.machine.name)

    async def load(self) -> None:
        self.rows = {machine.name: self._row(machine) for machine in await self.link.call(ListMachines())}
        show_rows(self._list, list(self.rows.values()))

    def _row(self, machine: MachineEntry) -> ListRow:
        is_here = machine.name == LOCAL
        next_steps = [] if machine.active else [Deed("Use", lambda: self.tasks.start(self._use(machine)))]
        more = []
        if machine.kind in ("ssh", "wsl"):
            more.append(Deed("Connect Oh My Pi there…", lambda: self.tasks.start(self._connect_omp(machine))))
        if not is_here:
            more.append(Deed("Remove…", lambda: self.tasks.start(self._remove(machine))))
        title = "This computer" if is_here else machine.name
        facts = "" if is_here else f"{_KINDS[machine.kind]} · {machine.address}"
        return ListRow(machine.name, title, facts, next_steps, more, is_in_use=machine.active)

    async def _add(self) -> None:
        if await outcome(AddMachineDialog(self, self.link, await self.link.call(ListDistributions()))):
            self.reload()

    async def _use(self, machine: MachineEntry) -> None:
        set_text(self._doing, f"Connecting to {machine.name}…")
        try:
            await switch_machine(self, self.link, machine.name)
        except Exception:  # not a cancellation, after which the label has gone with its window
            set_text(self._doing, "")
            raise
        set_text(self._doing, "")

    async def _remove(self, machine: MachineEntry) -> None:
        if await confirm(self, f"Remove {machine.name}?", "Nothing on that machine changes.", "Remove"):
            await self.perform(RemoveMachine(machine.name))

    async def _connect_omp(self, machine: MachineEntry) -> None:
        diff = await in_thread(connect_omp_there, self.client, machine.name, dry_run=True)
        question = f"Connect Oh My Pi on {machine.name}?"
        if await confirm(self, question, "These lines change there.", "Connect", details=diff, loses=False):
            set_text(self._doing, await in_thread(connect_omp_there, self.client, machine.name))
