"""Today's totals, beside those of the days before."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from engine_runner.formats.units import UNKNOWN, format_count, format_duration, format_rate
from engine_runner.protocol.history import DayTotal, ReadDailyTotals
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import card, row, sized_font
from gui.pages import Page
from gui.shell import Shell
from gui.theme import colours
from gui.widgets.live_figures import Stat
from gui.widgets.table import Column, Table

_DAYS_CHARTED = 14


def _energy(watt_hours: float) -> str:
    return f"{watt_hours:,.{0 if watt_hours >= 100 else 1}f} Wh" if watt_hours else UNKNOWN


_COLUMNS: list[Column[DayTotal]] = [
    Column("Day", lambda d: d.day),
    Column("Requests", lambda d: format_count(d.requests), True),
    Column("Unfinished", lambda d: format_count(d.unfinished), True),
    Column("Prompt", lambda d: format_count(d.prompt_tokens), True),
    Column("Cached", lambda d: format_count(d.cached_tokens), True),
    Column("Output", lambda d: format_count(d.output_tokens), True),
    Column("tok/s", lambda d: format_rate(d.decode_tok_s), True),
    Column("Lost to cold turns", lambda d: format_duration(d.lost_seconds or None), True),
]


class DayChart(QWidget):
    """Today's figure over a bar for each of the last days."""

    def __init__(
        self, title: str, tone: str, value: Callable[[DayTotal], float], words: Callable[[float], str]
    ) -> None:
        super().__init__()
        self._tone, self._value, self._words = tone, value, words
        self._values = [0.0] * _DAYS_CHARTED
        self.today = Stat(title, size=24)
        self.setFixedHeight(86)
        self.setAccessibleName(f"{title} chart")

    def show_days(self, days: Sequence[DayTotal]) -> None:
        by_day = {day.day: self._value(day) for day in days}
        dates = [date.today() - timedelta(ago) for ago in reversed(range(_DAYS_CHARTED))]
        self._values = [by_day.get(day.isoformat(), 0) for day in dates]
        best = max(self._values)
        self.today.show_value(
            self._words(self._values[-1]), f"today; most {self._words(best)}" if best else "today"
        )
        self.setAccessibleDescription(", ".join(map(self._words, self._values)))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        tones, top = colours(), max(self._values) or 1
        step, floor = self.width() / _DAYS_CHARTED, self.height() - 18
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for index, value in enumerate(self._values):
                colour = QColor(getattr(tones, self._tone) if value else tones.track)
                colour.setAlpha(255 if index == _DAYS_CHARTED - 1 or not value else 130)
                painter.setBrush(colour)
                height = max(3, value / top * floor)
                painter.drawRoundedRect(QRectF(index * step + 1, floor - height, step - 3, height), 2, 2)
            painter.setFont(sized_font(11))
            painter.setPen(QColor(tones.muted))
            below = QRectF(0, floor + 3, self.width(), 15)
            painter.drawText(below, Qt.AlignmentFlag.AlignLeft, "two weeks ago")
            painter.drawText(below, Qt.AlignmentFlag.AlignRight, "today")


class DaysPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.charts = (
            DayChart("Tokens written", "accent", lambda d: d.output_tokens, lambda n: format_count(round(n))),
            DayChart(
                "Time saved by the cache",
                "info",
                lambda d: d.saved_seconds,
                lambda s: format_duration(s or None),
            ),
            DayChart("Energy", "memory", lambda d: d.energy_wh, _energy),
        )
        self.days = Table("Daily totals", _COLUMNS, empty_text="No requests yet.")
        self.arrange(
            row(*(card(chart.today, chart, spacing=0) for chart in self.charts), spacing=12),
            self.days,
            grow=1,
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.reload_if_changed(snapshot.activity and snapshot.activity.last_request)

    async def load(self) -> None:
        self.days.show_records(days := await self.link.call(ReadDailyTotals(366)))
        for chart in self.charts:
            chart.show_days(days)
