"""The rows of a list of models, engines or machines: a few lines of words, the next steps, and a menu."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QFrame, QLayout, QMenu, QSizePolicy

from gui.basics import STRETCH, Button, OneLine, clear, column, label, named, row, rule
from gui.menus import add_action


class Deed(NamedTuple):
    text: str
    do: Callable[[], object]


class ListRow(QFrame):
    """`next_steps` are its buttons. Its menu has those, and then each group of `more`.

    `name` tells its buttons from those of other rows, for screen readers.
    """

    def __init__(
        self,
        name: str,
        title: str,
        facts: str,
        next_steps: Sequence[Deed],
        *more: Sequence[Deed],
        is_in_use: bool,
    ) -> None:
        super().__init__()
        self.menu = QMenu(self)
        for group in filter(None, (next_steps, *more)):
            if not self.menu.isEmpty():
                self.menu.addSeparator()
            for deed in group:
                add_action(self.menu, deed.text, deed.do)
        buttons = [named(Button(*deed), f"{deed.text} {name}") for deed in next_steps]
        opener = named(Button("", lambda: None, "quiet", "more"), f"More for {name}")
        opener.clicked.connect(lambda: self.menu.popup(opener.mapToGlobal(opener.rect().bottomLeft())))
        heading = label(title, "heading")
        heading.setMinimumWidth(60)
        badge = label("In use", "badge")
        badge.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.lines = column(row(heading, badge, STRETCH), spacing=4)
        if facts:
            self.lines.addWidget(OneLine(facts, "muted"))
        self.setLayout(row(self.lines, *buttons, opener, spacing=6, grow=0))
        badge.setVisible(is_in_use)
        opener.setHidden(self.menu.isEmpty())

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not self.menu.isEmpty():
            self.menu.popup(event.globalPos())


def show_rows(place: QLayout, rows: Sequence[QFrame]) -> None:
    """Put these in the place of what was there, each under a thin line."""
    clear(place)
    for each in rows:
        place.addWidget(rule())
        place.addWidget(each)
