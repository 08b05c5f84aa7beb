"""The engine's state as the tray's icon and a line or two of text."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from engine_runner.formats.wording import describe_state
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import sized_font
from gui.state_icons import Look, paint_state
from gui.summary import look_of, model_line
from gui.theme import colours


class StateBadge(QWidget):
    def __init__(self, *, small: bool = False) -> None:
        super().__init__()
        self._small = small
        self._shown: tuple[Look, str, str] = ("stopped", "", "")
        self.setFixedHeight(18 if small else 38)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setAccessibleName("Engine state")

    def show_snapshot(self, snapshot: Snapshot) -> None:
        shown = (look_of(snapshot), describe_state(snapshot), "" if self._small else model_line(snapshot))
        if shown != self._shown:
            self._shown = shown
            self.setAccessibleDescription(f"{shown[1]}. {shown[2]}")
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        (look, state, model), tones = self._shown, colours()
        size = 14 if self._small else 26
        left = size * 1.45
        with QPainter(self) as painter:
            paint_state(painter, look, QRectF(0, (self.height() - size) / 2, size, size))
            for text, font, tone, baseline in (
                (
                    state,
                    sized_font(12 if self._small else 15, bold=True),
                    tones.text,
                    16 if model else self.height() / 2 + 5,
                ),
                (model, sized_font(12), tones.muted, 34),
            ):
                painter.setFont(font)
                painter.setPen(QColor(tone))
                fitted = painter.fontMetrics().elidedText(
                    text, Qt.TextElideMode.ElideRight, int(self.width() - left)
                )
                painter.drawText(QPointF(left, baseline), fitted)
