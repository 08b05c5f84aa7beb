"""A list of which the user takes one. Choosing changes no row's size, so nothing moves under the pointer."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QButtonGroup, QFrame, QRadioButton, QWidget

from gui.basics import STRETCH, clear, column, label, named, row
from gui.summary import menu_text

_INDENT = 26
"""A radio button's width, so that the words stand under its title."""


class _Row(QFrame):
    """A click anywhere on it chooses it."""

    def __init__(self, title: str, gives: str, figures: str, badge: str) -> None:
        super().__init__()
        self.option = named(QRadioButton(menu_text(title)), title, f"{badge} {gives} {figures}".strip())
        self.option.toggled.connect(self._tint)
        under = column(spacing=2, margin=(_INDENT, 0, 0, 0))
        if badge:
            under.addLayout(row(label(badge, "highlight"), STRETCH))
        for text, role in ((gives, ""), (figures, "muted")):
            if text:
                line = label(text, role, wrap=True)
                line.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)
                under.addWidget(line)
        self.setLayout(column(self.option, under, spacing=3, margin=(10, 8, 10, 8)))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.option.setFocus()
            self.option.click()

    def _tint(self, is_chosen: bool) -> None:
        self.setProperty("role", "chosen" if is_chosen else "")
        self.style().unpolish(self)
        self.style().polish(self)


class ChoiceList(QWidget):
    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.options: dict[str, QRadioButton] = {}
        self._group = QButtonGroup(self)
        self._rows = column(spacing=2)
        self.setLayout(self._rows)

    def add(self, key: str, title: str, gives: str, figures: str = "", badge: str = "") -> None:
        each = _Row(title, gives, figures, badge)
        each.option.toggled.connect(lambda is_on: self.chosen.emit(key) if is_on else None)
        self.options[key] = each.option
        self._group.addButton(each.option)
        self._rows.addWidget(each)

    def empty(self) -> None:
        for option in self.options.values():
            self._group.removeButton(option)
        self.options.clear()
        clear(self._rows)
