"""A read-only table over a list of records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QTableView

from gui.theme import colours

T = TypeVar("T")
_Index = QModelIndex | QPersistentModelIndex
_DISPLAY, _ALIGNMENT = int(Qt.ItemDataRole.DisplayRole), int(Qt.ItemDataRole.TextAlignmentRole)
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_ROWS_MEASURED = 30
_WIDEST_COLUMN = 340


@dataclass(frozen=True)
class Column(Generic[T]):
    title: str
    text: Callable[[T], str]
    numeric: bool = False
    is_path: bool = False
    """It may lose its middle where room is short."""


class _Model(QAbstractTableModel):
    def __init__(self, table: "Table[Any]") -> None:
        super().__init__(table)
        self.columns: Sequence[Column[Any]] = ()
        self.records: Sequence[Any] = ()

    def rowCount(self, parent: _Index = QModelIndex()) -> int:  # noqa: B008
        return len(self.records)

    def columnCount(self, parent: _Index = QModelIndex()) -> int:  # noqa: B008
        return len(self.columns)

    def data(self, index: _Index, role: int = _DISPLAY) -> object:
        if role == _DISPLAY:
            return self.columns[index.column()].text(self.records[index.row()])
        if role == _ALIGNMENT:
            return _RIGHT if self.columns[index.column()].numeric else _LEFT
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> object:
        if role not in (_DISPLAY, _ALIGNMENT) or orientation != Qt.Orientation.Horizontal:
            return None
        column = self.columns[section]
        return column.title if role == _DISPLAY else _RIGHT if column.numeric else _LEFT


class Table(QTableView, Generic[T]):
    def __init__(
        self, name: str, columns: Sequence[Column[T]], *, empty_text: str = "", grow: int = 0
    ) -> None:
        """`grow` is the column that takes the spare width."""
        super().__init__()
        self._empty_text, self._grow = empty_text, grow
        self._widths: list[int] = []
        self._model = _Model(self)
        self._model.columns = columns
        self.setModel(self._model)
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(30)
        self.horizontalHeader().setHighlightSections(False)
        self.show_records(())

    @property
    def records(self) -> Sequence[T]:
        return self._model.records

    def selected(self) -> T | None:
        rows = self.selectionModel().selectedRows()
        return self.records[rows[0].row()] if rows else None

    def show_records(self, records: Sequence[T], columns: Sequence[Column[T]] | None = None) -> None:
        chosen = self.selected()
        self._model.beginResetModel()
        self._model.records, self._model.columns = records, columns or self._model.columns
        self._model.endResetModel()
        advance = self.fontMetrics().horizontalAdvance
        self._widths = [
            min(_WIDEST_COLUMN, 28 + max(map(advance, [c.title, *map(c.text, records[:_ROWS_MEASURED])])))
            for c in self._model.columns
        ]
        self._fit_columns()
        if chosen is not None:
            self._select_again(chosen)

    def _select_again(self, chosen: T) -> None:
        """A record that has changed is known by its first column, unless another shares that."""
        name = self._model.columns[0].text
        rows = [row for row, record in enumerate(self.records) if record == chosen]
        rows = rows or [row for row, record in enumerate(self.records) if name(record) == name(chosen)]
        if len(rows) == 1:
            self.selectRow(rows[0])

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.records:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(colours().muted))
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, self._empty_text)

    def _fit_columns(self) -> None:
        spare = self.viewport().width() - sum(self._widths)
        for index, width in enumerate(self._widths):
            least = min(width, 90) if self._model.columns[index].is_path else width
            self.setColumnWidth(index, max(least, width + spare) if index == self._grow else width)
