"""The pages of the main window, and what they have in common."""

from collections.abc import Callable, Coroutine
from typing import Any

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from engine_runner.protocol.snapshot import Snapshot
from gui.background import Tasks
from gui.basics import STRETCH, Button, Part, column, label, row, scrolled
from gui.shell import Shell
from gui.widgets.banner import ProblemSlot


class Page(QWidget):
    """A hidden page does no work: it catches up when it is shown."""

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.shell, self.link, self.client = shell, shell.link, shell.link.client
        self.tasks = Tasks(self)
        self.trouble = ProblemSlot()
        self._source = (self.link.snapshot.runner_pid, self.link.snapshot.machine.name)
        self.link.changed.connect(self._on_snapshot)

    def arrange(self, title: str, tools: list[Part], *parts: Part, grow: int | None = None) -> None:
        heading = row(label(title, "title"), STRETCH, *tools, spacing=6)
        body = column(
            heading, self.trouble, *parts, spacing=12, margin=20, grow=None if grow is None else grow + 2
        )
        self.setLayout(column(scrolled(body)))

    def action(self, text: str, work: Callable[[], Coroutine[Any, Any, object]], role: str = "") -> Button:
        """A button for work that may fail or take a while."""
        return Button(text, lambda: self.tasks.start(work()), role)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Show what the runner pushes."""

    async def load(self) -> None:
        """Fetch what it does not."""

    def reload(self) -> None:
        self.trouble.show_problem(None)
        if self.link.connected:
            self.tasks.start(self.load(), replacing="load", on_problem=self.trouble.show_problem)

    def showEvent(self, event: QShowEvent) -> None:
        self.show_snapshot(self.link.snapshot)
        self.reload()

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        source, self._source = self._source, (snapshot.runner_pid, snapshot.machine.name)
        if self.isVisible():
            self.show_snapshot(snapshot)
            if source != self._source:
                self.reload()
