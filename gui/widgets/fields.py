"""The parts of a form: a switch, a setting with its explanation and its error, and a fold."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QCheckBox, QFrame, QWidget

from engine_runner.protocol.errors import Problem
from gui.basics import (
    STRETCH,
    Button,
    Part,
    clear,
    column,
    frame,
    label,
    named,
    place_button,
    row,
    scroll_to,
    set_text,
)
from gui.remedies import place_for, window_words

_EDITOR_WIDTH = 210
_POINTED_OUT_MS = 2500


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
        self._explanation = label(explanation, "muted", wrap=True)
        texts = column(label(title, "strong", wrap=True), self._explanation, spacing=1)
        self._remedies = row()
        self.below = column(row(self.error, self._remedies, spacing=0, grow=0), spacing=4)
        """For what stands under the setting, across its whole width."""
        self.setLayout(column(row(texts, *beside, editor, spacing=12, grow=0), self.below, spacing=4))

    def explain(self, explanation: str) -> None:
        self._explanation.setText(explanation)
        self.editor.setAccessibleDescription(explanation)

    def point_out(self) -> None:
        """Scroll to it, give it the focus and tint it for a moment, as where a link lands."""
        scroll_to(self, then=self._tint)

    def _tint(self) -> None:
        self.editor.setFocus()
        tint = QFrame(self.parentWidget())
        tint.setProperty("role", "chosen")
        tint.setGeometry(self.geometry().adjusted(-8, -6, 8, 6))
        tint.lower()
        tint.show()
        QTimer.singleShot(_POINTED_OUT_MS, tint, tint.deleteLater)

    def show_problem(self, problem: Problem | None) -> None:
        set_text(self.error, f"{problem.title} {window_words(problem.advice)}" if problem else "")
        clear(self._remedies)
        if problem and (place := place_for(problem.advice)) and place.target == "port":
            button = place_button(place)
            button.clicked.connect(lambda: self.show_problem(None))
            self._remedies.addWidget(button)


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
