"""The engine's log and the app's: follow, search, filter, copy."""

import asyncio
import re
from collections import deque

from PySide6.QtCore import QEvent
from PySide6.QtGui import QColor, QHideEvent, QKeySequence, QShortcut, QSyntaxHighlighter
from PySide6.QtWidgets import QCheckBox, QLineEdit

from gui.background import in_thread
from gui.basics import Picker, code_view, copy_button, named, row
from gui.pages import Page
from gui.shell import Shell
from gui.theme import colours

_LINES_KEPT = 2000
# As NInfer, llama.cpp and Python's logging mark them, near the start of a line.
_LEVEL = re.compile(
    r".{0,48}?(?:\[|(?<!\S))"
    r"(?:(?P<error>(?i:error|fatal|critical)|E)|(?P<warning>(?i:warn(?:ing)?)|W)|(?i:info)|I)[]: ]"
)


def level_of(line: str) -> int:
    found = _LEVEL.match(line)
    return 0 if found is None else 2 if found["error"] else int(bool(found["warning"]))


class _LevelColours(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        if level := level_of(text):
            self.setFormat(0, 2 * len(text), QColor(colours().danger if level == 2 else colours().warning))


class LogsPage(Page):
    needs_runner = False  # the log matters most when that is gone

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self.view = code_view("Log", wrap=True)
        self._colours = _LevelColours(self.view.document())
        self.view.setMaximumBlockCount(_LINES_KEPT)
        self.source = Picker("Which log").offer({"Engine": "engine", "The app": "runner"})
        self.source.activated.connect(self.reload)
        self.search = named(QLineEdit(placeholderText="Search", clearButtonEnabled=True), "Search")
        self.search.textChanged.connect(self._show_all)
        QShortcut(QKeySequence.StandardKey.Find, self, self.search.setFocus)
        self.level = Picker("Level").offer({"Everything": 0, "Warnings": 1, "Errors": 2})
        self.level.activated.connect(self._show_all)
        self.statistics = QCheckBox("Statistics")
        self.statistics.toggled.connect(self._show_all)
        self.follow = QCheckBox("Follow")
        self.follow.setChecked(True)
        self.follow.toggled.connect(self._scroll)
        copy = copy_button("Copy", self.view.toPlainText)
        self.arrange(
            row(self.source, self.level, self.search, self.statistics, self.follow, grow=2),
            self.view,
            tools=[copy],
            grow=1,
        )

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._colours.rehighlight()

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
        least = self.level.currentData()
        return [line for line in shown if wanted in line.casefold() and level_of(line) >= least]

    def _show_all(self) -> None:
        self.view.setPlaceholderText(
            "No line matches."
            if self.search.text() or self.level.currentData()
            else "Nothing has been logged yet."
        )
        self.view.setPlainText("\n".join(self._matching(list(self._lines))))
        self._scroll()

    def _scroll(self) -> None:
        if self.follow.isChecked():
            self.view.verticalScrollBar().setValue(self.view.verticalScrollBar().maximum())
