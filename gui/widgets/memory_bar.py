"""A card's memory as one bar: the engine's, other programs' and what is free."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.metrics import Gpu
from gui.theme import colours
from gui.widgets.basics import sized_font
from gui.widgets.stat import paint_bar

_Part = tuple[str, int | None, str]
"""A name, its bytes and the name of its colour."""


class MemoryBar(QWidget):
    def __init__(self, *, legend: bool = True) -> None:
        super().__init__()
        self._legend = legend
        self._total: int | None = None
        self._parts: list[_Part] = []
        self.setFixedHeight(36 if legend else 6)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setAccessibleName("VRAM")

    def show_gpu(self, gpu: Gpu | None) -> None:
        if gpu is None:
            self.show_parts(None, [])
            return
        used: list[_Part] = [("In use", gpu.used_bytes, "memory")]
        if gpu.engine_bytes is not None:
            engine = "Engine (derived)" if gpu.split_derived else "Engine"
            used = [(engine, gpu.engine_bytes, "memory"), ("Other programs", gpu.other_bytes, "faint")]
        self.show_parts(gpu.total_bytes, [*used, ("Free", gpu.free_bytes, "track")])

    def show_parts(self, total: int | None, parts: list[_Part]) -> None:
        if (total, parts) != (self._total, self._parts):
            self._total, self._parts = total, parts
            self.setAccessibleDescription(
                ", ".join(f"{name} {format_bytes(size)}" for name, size, _ in parts)
            )
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        tones = colours()
        shares = [
            (size / self._total, getattr(tones, tone))
            for _, size, tone in self._parts
            if size and self._total
        ]
        with QPainter(self) as painter:
            paint_bar(painter, QRectF(0, 0, self.width(), 12 if self._legend else 6), shares)
            if not self._legend:
                return
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(sized_font(12))
            left = 0.0
            for name, size, tone in self._parts:
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(getattr(tones, tone)))
                painter.drawRoundedRect(QRectF(left, 23, 9, 9), 2, 2)
                text = f"{name} {format_bytes(size)}"
                painter.setPen(QColor(tones.muted))
                painter.drawText(QPointF(left + 14, 32), text)
                left += painter.fontMetrics().horizontalAdvance(text) + 30
