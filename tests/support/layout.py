"""What a user would see as broken in a window: text cut off or overprinted, and buttons out of reach."""

import itertools

from PySide6.QtCore import QPoint, QRect, QSize
from PySide6.QtWidgets import (
    QAbstractButton,
    QComboBox,
    QLabel,
    QLineEdit,
    QListWidget,
    QScrollArea,
    QTableView,
    QWidget,
)

from gui.basics import OneLine

TITLE_BAR = QSize(0, 30)


def layout_faults(window):
    shown = [w for w in window.findChildren(QWidget) if w.isVisible() and w.window() is window]
    texts = [w for w in shown if _text(w) and not isinstance(w.parent(), QLineEdit | QComboBox)]
    faults = [f"cut off: {_text(w)}" for w in texts if _is_cut(w)]
    placed = [(widget, _scroller(widget), _place(widget)) for widget in texts]
    for (one, its_area, its_place), (other, area, place) in itertools.combinations(placed, 2):
        if its_area is area and its_place.intersects(place):
            faults.append(f"overlapping: {_text(one)} and {_text(other)}")
    for widget in texts:
        around = area.widget() if (area := _scroller(widget)) else window
        if not _place(around).contains(_place(widget)):
            faults.append(f"out of reach: {_text(widget)}")
    for widget in shown:
        if isinstance(widget, QScrollArea) and widget.widget().width() > widget.viewport().width():
            faults.append("wider than its window")
        elif isinstance(widget, QTableView):
            faults += [f"cut off: {text}" for text in _cut_cells(widget)]
        elif isinstance(widget, QListWidget):
            rows = [widget.visualItemRect(widget.item(index)) for index in range(widget.count())]
            if any(above.bottom() >= below.top() for above, below in itertools.pairwise(rows)):
                faults.append(f"overlapping: the rows of {widget.accessibleName()}")
    room = window.screen().availableSize() - TITLE_BAR
    if window.width() > room.width() or window.height() > room.height():
        faults.append(f"larger than the screen: {window.width()}x{window.height()}")
    return faults


def _text(widget):
    if isinstance(widget, QComboBox):
        return widget.currentText()
    if isinstance(widget, QLineEdit):
        return widget.accessibleName()
    return widget.text() if isinstance(widget, QLabel | QAbstractButton) else ""


def _place(widget):
    return QRect(widget.mapTo(widget.window(), QPoint()), widget.size())


def _scroller(widget):
    while (widget := widget.parentWidget()) and not widget.isWindow():
        if isinstance(widget, QScrollArea):
            return widget
    return None


def _is_cut(widget):
    if isinstance(widget, QLabel) and widget.wordWrap():
        return widget.heightForWidth(widget.width()) > widget.height()
    # These end in dots, scroll or open to show the rest.
    may_shorten = isinstance(widget, OneLine | QLineEdit | QComboBox)
    needed = widget.sizeHint()
    return needed.height() > widget.height() or (not may_shorten and needed.width() > widget.width())


def _cut_cells(table):
    model, advance = table.model(), table.fontMetrics().horizontalAdvance
    for index, column in enumerate(model.columns):
        cells = [] if column.is_path else [column.text(record) for record in model.records]
        yield from (text for text in (column.title, *cells) if advance(text) + 8 > table.columnWidth(index))
