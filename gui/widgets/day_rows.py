"""The rows of Activity's list, worked out from a day's projects and what befell the engine."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from engine_runner.formats.day import AnyTurn, DaysConversation, DaysProject, began, records_in
from engine_runner.formats.progress import client_name, why_cold
from engine_runner.formats.turn_time import TimePart, time_spent, time_spent_in_all
from engine_runner.formats.turns import turn_note, turn_title, was_held_up
from engine_runner.formats.units import counted, format_duration
from engine_runner.protocol.history import Happening
from engine_runner.protocol.metrics import OpenRequest
from gui.basics import Verdict
from gui.widgets.requests import elapsed_since
from gui.widgets.turn_detail import happening_verdict, turn_verdict

TURNS_AT_FIRST = 4
"""How many of a conversation's turns stand open until the user asks for more."""
_RECENT_SECONDS = 600
"""A conversation stands open if it was at work this shortly before its project's last turn."""
RowKind = Literal["project", "conversation", "turn", "more", "happening"]
Subject = DaysProject | DaysConversation | AnyTurn | Happening


@dataclass(frozen=True)
class DayRow:
    kind: RowKind
    subject: Subject
    title: str
    note: str = ""
    clock: str = ""
    figure: str = ""
    verdict: Verdict | None = None
    parts: Sequence[TimePart] = ()
    is_open: bool = False
    """Of a conversation: its turns stand under it."""

    @property
    def key(self) -> object:
        """The same for as long as it is about the same thing, also when a running turn has ended."""
        return (self.kind, key_of(self.subject))


def key_of(subject: Subject) -> object:
    if isinstance(subject, DaysProject):
        return subject.name, subject.folder
    if isinstance(subject, DaysConversation):
        return subject.key
    return subject if isinstance(subject, Happening) else began(subject)


def clock_at(moment: float) -> str:
    return time.strftime("%H:%M", time.localtime(moment))


def day_rows(
    projects: Sequence[DaysProject], happenings: Sequence[Happening], turns_shown: Mapping[str, int]
) -> list[DayRow]:
    """Newest first. `turns_shown` has the conversations that the user has folded or unfolded."""
    timeline: list[tuple[float, list[DayRow]]] = [
        *((project.latest, list(_project_rows(project, turns_shown))) for project in projects),
        *((happening.time, [_happening_row(happening)]) for happening in happenings),
    ]
    return [each for _, rows in sorted(timeline, key=lambda entry: -entry[0]) for each in rows]


def turn_row(turn: AnyTurn) -> DayRow:
    clock = clock_at(began(turn))
    if isinstance(turn, OpenRequest):
        verdict: Verdict = "ahead" if turn.is_waiting else "current"
        note = why_cold(turn.cold_cause) if turn.cold_cause and turn.stage == "reading" else ""
        title = turn.sentence.removesuffix(f" ({note})")
        return DayRow("turn", turn, title, note, clock, elapsed_since(turn.began), verdict)
    took = format_duration(turn.total_seconds)
    return DayRow(
        "turn", turn, turn_title(turn), turn_note(turn), clock, took, turn_verdict(turn), time_spent(turn)
    )


def _project_rows(project: DaysProject, turns_shown: Mapping[str, int]) -> Iterator[DayRow]:
    yield DayRow("project", project, project.name, project.folder or "")
    for conversation in project.conversations:
        turns = conversation.turns
        open_turns = [turn for turn in turns if isinstance(turn, OpenRequest)]
        is_current = bool(open_turns) or began(turns[0]) >= project.latest - _RECENT_SECONDS
        count = turns_shown.get(conversation.key, TURNS_AT_FIRST if is_current else 0)
        yield _conversation_row(conversation, is_open=count > 0)
        shown = [turn for index, turn in enumerate(turns) if index < count or turn in open_turns]
        yield from map(turn_row, shown)
        if count and len(shown) < len(turns):
            yield DayRow("more", conversation, f"Show {counted(len(turns) - len(shown), 'earlier turn')}")


def _conversation_row(conversation: DaysConversation, *, is_open: bool) -> DayRow:
    turns = conversation.turns
    records = records_in(turns)
    parts = time_spent_in_all(records)
    failed = sum(turn_verdict(record) == "fail" for record in records)
    slow = sum(map(was_held_up, records))
    facts = [counted(len(turns), "turn")]
    facts += [f"{count} {word}" for count, word in ((failed, "failed"), (slow, "slow")) if count]
    return DayRow(
        "conversation",
        conversation,
        f"{client_name(conversation.client)}, from {clock_at(began(turns[-1]))}",
        " · ".join(facts),
        clock_at(began(turns[0])),
        format_duration(sum(part.seconds for part in parts)) if parts else "",
        parts=parts,
        is_open=is_open,
    )


def _happening_row(happening: Happening) -> DayRow:
    title = happening.title.removesuffix(".")
    return DayRow(
        "happening", happening, title, clock=clock_at(happening.time), verdict=happening_verdict(happening)
    )
