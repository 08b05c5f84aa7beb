"""One live figure. It paints itself, because a label that changes would lay the page out again."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from engine_runner.formats.units import UNKNOWN
from gui.theme import colours
from gui.widgets.basics import sized_font


class Stat(QWidget):
    def __init__(self, title: str, unit: str = "", *, size: int = 22, explanation: str = "") -> None:
        super().__init__()
        self._title, self._unit, self._size = title, unit, size
        self.value, self.caption = UNKNOWN, ""
        self._fraction: float | None = None
        self._small, self._large = sized_font(12), sized_font(size, bold=True)
        self.setMinimumSize(100, size + 46 + size // 10 - 2)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setAccessibleName(title)
        self.setToolTip(explanation)

    def show_value(self, value: str, caption: str = "", fraction: float | None = None) -> None:
        if (value, caption, fraction) != (self.value, self.caption, self._fraction):
            self.value, self.caption, self._fraction = value, caption, fraction
            self.setAccessibleDescription(f"{value} {self._unit} {caption}")
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        tones, baseline = colours(), 17 + self._size
        with QPainter(self) as painter:
            painter.setFont(self._large)
            known = self.value != UNKNOWN
            painter.setPen(QColor(tones.text if known else tones.faint))
            painter.drawText(QPointF(0, baseline), self.value)
            after_value = painter.fontMetrics().horizontalAdvance(self.value) + 4 + self._size / 12
            painter.setFont(self._small)
            painter.setPen(QColor(tones.muted))
            painter.drawText(QPointF(0, 12), self._title)
            painter.drawText(QPointF(after_value, baseline), self._unit if known else "")
            caption = painter.fontMetrics().elidedText(
                self.caption, Qt.TextElideMode.ElideRight, self.width()
            )
            painter.drawText(QPointF(0, self.height() - 11), caption)
            if self._fraction is not None:
                track = QRectF(0, self.height() - 4, self.width() - 12, 4)
                paint_bar(painter, track, [(min(self._fraction, 1), tones.accent)])


def paint_bar(painter: QPainter, track: QRectF, parts: list[tuple[float, str]]) -> None:
    """A rounded track with shares of it filled from the left, each in its colour."""
    radius = min(track.height() / 2, 5)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    left = track.left()
    for share, colour in [*parts, (1.0, colours().track)]:
        painter.setClipRect(QRectF(left, track.top(), track.width() * share, track.height()))
        painter.setBrush(QColor(colour))
        painter.drawRoundedRect(track, radius, radius)
        left += track.width() * share
    painter.restore()
