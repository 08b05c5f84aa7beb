"""The main window: navigation, the engine's controls, and one page at a time."""

import importlib
from functools import partial

from PySide6.QtCore import QEvent, QSize
from PySide6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QLabel, QListWidget, QMenu, QStackedWidget, QWidget

from engine_runner import __version__
from engine_runner.protocol.codes import PageName
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import Button, column, frame, label, named, row, set_text
from gui.controls import PAUSES, Controls, add_action
from gui.pages import Page
from gui.shell import Shell
from gui.summary import STARTER_CAVEAT
from gui.theme import app_icon, colours, icon
from gui.widgets.state_badge import StateBadge
from gui.widgets.status_area import StatusArea

_PAGES: dict[PageName, str] = {
    "performance": "Performance",
    "history": "History",
    "conversations": "Conversations",
    "library": "Models and engines",
    "profiles": "Profiles",
    "connect": "Connect",
    "machines": "Machines",
    "logs": "Logs",
    "settings": "Settings",
    "doctor": "Doctor",
}


def _page_class(name: PageName) -> type[Page]:
    """Imported when first opened: together the pages bring some 20 MB of code that few visits need."""
    page: type[Page] = getattr(importlib.import_module(f"gui.pages.{name}"), f"{name.capitalize()}Page")
    return page


class MainWindow(QWidget):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self.pages: dict[PageName, Page] = {}
        self.setObjectName("main")
        self.setWindowTitle("NInfer Tray")
        self.navigation = named(QListWidget(), "Pages")
        self._caveat = label(role="muted", wrap=True)
        self._badge, self.status, self._stack = StateBadge(), StatusArea(shell), QStackedWidget()
        self._start = Button("&Start", shell.start, "primary", "start")
        self._restart = Button("&Restart", shell.restart, icon_name="restart")
        self._stop = Button("S&top", shell.stop, icon_name="stop")
        self._pause, pauses = Button("&Pause", lambda: None, icon_name="pause"), QMenu(self)
        self._pause.setToolTip("Free the GPU, for a game for example")
        self._pause.setMenu(pauses)
        for text, seconds in PAUSES.items():
            add_action(pauses, text, partial(shell.pause, seconds))
        header = row(self._badge, self._pause, self._restart, self._stop, self._start)
        header.setContentsMargins(20, 10, 20, 10)
        content = column(frame(header, "header"), self.status, self._stack, spacing=0, grow=2)
        self.setLayout(row(self._sidebar(), content, spacing=0, grow=1))

        for number, name in enumerate(_PAGES, 1):
            QShortcut(QKeySequence(f"Ctrl+{number % 10}"), self, partial(self.open_page, name))
        QShortcut(QKeySequence("Ctrl+W"), self, self.close)
        QShortcut(QKeySequence("Ctrl+Q"), self, shell.quit)
        self.navigation.currentRowChanged.connect(self._show_page)
        shell.page_wanted.connect(self.open_page)
        shell.link.changed.connect(self._show_snapshot)
        self.open_page("performance")
        self.setMinimumSize(860, 500)
        self.resize(QSize(1080, 760).boundedTo(self.screen().availableSize() - QSize(20, 50)))
        shell.preferences.restore_geometry(self)

    def open_page(self, name: PageName) -> Page:
        self.navigation.setCurrentRow(list(_PAGES).index(name))
        return self.pages[name]

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._colour_icons()

    def closeEvent(self, event: QCloseEvent) -> None:
        self._shell.preferences.save_geometry(self)

    def _sidebar(self) -> QWidget:
        self.navigation.setProperty("role", "navigation")
        self.navigation.addItems(list(_PAGES.values()))
        self.navigation.setIconSize(QSize(18, 18))
        self._colour_icons()
        self.navigation.ensurePolished()  # or the rows are placed before the style sheet has padded them
        logo = QLabel(pixmap=app_icon().pixmap(QSize(24, 24), self.devicePixelRatio()))
        brand = row(logo, label("NInfer Tray", "heading"), margin=8, grow=1)
        foot = row(
            label(f"Version {__version__}", "muted"), Button("Quit", self._shell.quit, "quiet"), grow=0
        )
        notes = column(self._caveat, foot)
        notes.setContentsMargins(8, 0, 0, 0)
        sidebar = frame(column(brand, self.navigation, notes, margin=10, grow=1), "sidebar")
        sidebar.setFixedWidth(204)
        return sidebar

    def _colour_icons(self) -> None:
        for index, name in zip(range(self.navigation.count()), _PAGES, strict=False):
            self.navigation.item(index).setIcon(icon(name, colours().muted))

    def _show_page(self, index: int) -> None:
        name = list(_PAGES)[index]
        if name not in self.pages:
            self.pages[name] = _page_class(name)(self._shell)
            self._stack.addWidget(self.pages[name])
        self._stack.setCurrentWidget(self.pages[name])
        self._show_snapshot(self._shell.link.snapshot)

    def _show_snapshot(self, snapshot: Snapshot) -> None:
        controls = Controls.of(snapshot)
        self._badge.show_snapshot(snapshot)
        about_speed = list(_PAGES)[self.navigation.currentRow()] in ("performance", "history")
        self.status.show_snapshot(snapshot, insights=about_speed)
        self._start.setVisible(controls.start)
        self._start.setText(controls.start_text)
        self._restart.setVisible(controls.restart)
        self._pause.setVisible(controls.pause)
        self._stop.setVisible(controls.stop)
        self._stop.setText(controls.stop_text)
        set_text(self._caveat, STARTER_CAVEAT if snapshot.served and snapshot.served.starter else "")
