"""The pages of the main window, and what they have in common."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar, cast

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from engine_runner.protocol.operation import LongOperation, Operation
from engine_runner.protocol.snapshot import Snapshot
from gui.background import Tasks
from gui.basics import STRETCH, Button, Part, column, frame, row, scrolled
from gui.shell import Shell
from gui.widgets.banner import ProblemSlot
from gui.widgets.table import Table

T = TypeVar("T")


class Page(QWidget):
    """A hidden page does no work: it catches up when it is shown."""

    needs_runner = True

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.shell, self.link, self.client = shell, shell.link, shell.link.client
        self.tasks = Tasks(self)
        self.trouble, self.tools = ProblemSlot(), QWidget()
        self._source = (self.link.snapshot.runner_pid, self.link.snapshot.machine.name)
        self._facts_seen: object = None
        self.link.changed.connect(self._on_snapshot)

    def arrange(
        self, *parts: Part, tools: Sequence[Part] = (), footer: Sequence[Part] = (), grow: int | None = None
    ) -> None:
        """`tools` go into the window's heading. Neither they nor the `footer` scroll out of view."""
        self.tools.setLayout(row(STRETCH, *tools, spacing=6))
        body = column(
            self.trouble, *parts, spacing=12, grow=None if grow is None else grow + 1, margin=(20, 2, 20, 16)
        )
        page = column(scrolled(body), spacing=0, grow=0)
        if footer:
            page.addWidget(frame(row(*footer, grow=0, margin=(20, 9, 20, 9)), "footer"))
        self.setLayout(page)

    def action(self, text: str, work: Callable[[], Coroutine[Any, Any, object]], role: str = "") -> Button:
        """A button for work that may fail or take a while."""
        return Button(text, lambda: self.tasks.start(work()), role)

    def row_action(
        self,
        table: Table[T],
        text: str,
        work: Callable[[T], Coroutine[Any, Any, object]],
        when: Callable[[T], object] = lambda _: True,
        role: str = "",
    ) -> Button:
        """A button for the selected record. It is enabled only `when` that suits it."""

        def enable() -> None:
            button.setEnabled(bool((chosen := table.selected()) and when(chosen)))

        button = self.action(text, lambda: work(cast(T, table.selected())), role)
        table.selectionModel().selectionChanged.connect(enable)
        table.model().modelReset.connect(enable)
        enable()
        return button

    async def perform(self, operation: Operation[Any]) -> None:
        await (
            self.link.run(operation) if isinstance(operation, LongOperation) else self.link.call(operation)
        )
        self.reload()

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Show what the runner pushes."""

    async def load(self) -> None:
        """Fetch what it does not."""

    def reveal(self, name: str) -> None:
        """Bring the setting or option of that name into view."""

    def reload(self) -> None:
        self.trouble.show_problem(None)
        if self.link.connected or not self.needs_runner:
            self.tasks.start(self.load(), replacing="load", on_problem=self.trouble.show_problem)

    def reload_if_changed(self, *facts: object) -> None:
        if facts != self._facts_seen:
            self._facts_seen = facts
            self.reload()

    def showEvent(self, event: QShowEvent) -> None:
        self.show_snapshot(self.link.snapshot)
        self.reload()

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        source, self._source = self._source, (snapshot.runner_pid, snapshot.machine.name)
        if self.isVisible():
            self.show_snapshot(snapshot)
            if source != self._source:
                self.reload()
