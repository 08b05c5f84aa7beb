"""The main window: navigation, the engine's controls, and one page at a time."""

import importlib
from functools import partial

from PySide6.QtCore import QEvent, QSignalBlocker, QSize
from PySide6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QBoxLayout, QStackedWidget, QWidget

from engine_runner import __version__
from engine_runner.protocol.codes import PageName
from engine_runner.protocol.operation import CancelJob
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import (
    STRETCH,
    Button,
    column,
    fit_on_screen,
    frame,
    label,
    row,
    set_text,
    sidebar,
    tabs,
    text_list,
)
from gui.controls import Controls
from gui.pages import Page
from gui.pausing import PauseMenu
from gui.sections import SECTIONS, first_page, section_of
from gui.shell import Shell
from gui.summary import STARTER_CAVEAT
from gui.theme import colours, icon
from gui.widgets.progress_list import JobCorner
from gui.widgets.state_badge import StateBadge
from gui.widgets.status_area import StatusArea


def _page_class(name: PageName) -> type[Page]:
    """Imported when first opened: together the pages bring some 20 MB of code that few visits need."""
    page: type[Page] = getattr(importlib.import_module(f"gui.pages.{name}"), f"{name.capitalize()}Page")
    return page


class MainWindow(QWidget):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self.pages: dict[PageName, Page] = {}
        self.page: PageName = "performance"
        self._last_pages = {section: first_page(section) for section in SECTIONS}
        self.setObjectName("main")
        self.setWindowTitle("NInfer Tray")
        self.navigation = text_list("Pages", SECTIONS, "navigation")
        self._caveat = label(role="muted", wrap=True)
        self._job = JobCorner(lambda job: shell.tasks.start(shell.link.call(CancelJob(job))))
        self._badge, self.status, self._stack = StateBadge(), StatusArea(shell), QStackedWidget()
        self._start = Button("&Start", shell.start, "primary", "start")
        self._restart = Button("&Restart", shell.restart, icon_name="restart")
        self._stop = Button("S&top", shell.stop, icon_name="stop")
        self._pause = Button("&Pause", lambda: None, icon_name="pause")
        self._pause.setToolTip("Free the GPU, for a game for example")
        self._pause.setMenu(PauseMenu(shell, self))
        header = row(self._badge, self._pause, self._restart, self._stop, self._start, margin=(20, 9, 20, 9))
        content = column(
            frame(header, "header"), self.status, self._heading(), self._stack, spacing=0, grow=3
        )
        self.setLayout(row(self._sidebar(), content, spacing=0, grow=1))

        for number in range(len(SECTIONS)):
            QShortcut(
                QKeySequence(f"Ctrl+{number + 1}"), self, partial(self.navigation.setCurrentRow, number)
            )
        QShortcut(QKeySequence("Ctrl+W"), self, self.close)
        QShortcut(QKeySequence("F1"), self, self._open_help)
        QShortcut(QKeySequence("Ctrl+Q"), self, shell.quit)
        self.open_page("performance")
        self.navigation.currentTextChanged.connect(lambda section: self.open_page(self._last_pages[section]))
        shell.page_wanted.connect(self.open_page)
        shell.link.changed.connect(self._show_snapshot)
        self.setMinimumSize(880, 440)
        fit_on_screen(self, 1080, 760)
        shell.preferences.restore_geometry(self)

    def open_page(self, name: PageName, reveal: str = "") -> Page:
        section = section_of(name)
        self.page = self._last_pages[section] = name
        if name not in self.pages:
            self.pages[name] = _page_class(name)(self._shell)
            self._stack.addWidget(self.pages[name])
            self._tools.addWidget(self.pages[name].tools)
        with QSignalBlocker(self.navigation):
            self.navigation.setCurrentRow(list(SECTIONS).index(section))
        self._title.setText(section)
        for other, tab in self._tabs.items():
            tab.setVisible(other in SECTIONS[section] and len(SECTIONS[section]) > 1)
        self._tabs[name].setChecked(True)
        for other, page in self.pages.items():
            page.tools.setVisible(other == name)
        self._stack.setCurrentWidget(self.pages[name])
        self._show_snapshot(self._shell.link.snapshot)
        if reveal:
            self.pages[name].reveal(reveal)
        return self.pages[name]

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._colour_icons()

    def closeEvent(self, event: QCloseEvent) -> None:
        self._shell.preferences.save_geometry(self)

    def _heading(self) -> QBoxLayout:
        titles = {name: title for pages in SECTIONS.values() for name, title in pages.items()}
        buttons = tabs(self, {title: partial(self.open_page, name) for name, title in titles.items()}, "tab")
        self._tabs = dict(zip(titles, buttons, strict=True))
        self._title, self._tools = label(role="title"), row()
        self._title.setFixedHeight(34)
        return row(
            self._title, row(*buttons, spacing=2), self._tools, spacing=16, grow=2, margin=(20, 10, 20, 8)
        )

    def _sidebar(self) -> QWidget:
        self.navigation.setIconSize(QSize(18, 18))
        self._colour_icons()
        version = label(f"Version {__version__}", "muted")
        notes = column(self._job, self._caveat, version, margin=(10, 0, 0, 0))
        help_button = Button("Help", self._open_help, "quiet")
        help_button.setToolTip("The manual's page about this one (F1)")
        foot = row(help_button, STRETCH, Button("Quit", self._shell.quit, "quiet"))
        return sidebar(self.navigation, column(notes, foot, spacing=4), spacing=10, margin=10, grow=1)

    def _open_help(self) -> None:
        self._shell.open_help(self.page)

    def _colour_icons(self) -> None:
        for index, section in zip(range(self.navigation.count()), SECTIONS, strict=False):
            self.navigation.item(index).setIcon(icon(first_page(section), colours().muted))

    def _show_snapshot(self, snapshot: Snapshot) -> None:
        controls = Controls.of(snapshot)
        self._badge.show_snapshot(snapshot)
        self.status.show_snapshot(snapshot, self.page)
        self._job.show_jobs(snapshot.jobs)
        self._start.setVisible(controls.start)
        self._start.setText(controls.start_text)
        self._restart.setVisible(controls.restart)
        self._pause.setVisible(controls.pause)
        self._stop.setVisible(controls.stop)
        self._stop.setText(controls.stop_text)
        is_starter = snapshot.served and snapshot.served.starter
        set_text(self._caveat, STARTER_CAVEAT if is_starter and self._job.isHidden() else "")
