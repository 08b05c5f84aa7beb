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
from PySide6.QtGui import QColor, QKeyEvent, QPainter
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from gui.basics import ENTER_KEYS, sized_font, verdict_icon
from gui.theme import colours, icon
from gui.widgets.day_rows import DayRow
from gui.widgets.turn_detail import paint_parts

_Index = QModelIndex | QPersistentModelIndex
_MIDDLE = Qt.AlignmentFlag.AlignVCenter
_RIGHT = _MIDDLE | Qt.AlignmentFlag.AlignRight
_INDENTS = {"project": 0, "happening": 0, "conversation": 0, "turn": 20, "more": 44}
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
        rows = self._list.rows
        stands_apart = index.row() < len(rows) and rows[index.row()].kind in ("project", "happening")
        return QSize(100, 34 if stands_apart else 26)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        entry = self._list.rows[index.row()]
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(colours().selection))
        if index.row() and entry.kind in ("project", "happening"):
            painter.fillRect(
                QRect(option.rect.topLeft(), QSize(option.rect.width(), 1)), QColor(colours().border)
            )
        room = option.rect.adjusted(12 + _INDENTS[entry.kind], 0, -10, 0)
        self._paint_icon(painter, room, entry)
        self._paint_figures(painter, room, entry, has_bar=option.rect.width() >= _ROOM_FOR_BARS)
        self._paint_words(painter, room, entry)
        painter.restore()

    def _paint_icon(self, painter: QPainter, room: QRect, entry: DayRow) -> None:
        """Like the next, it takes its place out of `room`."""
        if entry.verdict:
            picture = verdict_icon(entry.verdict)
        elif entry.kind == "conversation":
            picture = icon("opened" if entry.is_open else "closed", colours().muted)
        else:
            return
        picture.paint(painter, QRect(room.left(), room.center().y() - 7, 16, 16))
        room.adjust(24, 0, 0, 0)

    def _paint_figures(self, painter: QPainter, room: QRect, entry: DayRow, *, has_bar: bool) -> None:
        painter.setFont(self._plain)
        painter.setPen(QColor(colours().muted))
        for text, width in (
            (entry.clock, _CLOCK_WIDTH),
            (entry.figure, _FIGURE_WIDTH if entry.parts else 44),
        ):
            if text:
                painter.drawText(room, _RIGHT, text)
                room.adjust(0, 0, -width, 0)
        if entry.parts and has_bar:
            paint_parts(
                painter, QRectF(room.right() - _BAR_WIDTH, room.center().y() - 2, _BAR_WIDTH, 6), entry.parts
            )
            room.adjust(0, 0, -_BAR_WIDTH - 8, 0)

    def _paint_words(self, painter: QPainter, room: QRect, entry: DayRow) -> None:
        """Where room is short, a turn's title gives way to its note, which says why it was slow."""
        tones = colours()
        note_width = painter.fontMetrics().horizontalAdvance(entry.note) + 12 if entry.note else 0
        title_room = (
            max(room.width() - note_width, room.width() // 4) if entry.kind == "turn" else room.width()
        )
        painter.setFont(self._bold if entry.kind == "project" else self._plain)
        painter.setPen(QColor(tones.accent if entry.kind == "more" else tones.text))
        title = painter.fontMetrics().elidedText(entry.title, Qt.TextElideMode.ElideRight, title_room)
        painter.drawText(room, _MIDDLE, title)
        room.adjust(painter.fontMetrics().horizontalAdvance(title) + 10, 0, 0, 0)
        painter.setFont(self._plain)
        note_colours = {"warning": tones.warning, "fail": tones.danger}
        painter.setPen(QColor(note_colours.get(entry.verdict or "", tones.muted)))
        cut = Qt.TextElideMode.ElideLeft if entry.kind == "project" else Qt.TextElideMode.ElideRight
        painter.drawText(room, _MIDDLE, painter.fontMetrics().elidedText(entry.note, cut, room.width()))


class DayList(QListWidget):
    chosen = Signal(DayRow)
    toggled = Signal(DayRow)
    """The user wants a conversation folded or unfolded, or its earlier turns shown."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[DayRow] = []
        self.setAccessibleName("Turns")
        self.setItemDelegate(_RowPainter(self))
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
