"""One turn: where its time went, why, and what to do."""

import time

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from engine_runner.formats.progress import client_name
from engine_runner.formats.turns import time_spent, turn_findings, turn_kind
from engine_runner.formats.units import format_count, format_duration, format_rate
from engine_runner.protocol.advice import SEE_LOG
from engine_runner.protocol.history import Happening, RequestRecord
from gui.basics import (
    STRETCH,
    Part,
    Verdict,
    column,
    finding,
    grid_layout,
    label,
    place_buttons,
    row,
    sized_font,
)
from gui.theme import colours
from gui.widgets.live_figures import paint_bar

_TONES = ("warning", "info", "accent")
_LINE = 21
_NOTICEABLE_SECONDS = 2


class _TimeBar(QWidget):
    def __init__(self, spent: dict[str, float]) -> None:
        super().__init__()
        self._spent = spent
        self.setFixedHeight(18 + _LINE * len(spent))
        self.setAccessibleName("Where its time went")
        self.setAccessibleDescription(", ".join(f"{name} {format_duration(s)}" for name, s in spent.items()))

    def paintEvent(self, event: QPaintEvent) -> None:
        tones, total = colours(), sum(self._spent.values()) or 1
        parts = [
            (name, seconds, getattr(tones, tone))
            for (name, seconds), tone in zip(self._spent.items(), _TONES, strict=True)
        ]
        with QPainter(self) as painter:
            paint_bar(
                painter, QRectF(0, 0, self.width(), 12), [(s / total, colour) for _, s, colour in parts]
            )
            painter.setFont(sized_font(13))
            for index, (name, seconds, colour) in enumerate(parts):
                line = QRectF(16, 18 + index * _LINE, self.width() - 16, _LINE)
                painter.fillRect(QRectF(0, line.center().y() - 4, 9, 9), QColor(colour))
                painter.setPen(QColor(tones.text))
                painter.drawText(line, Qt.AlignmentFlag.AlignVCenter, name)
                painter.drawText(
                    line,
                    Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight,
                    format_duration(seconds),
                )


def turn_verdict(record: RequestRecord) -> Verdict:
    if record.outcome in ("refused", "failed"):
        return "fail"
    if record.spoiled or record.cold_cause not in (None, "new"):
        return "warning"
    return "pass" if record.outcome == "done" and record.kind != "warm_up" else "skip"


def happening_verdict(happening: Happening) -> Verdict:
    grave: dict[str, Verdict] = {"crash": "fail", "failure": "fail", "step_down": "warning"}
    return grave.get(happening.kind, "info")


def describe(entry: RequestRecord | Happening) -> QBoxLayout:
    when = time.strftime("%d %B, %H:%M:%S", time.localtime(entry.time))
    if isinstance(entry, Happening):
        told = finding(happening_verdict(entry), entry.title, entry.hint)
        buttons = place_buttons(SEE_LOG) if happening_verdict(entry) == "fail" else []
        return column(label(when, "muted", wrap=True), told, row(*buttons, STRETCH))
    heading = column(
        label(f"{turn_kind(entry)}, {format_duration(entry.total_seconds)}", "heading", wrap=True),
        label(f"{when} · {client_name(entry.client)}", "muted", wrap=True),
        spacing=2,
    )
    return column(heading, _TimeBar(time_spent(entry)), *_findings(entry), _facts(entry), spacing=14)


def _findings(record: RequestRecord) -> list[Part]:
    verdict = turn_verdict(record)
    found: list[Part] = [
        finding(verdict if remedy and verdict in ("warning", "fail") else "info", what, remedy)
        for what, remedy in turn_findings(record)
    ]
    if (waited := time_spent(record)["Waiting"]) >= _NOTICEABLE_SECONDS and record.outcome == "done":
        cause = (
            "Another request had the engine." if record.overlapped else "The engine was starting or waking."
        )
        found.append(finding("info", f"It waited {format_duration(waited)}.", cause))
    if record.cached_tokens and record.prompt_tokens and not record.cold_cause and record.kind != "warm_up":
        saved = f"That saved about {format_duration(record.saved_seconds)}." if record.saved_seconds else ""
        share = record.cached_tokens / record.prompt_tokens
        found.append(finding("pass", f"It was warm: {share:.0%} came from the cache.", saved))
    return found


def _facts(record: RequestRecord) -> Part:
    facts = {
        "Prompt": record.prompt_tokens and f"{format_count(record.prompt_tokens)} tokens",
        "Read at": record.prefill_tok_s and f"{format_rate(record.prefill_tok_s)} tok/s",
        "Reply": record.output_tokens and f"{format_count(record.output_tokens)} tokens",
        "Written at": record.decode_tok_s and f"{format_rate(record.decode_tok_s)} tok/s",
        "Energy": record.energy_wh and f"{record.energy_wh:.2f} Wh",
        "Model": record.model_id,
    }
    grid = grid_layout(14, 4)
    grid.setColumnStretch(1, 1)
    for line, (name, value) in enumerate((name, value) for name, value in facts.items() if value):
        grid.addWidget(label(name, "muted"), line, 0, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(label(str(value), wrap=True), line, 1)
    return grid
