"""Menus whose items change."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from gui.summary import menu_text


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
        right_edge = self.geometry().right()
        self.clear()
        for group in filter(None, groups):
            if not self.isEmpty():
                self.addSeparator()
            for choice in group:
                item = add_action(self, menu_text(choice.text), choice.pick)
                item.setCheckable(choice.is_current)
                item.setChecked(choice.is_current)
                item.setEnabled(not choice.is_current)
        self._keep_beside_parent(right_edge)

    def _keep_beside_parent(self, right_edge: int) -> None:
        """Qt widens an open menu to the right, where one that opened to the left would cover its parent."""
        parent = self.parentWidget()
        if self.isVisible() and isinstance(parent, QMenu) and self.x() < parent.x():
            self.move(right_edge + 1 - self.sizeHint().width(), self.y())
