"""The day at a glance: a line of turns for each project, and a mark for each crash and switch."""

import time
from collections.abc import Iterator, Sequence

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from engine_runner.formats.day import AnyTurn, DaysProject, began
from engine_runner.formats.turn_time import time_spent
from engine_runner.protocol.history import Happening
from engine_runner.protocol.metrics import OpenRequest
from gui.basics import sized_font
from gui.theme import colours
from gui.widgets.day_rows import clock_at
from gui.widgets.turn_detail import happening_verdict, part_colour

_MARKS = {"crash": "crash", "failure": "failure", "switch": "switch", "step_down": "smaller context"}
_MOST_LINES = 4
_LINE = 16
_MARGIN = 16
"""Above the lines for the marks' words, and below them for the times."""
_NAMES_WIDTH = 104
_NARROWEST_TURN = 2.0
_STEPS_IN_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360)
_TIME_WIDTH = 70


class DayTimeline(QWidget):
    chosen = Signal(object)
    """The turn or the happening that was clicked."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[tuple[str, list[AnyTurn]]] = []
        self._marks: list[Happening] = []
        self._start = 0.0
        self._end = 1.0
        self.setAccessibleName("The day's timeline")
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_day(self, projects: Sequence[DaysProject], happenings: Sequence[Happening]) -> None:
        self._lines = [(project.name, project.turns) for project in projects]
        if len(projects) > _MOST_LINES:
            rest = [turn for project in projects[_MOST_LINES - 1 :] for turn in project.turns]
            self._lines[_MOST_LINES - 1 :] = [("Others", rest)]
        self._marks = [happening for happening in happenings if happening.kind in _MARKS]
        self.setFixedHeight(2 * _MARGIN + _LINE * len(self._lines))
        self.setAccessibleDescription(
            ", ".join(f"{clock_at(each.time)} {each.title}" for each in self._marks)
        )
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        self._fit_span()
        with QPainter(self) as painter:
            painter.setFont(sized_font(11))
            self._paint_times(painter)
            for index, (name, turns) in enumerate(self._lines):
                self._paint_line(painter, _MARGIN + index * _LINE, name, turns)
            self._paint_marks(painter)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        x = event.position().x()
        index = int((event.position().y() - _MARGIN) // _LINE)

        def distance(turn: AnyTurn) -> float:
            return max(self._x(began(turn)) - x, x - self._x(_ended(turn)), 0)

        if 0 <= index < len(self._lines):
            self.chosen.emit(min(self._lines[index][1], key=distance))
        elif self._marks:
            self.chosen.emit(min(self._marks, key=lambda mark: abs(self._x(mark.time) - x)))

    def _fit_span(self) -> None:
        moments = [mark.time for mark in self._marks]
        moments += [
            moment for _, turns in self._lines for turn in turns for moment in (began(turn), _ended(turn))
        ]
        self._start = min(moments, default=0)
        self._end = max(*moments, self._start + 60, 0)

    def _x(self, moment: float) -> float:
        return _NAMES_WIDTH + (moment - self._start) / (self._end - self._start) * (
            self.width() - _NAMES_WIDTH - 4
        )

    def _round_times(self) -> Iterator[float]:
        steps = [60 * minutes for minutes in _STEPS_IN_MINUTES]
        step = next(
            (each for each in steps if self._x(self._start + each) - _NAMES_WIDTH >= _TIME_WIDTH), steps[-1]
        )
        moment = self._start - (self._start + time.localtime(self._start).tm_gmtoff) % step
        while (moment := moment + step) <= self._end:
            yield moment

    def _paint_times(self, painter: QPainter) -> None:
        floor = self.height() - _MARGIN
        painter.setPen(QColor(colours().muted))
        for moment in self._round_times():
            x = round(self._x(moment))
            painter.fillRect(QRectF(x, _MARGIN, 1, floor - _MARGIN + 2), QColor(colours().border))
            left = min(x - 18, self.width() - 36)
            painter.drawText(
                QRectF(left, floor + 2, 36, _MARGIN - 2), Qt.AlignmentFlag.AlignCenter, clock_at(moment)
            )

    def _paint_line(self, painter: QPainter, top: int, name: str, turns: Sequence[AnyTurn]) -> None:
        tones = colours()
        painter.setPen(QColor(tones.text))
        fitted = painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, _NAMES_WIDTH - 8)
        painter.drawText(QRectF(0, top, _NAMES_WIDTH, _LINE), Qt.AlignmentFlag.AlignVCenter, fitted)
        painter.fillRect(QRectF(_NAMES_WIDTH, top + _LINE / 2, self.width(), 1), QColor(tones.border))
        for turn in turns:
            left = self._x(began(turn))
            width = max(_NARROWEST_TURN, self._x(_ended(turn)) - left)
            for share, colour in _shares(turn):
                painter.fillRect(QRectF(left, top + 3, width * share, _LINE - 5), QColor(colour))
                left += width * share

    def _paint_marks(self, painter: QPainter) -> None:
        tones = colours()
        free_from = 0.0
        for mark in sorted(self._marks, key=lambda mark: mark.time):
            x = round(self._x(mark.time))
            colour = {"fail": tones.danger, "warning": tones.warning}.get(
                happening_verdict(mark), tones.muted
            )
            painter.setPen(QPen(QColor(colour), 1, Qt.PenStyle.DashLine))
            painter.drawLine(QPointF(x, _MARGIN - 3), QPointF(x, self.height() - _MARGIN))
            width = painter.fontMetrics().horizontalAdvance(_MARKS[mark.kind])
            left = min(x - width / 2, self.width() - width)
            if left >= free_from:
                painter.drawText(QPointF(left, _MARGIN - 6), _MARKS[mark.kind])
                free_from = left + width + 6


def _ended(turn: AnyTurn) -> float:
    return time.time() if isinstance(turn, OpenRequest) else turn.time + (turn.total_seconds or 0)


def _shares(turn: AnyTurn) -> list[tuple[float, str]]:
    """The parts of a turn's bar, in the colours of its details. An open turn's are not known yet."""
    tones = colours()
    if isinstance(turn, OpenRequest):
        return [(1.0, tones.warning if turn.is_waiting else tones.faint)]
    parts = time_spent(turn)
    if turn.outcome in ("failed", "refused") or not parts:
        return [(1.0, tones.danger if parts else tones.outline)]
    total = sum(part.seconds for part in parts)
    return [(part.seconds / total, part_colour(part)) for part in parts]
