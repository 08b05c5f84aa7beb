"""One turn's request and reply, to be read and copied."""

from functools import partial

from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QCheckBox, QWidget

from engine_runner.protocol.turn_texts import TurnText
from gui.basics import STRETCH, Button, code_view, copy_button, fit_on_screen, row, tabs
from gui.messages import Dialog

_MOST_CHARACTERS_SHOWN = 200_000
"""Qt would take seconds to lay out more. Copying gives all of it."""


class TurnTextDialog(Dialog):
    def __init__(self, parent: QWidget, text: TurnText) -> None:
        super().__init__(parent, "Request and reply", 560)
        self._text = text
        self._is_reply = False
        self.view = code_view("Text", wrap=True)
        self._raw = QCheckBox("Exactly as it was sent")
        self._raw.toggled.connect(lambda _: self._show())
        sides = {"Request": partial(self._turn_to, False), "Reply": partial(self._turn_to, True)}
        close = Button("Close", self.reject)
        self.arrange(
            row(*tabs(self, {**sides}, "tab"), STRETCH, self._raw, spacing=2),
            self.view,
            buttons=[STRETCH, copy_button("Copy", self._chosen), close],
            focus=close,
            grow=1,
        )
        fit_on_screen(self, 760, 600)
        self._show()

    def _turn_to(self, is_reply: bool) -> None:
        self._is_reply = is_reply
        self._show()

    def _chosen(self) -> str:
        if self._raw.isChecked():
            return self._text.raw_reply if self._is_reply else self._text.raw_request
        return self._text.reply if self._is_reply else self._text.request

    def _show(self) -> None:
        text = self._chosen()
        if len(text) > _MOST_CHARACTERS_SHOWN:
            half = _MOST_CHARACTERS_SHOWN // 2
            text = f"{text[:half]}\n\n[The middle is not shown. Copy gives all of it.]\n\n{text[-half:]}"
        self.view.setPlainText(text or "Nothing has come.")
        if not self._is_reply:  # what is new in a request stands at its end
            self.view.moveCursor(QTextCursor.MoveOperation.End)
