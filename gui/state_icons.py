"""The tray's icons. Each state has a shape of its own, so that colour is never the only sign."""

from functools import cache
from typing import Literal

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPainterPath, QPen, QPixmap

Look = Literal[
    "unconfigured", "stopped", "paused", "starting", "ready", "busy", "sleeping", "stopping", "failed"
]

# Middle tones, which show on a light task bar and on a dark one.
_GREY, _GREEN, _AMBER, _BLUE, _RED, _WHITE = "#8a919e", "#12a06a", "#e19a1f", "#5b8def", "#e5484d", "#ffffff"
_DISC = QRectF(2, 2, 28, 28)
_RING = QRectF(4, 4, 24, 24)


@cache
def state_icon(look: Look) -> QIcon:
    icon = QIcon()
    for size in (16, 24, 32, 64):
        pixmap = QPixmap(size, size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            paint_state(painter, look, QRectF(pixmap.rect()))
        icon.addPixmap(pixmap)
    return icon


def paint_state(painter: QPainter, look: Look, where: QRectF) -> None:
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.translate(where.topLeft())
    painter.scale(where.width() / 32, where.height() / 32)
    for path, colour, width in _strokes(look):
        if width:
            pen = QPen(QColor(colour), width, c=Qt.PenCapStyle.RoundCap, j=Qt.PenJoinStyle.RoundJoin)
            painter.strokePath(path, pen)
        else:
            painter.fillPath(path, QColor(colour))
    painter.restore()


def _strokes(look: Look) -> list[tuple[QPainterPath, str, float]]:
    """Paths on a 32-unit square, each with its colour and its pen's width; 0 fills it."""
    shape = QPainterPath()
    if look == "ready":
        shape.addEllipse(_DISC)
        return [(shape, _GREEN, 0), (_line(11, 22, 11, 10, 21, 22, 21, 10), _WHITE, 3.4)]
    if look == "busy":
        bolt = _line(19, 2, 6, 18, 14, 18, 12, 30, 26, 13, 17, 13, 19, 2)
        return [(bolt, _GREEN, 0), (bolt, _GREEN, 2.5)]
    if look == "failed":
        triangle = _line(16, 4, 29, 27, 3, 27, 16, 4)
        mark = [(_line(16, 12, 16, 18), _WHITE, 3.2), (_line(16, 23, 16, 23.2), _WHITE, 3.4)]
        return [(triangle, _RED, 0), (triangle, _RED, 3), *mark]
    if look == "sleeping":
        bite = QPainterPath()
        bite.addEllipse(QRectF(12, -2, 22, 22))
        shape.addEllipse(_DISC)
        return [(shape.subtracted(bite), _BLUE, 0)]
    if look == "paused":
        return [(_line(x, 7, x, 25), _BLUE, 7) for x in (10, 22)]
    if look == "stopped":
        shape.addRoundedRect(QRectF(5, 5, 22, 22), 4, 4)
        return [(shape, _GREY, 3.6)]
    if look == "unconfigured":
        shape.addEllipse(_RING)
        return [(shape, _GREY, 3), (_line(16, 11, 16, 21), _GREY, 3), (_line(11, 16, 21, 16), _GREY, 3)]
    shape.arcMoveTo(_RING, 90)
    shape.arcTo(_RING, 90, -270)
    core = _line(14, 12, 20, 16, 14, 20, 14, 12) if look == "starting" else _line(12, 16, 20, 16)
    return [(shape, _AMBER, 3.6), (core, _AMBER, 3.4)]


def _line(*coordinates: float) -> QPainterPath:
    first, *rest = (QPointF(x, y) for x, y in zip(coordinates[::2], coordinates[1::2], strict=True))
    path = QPainterPath(first)
    for point in rest:
        path.lineTo(point)
    return path
