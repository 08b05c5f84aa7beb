"""A line chart over time and its feed. QPainter draws it: Qt Charts is GPL, and pyqtgraph is heavy."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QSizePolicy, QWidget

from engine_runner.formats.units import UNKNOWN
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.metrics import Point, ReadSeries, Series
from gui.background import Tasks
from gui.basics import sized_font
from gui.runner_link import RunnerLink
from gui.theme import colours

_Align = Qt.AlignmentFlag


@dataclass(frozen=True)
class Line:
    name: str
    field: str
    """Of `Point`."""
    tone: str
    """Of `Colours`."""
    divisor: float = 1.0

    def value(self, point: Point) -> float | None:
        value: float | None = getattr(point, self.field)
        return None if value is None else value / self.divisor


def axis_top(highest: float) -> float:
    """The smallest round number at or above `highest` whose half is round too."""
    power = 10 ** math.floor(math.log10(max(highest, 10)))
    return float(
        next(step * power for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if step * power >= highest)
    )


class Chart(QWidget):
    def __init__(self, title: str, unit: str, *lines: Line, bare: bool = False) -> None:
        """A bare chart has no title or axes."""
        super().__init__()
        self._title, self._unit, self._lines, self._bare = title, unit, lines, bare
        self.peak: float | None = None
        self._series: Series | None = None
        self._ceiling: float | None = None
        self._empty_text = ""
        self._pointer: float | None = None
        self._font = sized_font(11)
        self.setMouseTracking(not bare)
        self.setMinimumSize(160, 30 if bare else 94)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setAccessibleName(f"{title} chart")

    def show_series(
        self, series: Series | None, *, ceiling: float | None = None, empty_text: str = ""
    ) -> None:
        self._series, self._ceiling, self._empty_text = series, ceiling, empty_text
        self.peak = self._highest()
        self.setAccessibleDescription(
            empty_text if self.peak is None else f"{self.peak:.1f} {self._unit} at most"
        )
        self.update()

    def _highest(self) -> float | None:
        points = self._series.points if self._series else ()
        return max(
            (v for line in self._lines for p in points if (v := line.value(p)) is not None), default=None
        )

    def hover_text(self) -> list[str]:
        point = self._hovered()
        if point is None:
            return []
        values = [(line.name, line.value(point)) for line in self._lines]
        texts = [f"{name} {UNKNOWN if v is None else f'{v:,.1f} {self._unit}'}" for name, v in values]
        return [time.strftime("%H:%M:%S", time.localtime(point.time)), *texts]

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position().x()
        self.update()

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer = None
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        plot, peak = self._plot(), self.peak
        top = self._ceiling or axis_top(peak or 0)
        with QPainter(self) as painter:
            painter.setFont(self._font)
            if not self._bare:
                self._paint_axes(painter, plot, top, peak)
            if self._series is None:
                return
            if not self._bare:
                self._paint_marks(painter, plot, self._series)
            painter.setClipRect(plot.adjusted(0, -2, 2, 2))
            for line in self._lines:
                self._paint_line(painter, plot, top, line, self._series)
            painter.setClipping(False)
            self._paint_hover(painter, plot)

    def _plot(self) -> QRectF:
        return QRectF(self.rect()).adjusted(*((0, 2, -2, -2) if self._bare else (34, 32, -3, -19)))

    def _x(self, plot: QRectF, series: Series, moment: float) -> float:
        end = series.points[-1].time if series.points else series.now
        return plot.right() - (end - moment) / series.seconds * plot.width()

    def _hovered(self) -> Point | None:
        plot, series, pointer = self._plot(), self._series, self._pointer
        if pointer is None or series is None or pointer < plot.left():
            return None
        return min(series.points, key=lambda p: abs(self._x(plot, series, p.time) - pointer), default=None)

    def _paint_axes(self, painter: QPainter, plot: QRectF, top: float, peak: float | None) -> None:
        tones, heading = colours(), QRectF(0, 0, self.width(), 18)
        painter.setFont(sized_font(13, bold=True))
        painter.setPen(QColor(tones.text))
        painter.drawText(heading, _Align.AlignVCenter, self._title)
        after_title = painter.fontMetrics().horizontalAdvance(self._title) + 6
        painter.setFont(self._font)
        painter.setPen(QColor(tones.muted))
        painter.drawText(heading.adjusted(after_title, 1, 0, 0), _Align.AlignVCenter, self._unit)
        if peak:
            painter.drawText(heading, _Align.AlignRight | _Align.AlignVCenter, f"peak {peak:,.1f}")
        for share in (0, 0.5, 1):
            y = round(plot.bottom() - share * plot.height())
            painter.fillRect(QRectF(plot.left(), y, plot.width(), 1), QColor(tones.border))
            if peak is not None:
                value = top * share
                text = f"{value / 1000:g}k" if value >= 1000 else f"{value:.3g}"
                painter.drawText(
                    QRectF(0, y - 8, plot.left() - 6, 16), _Align.AlignRight | _Align.AlignVCenter, text
                )
        seconds = self._series.seconds if self._series else 60
        below = QRectF(plot.left(), plot.bottom() + 5, plot.width(), 15)
        for ago, side in (
            (seconds, _Align.AlignLeft),
            (seconds / 2, _Align.AlignHCenter),
            (0, _Align.AlignRight),
        ):
            painter.drawText(
                below, side, "now" if not ago else f"−{ago:g} s" if seconds <= 60 else f"−{ago / 60:g} min"
            )
        if peak is None:
            painter.drawText(plot.adjusted(0, 0, 0, -plot.height() / 2), _Align.AlignCenter, self._empty_text)

    def _paint_marks(self, painter: QPainter, plot: QRectF, series: Series) -> None:
        tones, labelled_to = colours(), plot.left()
        for mark in series.marks:
            x = round(min(self._x(plot, series, mark.time), plot.right()))
            if x < plot.left():
                continue
            painter.setPen(
                QPen(
                    QColor(tones.warning if mark.kind == "restart" else tones.faint), 1, Qt.PenStyle.DashLine
                )
            )
            painter.drawLine(
                QPointF(x, plot.top() - (10 if labelled_to <= x else 0)), QPointF(x, plot.bottom())
            )
            end = x + 4 + painter.fontMetrics().horizontalAdvance(mark.kind)
            if labelled_to <= x and end < plot.right():
                painter.drawText(QPointF(x + 4, plot.top() - 3), mark.kind)
                labelled_to = end + 4

    def _paint_line(self, painter: QPainter, plot: QRectF, top: float, line: Line, series: Series) -> None:
        runs: list[list[QPointF]] = [[]]
        right, scale = self._x(plot, series, 0), plot.width() / series.seconds
        bottom, height = plot.bottom(), plot.height()
        for point in series.points:
            value = line.value(point)
            if value is not None:
                runs[-1].append(QPointF(right + point.time * scale, bottom - value / top * height))
            elif runs[-1]:
                runs.append([])
        colour = QColor(getattr(colours(), line.tone))
        wash = QColor(colour)
        wash.setAlpha(40)
        for run in filter(None, runs):
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(wash)
            painter.drawPolygon(QPolygonF([*run, QPointF(run[-1].x(), bottom), QPointF(run[0].x(), bottom)]))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(colour, 1.8, c=Qt.PenCapStyle.RoundCap))
            # Separate segments: stroking one long jagged path takes Qt many times as long.
            ends = [end for pair in zip(run, run[1:] or run, strict=False) for end in pair]
            painter.drawLines(ends)

    def _paint_hover(self, painter: QPainter, plot: QRectF) -> None:
        point, texts, tones = self._hovered(), self.hover_text(), colours()
        if point is None or self._series is None:
            return
        x = self._x(plot, self._series, point.time)
        painter.fillRect(QRectF(round(x), plot.top(), 1, plot.height()), QColor(tones.muted))
        metrics = painter.fontMetrics()
        width = max(map(metrics.horizontalAdvance, texts)) + 16
        box = QRectF(x + 8 if x + 8 + width < plot.right() else x - 8 - width, plot.top() + 2, width, 0)
        box.setHeight(metrics.lineSpacing() * len(texts) + 12)
        painter.setPen(QColor(tones.outline))
        painter.setBrush(QColor(tones.card))
        painter.drawRoundedRect(box, 6, 6)
        painter.setPen(QColor(tones.text))
        painter.drawText(box.adjusted(8, 6, 0, 0), "\n".join(texts))


class SeriesFeed(QObject):
    def __init__(self, viewer: QWidget, link: RunnerLink, show: Callable[[Series | None], None]) -> None:
        super().__init__(viewer)
        self._link, self._show = link, show
        self._tasks = Tasks(self)
        self._seconds = 60
        viewer.installEventFilter(self)

    def set_span(self, seconds: int) -> None:
        self._seconds = seconds
        self._tasks.start(self._feed(), replacing="feed")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show:
            self._link.set_viewing(self, True)
            self.set_span(self._seconds)
        elif event.type() == QEvent.Type.Hide:
            self._link.set_viewing(self, False)
            self._tasks.cancel("feed")
        return False

    async def _feed(self) -> None:
        series: Series | None = None
        while True:
            try:
                newer = await self._link.call(series.next_read() if series else ReadSeries(self._seconds))
                series = series.extended(newer) if series else newer
            except TrayError:
                series = None  # the window already says that the runner is gone
            self._show(series)
            await asyncio.sleep(min(series.step_seconds, 3) if series else 1)
