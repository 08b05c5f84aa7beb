"""The ways to leave the card to a game, for the tray and the window alike."""

import time
from functools import partial

from PySide6.QtWidgets import QWidget

from engine_runner.formats.units import seconds_in
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import LONGEST_PAUSE_SECONDS
from engine_runner.protocol.snapshot import UNNAMED_PROGRAM, Snapshot
from gui.menus import Choice, ChoiceMenu
from gui.shell import Shell

_HOUR = 3600.0
_PAUSES = {"For an hour": _HOUR, "For three hours": 3 * _HOUR, "Until I resume": None}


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
