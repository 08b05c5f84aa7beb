"""The window's line icons, drawn in the theme's colour at the screen's own scale."""

from functools import cache

from PySide6.QtCore import QByteArray, QRectF, Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from gui.theme import RESOURCES


@cache
def _renderer(name: str, colour: str) -> QSvgRenderer:
    drawing = (RESOURCES / "icons" / f"{name}.svg").read_bytes()
    return QSvgRenderer(QByteArray(drawing.replace(b"currentColor", colour.encode())))


def paint_icon(painter: QPainter, name: str, colour: str, where: QRectF) -> None:
    _renderer(name, colour).render(painter, where)


@cache
def icon(name: str, colour: str = "", sizes: tuple[int, ...] = (18, 27, 36, 54)) -> QIcon:
    result = QIcon()
    for size in sizes:
        pixmap = QPixmap(size, size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            paint_icon(painter, name, colour, QRectF(pixmap.rect()))
        for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected):
            result.addPixmap(pixmap, mode)
    return result


def app_icon() -> QIcon:
    return icon("app", sizes=(16, 24, 32, 48, 64, 128))
