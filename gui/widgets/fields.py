"""The parts of a form: a switch, a setting with its explanation and its error, and a fold."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QWidget

from engine_runner.protocol.errors import Problem
from gui.basics import STRETCH, Button, Part, column, frame, label, named, row, set_text
from gui.remedies import window_words

_EDITOR_WIDTH = 190


class Switch(QCheckBox):
    def __init__(self) -> None:
        super().__init__("Off")
        self.setProperty("role", "switch")
        self.setLayoutDirection(Qt.LayoutDirection.RightToLeft)
        self.toggled.connect(lambda on: self.setText("On" if on else "Off"))


class Field(QWidget):
    def __init__(self, title: str, explanation: str, editor: QWidget, *beside: QWidget) -> None:
        super().__init__()
        self.editor = named(editor, title, explanation)
        self.error = label(role="problem", wrap=True)
        self.error.hide()
        editor.setFixedWidth(76 if isinstance(editor, Switch) else _EDITOR_WIDTH)
        texts = column(label(title, "strong", wrap=True), label(explanation, "muted", wrap=True), spacing=1)
        self.setLayout(column(row(texts, *beside, editor, spacing=12, grow=0), self.error, spacing=4))

    def show_problem(self, problem: Problem | None) -> None:
        set_text(self.error, f"{problem.title} {window_words(problem.advice)}" if problem else "")


class Fold(QWidget):
    def __init__(self, title: str, *parts: Part, is_open: bool = False, grow: int | None = None) -> None:
        super().__init__()
        self._body = frame(column(*parts, grow=grow))
        self._button = Button(title, lambda: self.set_open(self._body.isHidden()), "quiet", "closed")
        self.setLayout(column(row(self._button, STRETCH), self._body, spacing=6, grow=1))
        self.set_open(is_open)

    def set_open(self, is_open: bool) -> None:
        self._body.setHidden(not is_open)
        self._button.show_icon("opened" if is_open else "closed")
