"""Describes another machine, a WSL distribution or a running server."""

from collections.abc import Sequence

from PySide6.QtWidgets import QLineEdit, QWidget

from engine_runner.client import TrayError
from engine_runner.protocol.machines import AddMachine, Distribution, MachineSpec
from gui.background import Tasks
from gui.dialogs.messages import Dialog, confirm
from gui.runner_link import RunnerLink
from gui.widgets.banner import ProblemSlot
from gui.widgets.basics import STRETCH, Button, Picker, column, frame, label, named

_KINDS = {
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


class AddMachineDialog(Dialog):
    def __init__(self, parent: QWidget, link: RunnerLink, distributions: Sequence[Distribution]) -> None:
        super().__init__(parent, "Add a machine", 520)
        self._link, self._tasks, self._trouble = link, Tasks(self), ProblemSlot()
        self.kind, self._distribution = Picker("Kind"), Picker("Distribution")
        for kind, (text, _) in _KINDS.items():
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
            field.setVisible(key in _KINDS[kind][1])

    async def _add(self) -> None:
        typed = {key: line.text().strip() for key, line in self._lines.items()} | {
            "wsl": self._distribution.currentText()
        }
        given = {key: typed[key] for key in _KINDS[self.kind.currentData()][1] if typed[key]}
        spec = MachineSpec(
            name=typed["name"], url=given.get("url"), ssh=given.get("ssh"), wsl=given.get("wsl")
        )
        try:
            await self._link.call(AddMachine(spec, given.get("key")))
        except TrayError as error:
            if error.problem.code != "plain_http_key":
                raise
            if not await confirm(self, error.problem.title, error.problem.hint, "Send it anyway"):
                return
            await self._link.call(AddMachine(spec, given.get("key"), allow_plain_http=True))
        self.accept()
