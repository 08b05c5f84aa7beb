"""Menus whose items change, and the one for pausing that the tray and the window share."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from engine_runner.formats.units import seconds_in
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import LONGEST_PAUSE_SECONDS
from engine_runner.protocol.snapshot import UNNAMED_PROGRAM, Snapshot
from gui.shell import Shell
from gui.summary import menu_text

_HOUR = 3600.0
_PAUSES = {"For an hour": _HOUR, "For three hours": 3 * _HOUR, "Until I resume": None}


class Choice(NamedTuple):
    text: str
    pick: Callable[[], object]
    is_current: bool = False


def add_action(menu: QMenu, text: str, action: Callable[[], object]) -> QAction:
    item = menu.addAction(text)
    item.triggered.connect(lambda: action())
    return item


class ChoiceMenu(QMenu):
    def __init__(self, title: str, parent: QWidget) -> None:
        super().__init__(title, parent)
        self._shown: object = None

    def offer(self, *groups: Sequence[Choice]) -> None:
        """The same choices leave it alone, since it may be open under the pointer."""
        shown = [[(choice.text, choice.is_current) for choice in group] for group in groups]
        if shown == self._shown:
            return
        self._shown = shown
        self.clear()
        for group in filter(None, groups):
            if not self.isEmpty():
                self.addSeparator()
            for choice in group:
                item = add_action(self, menu_text(choice.text), choice.pick)
                item.setCheckable(choice.is_current)
                item.setChecked(choice.is_current)
                item.setEnabled(not choice.is_current)


class PauseMenu(ChoiceMenu):
    def __init__(self, shell: Shell, parent: QWidget) -> None:
        super().__init__("Pause for &gaming", parent)
        self._shell = shell
        shell.link.changed.connect(self._show_snapshot)
        self._show_snapshot(shell.link.snapshot)

    def _show_snapshot(self, snapshot: Snapshot) -> None:
        shell, holder = self._shell, snapshot.waiting_for
        now = [Choice("One more hour", self._extend)] if snapshot.pause and snapshot.pause.until else []
        if holder and holder != UNNAMED_PROGRAM:
            now.append(Choice(f"Always pause for {holder}", partial(shell.pause_for, holder)))
        self.offer(
            now,
            [Choice(text, partial(shell.pause, seconds)) for text, seconds in _PAUSES.items()],
            [
                Choice("For another time…", lambda: shell.tasks.start(self._ask_how_long())),
                Choice("Whenever a program runs…", shell.pause_for),
            ],
        )

    def _extend(self) -> None:
        pause = self._shell.link.snapshot.pause
        left = max(0, pause.until - time.time()) if pause and pause.until else 0
        self._shell.pause(min(left + _HOUR, LONGEST_PAUSE_SECONDS))

    async def _ask_how_long(self) -> None:
        from gui.messages import ask_texts

        fields = {"For how long?": "45m, 2h or 1h30m"}
        if answers := await ask_texts(self._shell.active_window(), "Pause the engine", "Pause", fields):
            if not 0 < (seconds := seconds_in(answers[0])) <= LONGEST_PAUSE_SECONDS:
                hint = "Give a time of up to 7 days, such as 45m, 2h or 1h30m."
                raise TrayError(Code.INVALID_VALUE, f"“{answers[0]}” is not a time to pause for.", hint)
            self._shell.pause(seconds)
