"""One prompt to the model in use, and its reply as it comes. It keeps no conversation."""

import threading

from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QFrame, QLineEdit, QPlainTextEdit

from engine_runner.client import Client
from engine_runner.flows.asking import try_prompt
from engine_runner.formats.units import format_duration, format_rate
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from gui.background import Tasks, in_thread, on_gui_thread
from gui.basics import Button, OneLine, column, label, named, row
from gui.widgets.banner import ProblemSlot


class TrialBox(QFrame):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client, self._tasks, self._trouble = client, Tasks(self), ProblemSlot()
        self._cancel: threading.Event | None = None
        self.prompt = named(QLineEdit("Write a Python function that reverses a string."), "Prompt")
        self.prompt.returnPressed.connect(self._send_or_stop)
        self._button, self.speed = Button("Send", self._send_or_stop), OneLine(role="muted")
        self.reply = named(QPlainTextEdit(readOnly=True, tabChangesFocus=True), "Reply")
        self.reply.setFixedHeight(110)
        self.reply.hide()
        self.setProperty("role", "card")
        heading = row(label("Try it", "heading"), self.speed, spacing=12, grow=1)
        self.setLayout(column(heading, row(self.prompt, self._button), self._trouble, self.reply, margin=16))

    def _send_or_stop(self) -> None:
        if self._cancel:
            self._cancel.set()
        elif self.prompt.text().strip():
            self._tasks.start(self._ask(), on_problem=self._show_problem)

    async def _ask(self) -> None:
        cancel = self._cancel = threading.Event()
        self._trouble.show_problem(None)
        self._button.setText("Stop it")
        self.speed.setText("Waiting for the model…")
        self.reply.clear()
        self.reply.show()
        try:
            record = await in_thread(
                try_prompt, self._client, self.prompt.text(), on_gui_thread(self._add), cancel
            )
        finally:
            cancel.set()  # for when the window closes
        first = f"first token after {format_duration(record.first_token_seconds if record else None)}"
        self._end(f"{format_rate(record.decode_tok_s)} tok/s, {first}" if record else "")

    def _add(self, piece: str) -> None:
        self.speed.setText("Writing…")
        self.reply.moveCursor(QTextCursor.MoveOperation.End)
        self.reply.insertPlainText(piece)

    def _show_problem(self, problem: Problem) -> None:
        self._end("")
        self._trouble.show_problem(None if problem.code == Code.CANCELLED else problem)

    def _end(self, words: str) -> None:
        self._cancel = None
        self._button.setText("Send")
        self.speed.setText(words)
