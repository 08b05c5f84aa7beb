"""Above a page: one slim banner, for the gravest thing that concerns it. Details has the rest."""

import time
from dataclasses import dataclass, field
from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from engine_runner.protocol.advice import Advice
from engine_runner.protocol.codes import MEMORY_NOTICES, Code, PageName, remedy_page
from engine_runner.protocol.lifecycle import DismissNotice
from engine_runner.protocol.snapshot import UNNAMED_PROGRAM, Notice, Snapshot
from gui.basics import (
    STRETCH,
    Button,
    Glyph,
    TwoLines,
    Verdict,
    clear,
    column,
    fit_on_screen,
    frame,
    label,
    named,
    row,
    scrolled,
)
from gui.messages import Dialog
from gui.remedies import go_to, place_for, place_of_code, window_words
from gui.sections import section_of
from gui.shell import Shell
from gui.widgets.banner import Remedy, banner

_ABOUT_THE_ENGINE = ("activity", "logs", "doctor")
"""Their notices also stand on Performance, where the window opens."""


@dataclass(frozen=True)
class _Message:
    verdict: Verdict
    title: str
    hint: Advice
    time: float | None = None
    remedy: Remedy | None = field(default=None, compare=False)
    details: tuple[str, ...] = ()
    dismisses: str = ""


class StatusArea(QWidget):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self._messages: list[_Message] = []
        self._page: PageName | None = None
        self._failed = ("", 0.0)
        self._box = column(margin=(20, 10, 20, 0))
        self.setLayout(self._box)
        self.hide()

    def show_snapshot(self, snapshot: Snapshot, page: PageName) -> None:
        notices = sorted(
            (notice for notice in snapshot.notices if _concerns(notice, page)),
            key=lambda notice: (
                notice.code == Code.SETTINGS_MISTAKE,
                notice.level == "warning",
                notice.time or 0,
            ),
            reverse=True,
        )
        messages = [*self._trouble(snapshot, page), *(self._told(n, snapshot, page) for n in notices)]
        if (messages, page) != (self._messages, self._page):
            self._messages, self._page = messages, page
            clear(self._box)
            if messages:
                self._box.addWidget(self._slim_banner(messages[0], len(messages) - 1))
            self.setHidden(not messages)

    def _trouble(self, snapshot: Snapshot, page: PageName) -> list[_Message]:
        """That the engine does not run concerns every page."""
        error, holder = snapshot.error, snapshot.waiting_for
        if (cause := holder or (error.title if error else "")) != self._failed[0]:
            self._failed = (cause, time.time())
        remedy: Remedy | None = None
        if holder:
            if holder != UNNAMED_PROGRAM:
                remedy = ("Always pause for this", partial(self._shell.pause_for, holder))
            hint = "The engine comes back by itself when the card is free."
            return [_Message("info", f"Waiting for {holder}.", hint, self._failed[1], remedy)]
        if error is None:
            return []
        remedy = _remedy(error.code, error.advice, page)
        if not self._shell.link.connected:
            remedy = ("Start it again", self._shell.link.revive)
        return [_Message("fail", error.title, error.advice, self._failed[1], remedy, details=error.details)]

    def _told(self, notice: Notice, snapshot: Snapshot, page: PageName) -> _Message:
        remedy, dismisses = _remedy(notice.code, notice.advice, page), notice.code
        if notice.code == Code.SETTINGS_MISTAKE:  # which goes only when it is fixed
            remedy, dismisses = None, ""
            if snapshot.machine.kind not in ("ssh", "wsl"):  # or the file may be over there
                file = QUrl.fromLocalFile(self._shell.link.client.paths.settings)
                remedy = ("Open the file", partial(QDesktopServices.openUrl, file))
        return _Message(notice.level, notice.title, notice.advice, notice.time, remedy, dismisses=dismisses)

    def _slim_banner(self, message: _Message, others: int) -> QWidget:
        texts = column(TwoLines(message.title, "strong"), spacing=0)
        if message.hint:
            texts.addWidget(TwoLines(window_words(message.hint), "muted"))
        line = row(
            Glyph(message.verdict),
            texts,
            label(_clock(message), "muted"),
            spacing=8,
            grow=1,
            margin=(11, 7, 7, 7),
        )
        if message.remedy:
            line.addWidget(Button(*message.remedy))
        line.addWidget(Button(f"{others} more" if others else "Details", self._show_all, "quiet"))
        if message.dismisses:
            dismiss = Button("", partial(self._dismiss, message.dismisses), "quiet", "close")
            line.addWidget(named(dismiss, "Dismiss"))
        return frame(line, message.verdict)

    def _show_all(self) -> None:
        dialog, banners = Dialog(self, "NInfer Tray", 600), column()
        for each in self._messages:
            buttons = [Button(*each.remedy)] if each.remedy else []
            for button in buttons:
                button.clicked.connect(dialog.accept)
            hint = f"{window_words(each.hint)}\n{_clock(each)}".strip()
            banners.addWidget(banner(each.verdict, each.title, hint, *buttons, details=each.details))
        banners.addStretch()
        close = Button("Close", dialog.reject, "primary")
        dialog.arrange(scrolled(banners), buttons=[STRETCH, close], focus=close)
        fit_on_screen(dialog, 680, 220 + 110 * len(self._messages))
        dialog.open()

    def _dismiss(self, code: str) -> None:
        self._shell.tasks.start(self._shell.link.call(DismissNotice(code)))


def _concerns(notice: Notice, page: PageName) -> bool:
    home = remedy_page(notice.code)
    if notice.code in (Code.SETTINGS_MISTAKE, Code.ENGINE_UPDATE):
        return page != "engines" or notice.code != Code.ENGINE_UPDATE  # that page has its own word on it
    if notice.code in MEMORY_NOTICES and page == "profiles":
        return False  # that page has its own word on them
    is_of_the_engine = home in _ABOUT_THE_ENGINE or notice.code == Code.STEPPED_DOWN
    return section_of(home) == section_of(page) or (page == "performance" and is_of_the_engine)


def _remedy(code: str, hint: Advice, page: PageName) -> Remedy | None:
    """A button that leads somewhere: to another page, or to one setting on this one."""
    advised, own = place_for(hint), place_of_code(code)
    if advised and advised.target == own.target and not advised.detail:
        advised = own
    place = next((each for each in (advised, own) if each and (each.target != page or each.detail)), None)
    return (place.button_text, partial(go_to, place)) if place else None


def _clock(message: _Message) -> str:
    return time.strftime("%H:%M", time.localtime(message.time)) if message.time else ""
