"""The live figures of the engine and the card: single figures, the memory bar, and the card's box."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from engine_runner.formats.units import (
    UNKNOWN,
    format_bytes,
    format_count,
    format_rate,
)
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import column, label, row, set_text, sized_font
from gui.summary import headline_speed
from gui.theme import colours

_Part = tuple[str, int | None, str]
"""A name, its bytes and the name of its colour."""
_THROTTLES = {"power": "at its power limit", "heat": "throttled by heat", "hardware": "throttled by hardware"}


class Stat(QWidget):
    """It paints itself, because a label that changes would lay the page out again."""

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
            engine = "Engine (estimated)" if gpu.split_derived else "Engine"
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


def show_decode(stat: Stat, snapshot: Snapshot) -> None:
    rate, is_live = headline_speed(snapshot)
    window = snapshot.activity and snapshot.activity.decode_window_seconds
    live = f"over the last {window:.1f} s" if window else "now"
    unknown = "nothing written yet" if snapshot.state == "ready" else ""
    idle = "last turn" if rate else unknown
    stat.show_value(format_rate(rate), live if is_live else idle)


class GpuFigures(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.name = label(role="strong", wrap=True)
        self.readings = label(role="muted")
        self.note = label(role="muted", wrap=True)
        self.bar = MemoryBar()
        self.setLayout(
            column(row(self.name, self.readings, grow=0), self.bar, self.note, spacing=8, margin=14)
        )

    def show_gpu(self, gpu: Gpu | None) -> None:
        self.bar.setHidden(gpu is None)
        self.bar.show_gpu(gpu)
        if gpu is None:
            self.name.setText("No NVIDIA GPU found")
            self.readings.setText("VRAM, load, temperature and power need one")
            set_text(self.note, "")
            return
        self.name.setText(f"{gpu.name or 'NVIDIA GPU'} · {format_bytes(gpu.total_bytes)}")
        limit = f" of {gpu.power_limit_watts:.0f}" if gpu.power_limit_watts else ""
        readings = [
            f"Load {UNKNOWN if gpu.load_percent is None else f'{gpu.load_percent}%'}",
            f"{format_count(gpu.temperature_c)} °C",
            f"{UNKNOWN if gpu.power_watts is None else f'{gpu.power_watts:.0f}{limit}'} W",
            *(_THROTTLES[reason] for reason in (gpu.throttled_by or ())[-1:]),
        ]
        self.readings.setText("  ·  ".join(readings))
        derived = (
            "This system reports no VRAM for each program, so the engine's part is the rise while it loaded."
        )
        set_text(self.note, derived if gpu.split_derived else "")
