"""A row for each running request. With none, it tells of the last turn."""

import time
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame, QProgressBar, QWidget

from engine_runner.formats.progress import client_name
from engine_runner.formats.turns import turn_mark
from engine_runner.formats.units import format_duration
from engine_runner.protocol.lifecycle import CancelRequest
from engine_runner.protocol.metrics import Activity, OpenRequest
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import Button, OneLine, column, frame, label, named, row
from gui.controls import can_answer_now
from gui.shell import Shell
from gui.widgets.progress_list import fill_bar

_ROWS = 8


class _Row(QWidget):
    def __init__(self, shell: Shell, request: OpenRequest) -> None:
        super().__init__()
        self._began = request.began
        client, self._elapsed = OneLine(request.name, "strong"), label(role="muted")
        self._doing, self._bar = OneLine(role="muted"), named(QProgressBar(textVisible=False), "Read so far")
        self._answer_now = Button("Answer now", shell.answer_now)
        cancel = Button("Cancel", lambda: shell.tasks.start(shell.link.call(CancelRequest(request.number))))
        self._elapsed.setMinimumWidth(40)
        self._bar.setFixedWidth(90)
        line = row(client, self._doing, self._bar, self._elapsed, self._answer_now, cancel, spacing=10)
        line.setStretch(0, 1)
        line.setStretch(1, 3)
        self.setLayout(line)
        clock = QTimer(self, interval=1000)
        clock.timeout.connect(self._show_elapsed)
        clock.start()

    def show_request(self, request: OpenRequest, snapshot: Snapshot) -> None:
        progress = request.reading
        self._doing.setText(request.sentence)
        self._bar.setVisible(bool(progress and progress.fraction is not None))
        fill_bar(self._bar, (progress and progress.fraction) or 0)
        self._answer_now.setVisible(can_answer_now(snapshot, request))
        self._show_elapsed()

    def _show_elapsed(self) -> None:
        seconds = max(0, int(time.time() - self._began))
        self._elapsed.setText(f"{seconds // 60}:{seconds % 60:02}")


class RunningRequests(QFrame):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self._rows: dict[int, _Row] = {}
        self._last = OneLine(role="muted")
        self._why = Button("Explain it", partial(shell.open_window, "activity"))
        self._idle = frame(row(self._last, self._why, grow=0))
        self._box = column(self._idle, spacing=6, margin=(14, 8, 8, 8))
        self.setProperty("role", "card")
        self.setLayout(self._box)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        activity = snapshot.activity or Activity()
        requests = {request.number: request for request in activity.requests[:_ROWS]}
        for number in self._rows.keys() - requests:
            gone = self._rows.pop(number)
            gone.hide()
            gone.deleteLater()
        for number, request in requests.items():
            if number not in self._rows:
                self._rows[number] = _Row(self._shell, request)
                self._box.addWidget(self._rows[number])
            self._rows[number].show_request(request, snapshot)
        self._idle.setVisible(not requests)
        last = activity.last_request
        self._why.setEnabled(last is not None)
        facts = (
            (client_name(last.client), format_duration(last.total_seconds), turn_mark(last)) if last else ()
        )
        self._last.setText(
            f"Last request: {' · '.join(filter(None, facts))}" if last else "No request is running."
        )
