"""The open turns on the panel: a line for the one that the figures are about, and a row for each other."""

import time
from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QLabel, QProgressBar, QWidget

from engine_runner.formats.progress import main_turn, project_name
from engine_runner.formats.turns import turn_note, turn_title
from engine_runner.formats.units import format_duration
from engine_runner.protocol.history import RequestRecord
from engine_runner.protocol.lifecycle import CancelRequest
from engine_runner.protocol.metrics import Activity, OpenRequest
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import Button, Glyph, OneLine, column, frame, label, named, row
from gui.controls import can_answer_now
from gui.shell import Shell
from gui.widgets.progress_list import fill_bar

_KINDS = {"side": "side request", "sub_agent": "sub-agent"}
_WIDEST_NAME = 220


def _show_name(name_label: QLabel, name: str) -> None:
    name_label.setText(name_label.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, _WIDEST_NAME))


def elapsed_since(began: float) -> str:
    minutes, seconds = divmod(max(0, int(time.time() - began)), 60)
    return f"{minutes}:{seconds:02}"


class _Row(QWidget):
    def __init__(self, shell: Shell, name_role: str) -> None:
        super().__init__()
        self._shell = shell
        self._request: OpenRequest | None = None
        self._running = Glyph("current")
        self._waiting = Glyph("ahead")
        self._name = label(role=name_role)
        self._doing = OneLine()
        self._bar = named(QProgressBar(textVisible=False), "Read so far")
        self._bar.setFixedWidth(90)
        self._elapsed = label(role="muted")
        self._elapsed.setMinimumWidth(34)
        self._answer_now = Button("Answer now", shell.answer_now)
        about = (self._running, self._waiting, self._name, self._doing, self._bar, self._elapsed)
        self.setLayout(row(*about, self._answer_now, Button("Cancel", self._cancel), spacing=10, grow=3))
        self._clock = QTimer(self, interval=1000)
        self._clock.timeout.connect(self._show_elapsed)

    def show_request(self, request: OpenRequest | None, snapshot: Snapshot) -> None:
        self._request = request
        self.setVisible(request is not None)
        if request is None:
            return
        self._running.setVisible(not request.is_waiting)
        self._waiting.setVisible(request.is_waiting)
        _show_name(self._name, request.name)
        kind = _KINDS.get(request.kind or "")
        self._doing.setText(f"{request.sentence} · {kind}" if kind else request.sentence)
        fraction = request.reading.fraction if request.reading else None
        self._bar.setVisible(fraction is not None)
        fill_bar(self._bar, fraction or 0)
        self._answer_now.setVisible(can_answer_now(snapshot, request))
        self._show_elapsed()

    def _show_elapsed(self) -> None:
        if self._request is None or not self.isVisible():
            self._clock.stop()
        elif not self._clock.isActive():
            self._clock.start()
        if self._request:
            self._elapsed.setText(elapsed_since(self._request.began))

    def showEvent(self, event: object) -> None:
        self._show_elapsed()

    def _cancel(self) -> None:
        if self._request:
            self._shell.tasks.start(self._shell.link.call(CancelRequest(self._request.number)))


class MainTurnLine(QWidget):
    """Says whose figures the panel shows: the running turn's, or else the last one's."""

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._open = _Row(shell, "heading")
        self._name = label(role="heading")
        self._last = OneLine(role="muted")
        self._why = Button("Explain it", partial(shell.open_window, "activity"))
        self._idle = frame(row(self._name, self._last, self._why, spacing=10, grow=1))
        self.setLayout(column(self._open, self._idle, spacing=0))

    def show_snapshot(self, snapshot: Snapshot) -> None:
        activity = snapshot.activity or Activity()
        turn = main_turn(activity)
        self._idle.setVisible(turn is None)
        self._open.show_request(turn, snapshot)
        if turn is None:
            self._show_last(activity.last_turn)

    def _show_last(self, last: RequestRecord | None) -> None:
        self._why.setEnabled(last is not None)
        if last is None:
            self._name.setText("No turn is running")
            self._last.setText("")
            return
        _show_name(self._name, project_name(last.project, last.client))
        facts = (f"Last turn: {format_duration(last.total_seconds)}", turn_title(last), turn_note(last))
        self._last.setText(" · ".join(filter(None, facts)))


class OtherTurns(QFrame):
    """Hidden while there are none."""

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self._rows: dict[int, _Row] = {}
        self.count = label(role="muted")
        self._box = column(self.count, spacing=4, margin=(18, 8, 10, 8))
        self.setProperty("role", "card")
        self.setLayout(self._box)
        self.hide()

    def show_snapshot(self, snapshot: Snapshot) -> None:
        activity = snapshot.activity or Activity()
        main = main_turn(activity)
        others = {request.number: request for request in activity.requests if request is not main}
        for number in self._rows.keys() - others:
            gone = self._rows.pop(number)
            gone.hide()
            gone.deleteLater()
        for number, request in others.items():
            if number not in self._rows:
                self._rows[number] = _Row(self._shell, "strong")
                self._box.addWidget(self._rows[number])
            self._rows[number].show_request(request, snapshot)
        self.count.setText(f"{activity.running} running, {activity.waiting} waiting")
        self.setVisible(bool(others))
