"""The engine's log and the runner's: follow, search, copy."""

import asyncio
from collections import deque

from PySide6.QtGui import QHideEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QCheckBox, QLineEdit

from gui.background import in_thread
from gui.basics import Picker, code_view, copy_button, named, row
from gui.pages import Page
from gui.shell import Shell

_LINES_KEPT = 2000


class LogsPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self.view = code_view("Log")
        self.view.setMaximumBlockCount(_LINES_KEPT)
        self.source = Picker("Which log")
        self.source.addItem("Engine", "engine")
        self.source.addItem("Runner", "runner")
        self.source.activated.connect(self.reload)
        self.search = named(QLineEdit(placeholderText="Search", clearButtonEnabled=True), "Search")
        self.search.textChanged.connect(self._show_all)
        QShortcut(QKeySequence.StandardKey.Find, self, self.search.setFocus)
        self.statistics = QCheckBox("Statistics lines")
        self.statistics.toggled.connect(self._show_all)
        self.follow = QCheckBox("Follow")
        self.follow.setChecked(True)
        self.follow.toggled.connect(self._scroll)
        copy = copy_button("Copy", self.view.toPlainText)
        self.arrange(
            "Logs",
            [copy],
            row(self.source, self.search, self.statistics, self.follow, grow=1),
            self.view,
            grow=1,
        )

    def reload(self) -> None:
        """With or without a runner: the log matters most when that is gone."""
        self.trouble.show_problem(None)
        self.tasks.start(self.load(), replacing="load", on_problem=self.trouble.show_problem)

    def hideEvent(self, event: QHideEvent) -> None:
        self.tasks.cancel("load")

    async def load(self) -> None:
        source, cursor = self.source.currentData(), None
        self._lines.clear()
        self._show_all()
        while True:
            page = await in_thread(self.client.read_log, source, cursor, _LINES_KEPT)
            cursor, lines = page.cursor, page.lines[-_LINES_KEPT:]
            self._lines.extend(lines)
            if matches := self._matching(list(lines)):
                position = self.view.verticalScrollBar().value()
                self.view.appendPlainText("\n".join(matches))
                self.view.verticalScrollBar().setValue(position)
                self._scroll()
            await asyncio.sleep(0.5)

    def _matching(self, lines: list[str]) -> list[str]:
        wanted = self.search.text().casefold()
        # Four of those a second would bury the rest.
        shown = (
            lines if self.statistics.isChecked() else [line for line in lines if " throughput " not in line]
        )
        return [line for line in shown if wanted in line.casefold()]

    def _show_all(self) -> None:
        self.view.setPlaceholderText(
            "No line matches." if self.search.text() else "Nothing has been logged yet."
        )
        self.view.setPlainText("\n".join(self._matching(list(self._lines))))
        self._scroll()

    def _scroll(self) -> None:
        if self.follow.isChecked():
            self.view.verticalScrollBar().setValue(self.view.verticalScrollBar().maximum())
            self.view.horizontalScrollBar().setValue(0)
