"""Activity's list: projects, their conversations and turns, and between projects what befell the engine."""

from collections.abc import Sequence

from PySide6.QtCore import (
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QRectF,
    QSignalBlocker,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFontMetrics, QKeyEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from gui.basics import ENTER_KEYS, sized_font, verdict_icon
from gui.theme import colours, icon
from gui.widgets.day_rows import DayRow
from gui.widgets.turn_detail import paint_parts

_Index = QModelIndex | QPersistentModelIndex
_MIDDLE = Qt.AlignmentFlag.AlignVCenter
_RIGHT = _MIDDLE | Qt.AlignmentFlag.AlignRight
_INDENTS = {"project": 0, "happening": 0, "conversation": 0, "turn": 20, "more": 20}
_EDGE = 11
_GAP = 10
_ICON_WIDTH = 24
_SECOND_LINE = 17
_FIGURE_WIDTH = 78
_CLOCK_WIDTH = 46
_BAR_WIDTH = 48
_ROOM_FOR_BARS = 460
"""In a narrower list the words need the room."""


class _RowPainter(QStyledItemDelegate):
    def __init__(self, parent: "DayList") -> None:
        super().__init__(parent)
        self._list = parent
        self._plain = sized_font(13)
        self._bold = sized_font(14, bold=True)

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return QSize(100, self.height_of(self._list.rows[index.row()]))

    def height_of(self, entry: DayRow) -> int:
        return _first_line_height(entry) + (_SECOND_LINE if self._needs_two_lines(entry) else 0)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        entry = self._list.rows[index.row()]
        whole = option.rect
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(whole, QColor(colours().selection))
        if index.row() and entry.kind in ("project", "happening"):
            painter.fillRect(QRect(whole.left(), whole.top(), whole.width(), 1), QColor(colours().border))
        line = QRect(whole.left(), whole.top(), whole.width() - _EDGE, _first_line_height(entry))
        self._paint_icon(painter, line, entry)
        self._paint_figures(painter, line, entry)
        self._paint_words(painter, line, entry)
        painter.restore()

    def _has_bar(self, entry: DayRow) -> bool:
        return bool(entry.parts) and self._list.viewport().width() >= _ROOM_FOR_BARS

    def _room_for_words(self, entry: DayRow) -> int:
        taken = _words_left(entry) + _EDGE + (_CLOCK_WIDTH if entry.clock else 0)
        if self._has_bar(entry):
            taken += _FIGURE_WIDTH + _BAR_WIDTH + _GAP
        elif entry.figure:
            taken += QFontMetrics(self._plain).horizontalAdvance(entry.figure) + _GAP
        return self._list.viewport().width() - taken

    def _needs_two_lines(self, entry: DayRow) -> bool:
        """A note says why a turn was slow, so it gets a line of its own before it is cut. A folder is cut."""
        advance = QFontMetrics(self._plain).horizontalAdvance
        is_too_long = advance(entry.title) + _GAP + advance(entry.note) >= self._room_for_words(entry)
        return bool(entry.note) and entry.kind != "project" and is_too_long

    def _paint_icon(self, painter: QPainter, line: QRect, entry: DayRow) -> None:
        place = QRect(_words_left(entry) - _ICON_WIDTH, line.center().y() - 7, 16, 16)
        if entry.verdict:
            verdict_icon(entry.verdict).paint(painter, place)
        elif entry.kind == "conversation":
            icon("opened" if entry.is_open else "closed", colours().muted).paint(painter, place)

    def _paint_figures(self, painter: QPainter, line: QRect, entry: DayRow) -> None:
        painter.setFont(self._plain)
        painter.setPen(QColor(colours().muted))
        painter.drawText(line, _RIGHT, entry.clock)
        painter.drawText(line.adjusted(0, 0, -_CLOCK_WIDTH, 0), _RIGHT, entry.figure)
        if self._has_bar(entry):
            left = line.right() - _CLOCK_WIDTH - _FIGURE_WIDTH - _BAR_WIDTH
            paint_parts(painter, QRectF(left, line.center().y() - 2, _BAR_WIDTH, 6), entry.parts)

    def _paint_words(self, painter: QPainter, line: QRect, entry: DayRow) -> None:
        tones = colours()
        room = QRect(_words_left(entry), line.top(), self._room_for_words(entry), line.height())
        painter.setFont(self._bold if entry.kind == "project" else self._plain)
        painter.setPen(QColor(tones.accent if entry.kind == "more" else tones.text))
        title = painter.fontMetrics().elidedText(entry.title, Qt.TextElideMode.ElideRight, room.width())
        painter.drawText(room, _MIDDLE, title)
        if self._needs_two_lines(entry):
            room = QRect(room.left(), line.bottom() - 3, line.right() - room.left(), _SECOND_LINE)
        else:
            room.adjust(painter.fontMetrics().horizontalAdvance(title) + _GAP, 0, 0, 0)
        note_colours = {"warning": tones.warning, "fail": tones.danger}
        painter.setFont(self._plain)
        painter.setPen(QColor(note_colours.get(entry.verdict or "", tones.muted)))
        cut = Qt.TextElideMode.ElideLeft if entry.kind == "project" else Qt.TextElideMode.ElideRight
        painter.drawText(room, _MIDDLE, painter.fontMetrics().elidedText(entry.note, cut, room.width()))


def _first_line_height(entry: DayRow) -> int:
    return 34 if entry.kind in ("project", "happening") else 26


def _words_left(entry: DayRow) -> int:
    return _EDGE + _INDENTS[entry.kind] + (0 if entry.kind == "project" else _ICON_WIDTH)


class DayList(QListWidget):
    chosen = Signal(DayRow)
    toggled = Signal(DayRow)
    """The user wants a conversation folded or unfolded, or its earlier turns shown."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[DayRow] = []
        self.setAccessibleName("Turns")
        self._painter = _RowPainter(self)
        self.setItemDelegate(self._painter)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.currentRowChanged.connect(self._on_current)
        self.clicked.connect(lambda index: self._toggle(self.rows[index.row()]))

    def show_rows(self, rows: Sequence[DayRow], current: DayRow | None) -> None:
        """The list stays where it is scrolled to."""
        position = self.verticalScrollBar().value()
        with QSignalBlocker(self):
            self.clear()
            self.rows = list(rows)
            for entry in rows:
                self.addItem(QListWidgetItem(_in_words(entry)))
            if current:
                self.setCurrentRow(next(at for at, entry in enumerate(rows) if entry is current))
        self.doItemsLayout()
        self.verticalScrollBar().setValue(position)

    def replace_row(self, at: int, entry: DayRow) -> None:
        self.rows[at] = entry
        self.item(at).setText(_in_words(entry))
        if self._painter.height_of(entry) != self.visualItemRect(self.item(at)).height():
            self.scheduleDelayedItemsLayout()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.scheduleDelayedItemsLayout()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        entry = self.rows[self.currentRow()] if self.currentRow() >= 0 else None
        arrow = Qt.Key.Key_Left if entry and entry.is_open else Qt.Key.Key_Right
        if entry and event.key() in (*ENTER_KEYS, Qt.Key.Key_Space, arrow):
            self._toggle(entry)
        else:
            super().keyPressEvent(event)

    def _on_current(self, at: int) -> None:
        if at >= 0:
            self.chosen.emit(self.rows[at])

    def _toggle(self, entry: DayRow) -> None:
        if entry.kind in ("conversation", "more"):
            self.toggled.emit(entry)


def _in_words(entry: DayRow) -> str:
    """For screen readers."""
    return ", ".join(filter(None, (entry.title, entry.note, entry.figure, entry.clock)))
