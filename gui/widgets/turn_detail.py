"""What Activity says of the chosen row: where the time went, why, and what to do."""

import time
from collections.abc import Mapping, Sequence

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from engine_runner.formats.day import AnyTurn, began, records_in
from engine_runner.formats.progress import client_name, project_name
from engine_runner.formats.turn_time import (
    PartKind,
    TimePart,
    thinking_share,
    time_spent,
    time_spent_in_all,
)
from engine_runner.formats.turns import tools_in_words, turn_findings, turn_kind, was_held_up
from engine_runner.formats.units import counted, format_duration, format_rate, format_share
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

_TONES: dict[PartKind, str] = {
    "interrupted": "danger",
    "loading": "muted",
    "waiting": "warning",
    "warming": "faint",
    "reading": "info",
    "thinking": "memory",
    "answering": "accent",
    "writing": "accent",
    "other": "outline",
}
_LINE = 21
_LEAST_SHARE_LISTED = 0.005


def part_colour(part: TimePart) -> str:
    colour: str = getattr(colours(), _TONES[part.kind])
    return colour


def paint_parts(painter: QPainter, track: QRectF, parts: Sequence[TimePart]) -> None:
    total = sum(part.seconds for part in parts) or 1
    paint_bar(painter, track, [(part.seconds / total, part_colour(part)) for part in parts])


class _TimeBar(QWidget):
    def __init__(self, parts: Sequence[TimePart]) -> None:
        super().__init__()
        total = sum(part.seconds for part in parts)
        self._parts = [part for part in parts if part.seconds >= max(0.001, _LEAST_SHARE_LISTED * total)]
        self.setFixedHeight(18 + _LINE * len(self._parts))
        self.setAccessibleName("Where the time went")
        self.setAccessibleDescription(
            ", ".join(f"{part.heading} {format_duration(part.seconds)}" for part in self._parts)
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_parts(painter, QRectF(0, 0, self.width(), 12), self._parts)
            painter.setFont(sized_font(13))
            painter.setPen(QColor(colours().text))
            metrics = painter.fontMetrics()
            for index, part in enumerate(self._parts):
                line = QRectF(16, 18 + index * _LINE, self.width() - 16, _LINE)
                painter.fillRect(QRectF(0, line.center().y() - 4, 9, 9), QColor(part_colour(part)))
                took = format_duration(part.seconds)
                room = int(line.width()) - metrics.horizontalAdvance(took) - 8
                heading = metrics.elidedText(part.heading, Qt.TextElideMode.ElideRight, room)
                painter.drawText(line, Qt.AlignmentFlag.AlignVCenter, heading)
                painter.drawText(line, Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight, took)


def turn_verdict(record: RequestRecord) -> Verdict:
    if record.outcome in ("refused", "failed"):
        return "fail"
    if record.outcome == "cancelled":
        return "skip"
    went_cold = record.cold_cause not in (None, "new", "resumed")
    return "warning" if record.spoiled or went_cold or was_held_up(record) else "pass"


def happening_verdict(happening: Happening) -> Verdict:
    grave: dict[str, Verdict] = {"crash": "fail", "failure": "fail", "step_down": "warning"}
    return grave.get(happening.kind, "info")


def describe_happening(happening: Happening) -> QBoxLayout:
    verdict = happening_verdict(happening)
    buttons = place_buttons(SEE_LOG) if verdict == "fail" else []
    when = label(_moment(happening.time), "muted", wrap=True)
    return column(when, finding(verdict, happening.title, happening.hint), row(*buttons, STRETCH))


def turn_heading(title: str, turn: AnyTurn) -> QBoxLayout:
    names = dict.fromkeys((project_name(turn.project, turn.client), client_name(turn.client)))
    return _heading(title, " · ".join((*names, _moment(began(turn)))))


def describe_turn(record: RequestRecord) -> QBoxLayout:
    heading = turn_heading(f"{turn_kind(record)}, {format_duration(record.total_seconds)}", record)
    return column(heading, _TimeBar(time_spent(record)), *_findings(record), _figures(record), spacing=14)


def describe_group(title: str, subtitle: str, turns: Sequence[AnyTurn]) -> QBoxLayout:
    """The sums of a project or a conversation."""
    records = records_in(turns)
    parts = time_spent_in_all(records)
    written = sum(record.output_tokens or 0 for record in records)
    thought = sum(record.thinking_tokens or 0 for record in records if record.output_tokens)
    saved = sum(record.saved_seconds or 0 for record in records)
    facts = {
        "Turns": f"{len(turns):,}",
        "In all": parts and format_duration(sum(part.seconds for part in parts)),
        "Tool calls": f"{sum(len(record.tools_called or ()) for record in records):,}",
        "Written": written and counted(written, "token"),
        "Thinking": thought and f"{format_share(thought / written)} of that",
        "Cache saved": saved and f"about {format_duration(saved)}",
    }
    return column(_heading(title, subtitle), _TimeBar(parts), _facts(facts), spacing=14)


def _heading(title: str, subtitle: str) -> QBoxLayout:
    return column(label(title, "heading", wrap=True), label(subtitle, "muted", wrap=True), spacing=2)


def _moment(seconds: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(seconds))


def _findings(record: RequestRecord) -> list[Part]:
    verdict = turn_verdict(record)
    found: list[Part] = [
        finding(verdict if index == 0 and verdict in ("warning", "fail") else "info", what, remedy)
        for index, (what, remedy) in enumerate(turn_findings(record))
    ]
    if record.cached_tokens and record.prompt_tokens and not record.cold_cause:
        saved = f"That saved about {format_duration(record.saved_seconds)}." if record.saved_seconds else ""
        share = record.cached_tokens / record.prompt_tokens
        found.append(finding("pass", f"It was warm: {share:.0%} came from the cache.", saved))
    return found


def _figures(record: RequestRecord) -> Part:
    share = thinking_share(record)
    return _facts(
        {
            "Tools": tools_in_words(record),
            "Prompt": record.prompt_tokens and counted(record.prompt_tokens, "token"),
            "Read at": record.prefill_tok_s and f"{format_rate(record.prefill_tok_s)} tok/s",
            "Reply": record.output_tokens and counted(record.output_tokens, "token"),
            "Thinking": share and f"{format_share(share)} of the reply",
            "Written at": record.decode_tok_s and f"{format_rate(record.decode_tok_s)} tok/s",
            "Model": record.model_id,
        }
    )


def _facts(facts: Mapping[str, object]) -> Part:
    """A line for each that is known."""
    grid = grid_layout(14, 4)
    grid.setColumnStretch(1, 1)
    for line, (name, value) in enumerate((name, value) for name, value in facts.items() if value):
        grid.addWidget(label(name, "muted"), line, 0, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(label(str(value), wrap=True), line, 1)
    return grid
