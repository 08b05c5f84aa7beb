"""The user's day: its turns by project and conversation, with what befell the engine between them."""

import sys
from datetime import date, datetime, time, timedelta
from functools import partial

from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QBoxLayout

from engine_runner.formats.day import DaysConversation, DaysProject, began, by_project, is_helper
from engine_runner.formats.progress import client_name
from engine_runner.protocol.history import (
    MAX_PAGE_ROWS,
    Happening,
    HistoryFilter,
    ReadDailyTotals,
    ReadHappenings,
    ReadHistory,
    RequestRecord,
)
from engine_runner.protocol.metrics import OpenRequest
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.protocol.turn_texts import MOST_TURNS_KEPT, KeepTexts, ListTexts, ReadText, TextsKept
from gui.basics import STRETCH, OneLine, Picker, clear, column, frame, label, named, row, scrolled
from gui.pages import Page
from gui.shell import Shell
from gui.widgets.day_list import DayList
from gui.widgets.day_rows import TURNS_AT_FIRST, DayRow, Subject, clock_at, day_rows, key_of, turn_row
from gui.widgets.day_timeline import DayTimeline
from gui.widgets.fields import Switch
from gui.widgets.turn_detail import describe_group, describe_happening, describe_turn, turn_heading

_DAYS_OFFERED = 30
_RECORDED_WITHIN_MS = 4000
"""A turn that has ended is in the history by then, even if the engine never reports on it."""
_KEEP_TEXTS = f"Keep the last {MOST_TURNS_KEPT} requests and replies, in memory only, to read and copy"


class ActivityPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._day: date | None = None
        """The one that the user chose. Until then it is the latest."""
        self._records: dict[float, RequestRecord] = {}
        self._open: dict[float, OpenRequest] = {}
        """Both by when each turn began. A turn stays here until its record has come."""
        self._happenings: list[Happening] = []
        self._projects: list[DaysProject] = []
        self._texts = TextsKept(False)
        self._turns_shown: dict[str, int] = {}
        self._chosen: object = None
        """The key of the row that the user chose. Until then it is the last turn that has ended."""
        self._described: object = None
        self._sentence = label(wrap=True)

        self.days = Picker("Day")
        self.days.activated.connect(self._choose_day)
        self.timeline = DayTimeline()
        self.timeline.chosen.connect(self._reveal)
        self.turns = DayList()
        self.turns.chosen.connect(self._choose)
        self.turns.toggled.connect(self._toggle)
        self.keep_texts = named(Switch(), _KEEP_TEXTS)
        self.keep_texts.clicked.connect(lambda is_on: self.tasks.start(self.perform(KeepTexts(is_on))))
        self._clock = QTimer(self, interval=1000)
        self._clock.timeout.connect(self._refresh_open_turns)
        self._late_record = QTimer(self, interval=_RECORDED_WITHIN_MS, singleShot=True)
        self._late_record.timeout.connect(self._stop_awaiting_records)
        self._arrange_parts()

    def _arrange_parts(self) -> None:
        self._detail = column()
        detail = scrolled(column(frame(column(self._detail, STRETCH, margin=16), "card")))
        detail.setFixedWidth(280)
        self._cut_note = label(role="muted", wrap=True)
        self._overview = frame(
            column(self.timeline, self._cut_note, spacing=2, margin=(14, 8, 14, 6)), "card"
        )
        self._body = frame(row(self.turns, detail, spacing=12, grow=0))
        explanation = "Each turn of your agents will stand here, by project, with where its time went."
        notes = (label("No turns yet", "heading"), label(explanation, "muted"))
        centred = (row(STRETCH, note, STRETCH) for note in notes)
        self._nothing = frame(column(STRETCH, *centred, STRETCH, spacing=6), "card")
        for part in (self._overview, self._body):
            part.hide()
        self.arrange(
            self._overview,
            column(self._body, self._nothing),
            tools=[self.days],
            footer=[OneLine(_KEEP_TEXTS, "muted"), self.keep_texts],
            grow=1,
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._chosen = None
        self._day = None
        self._open = {}
        super().showEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self._clock.stop()

    # Following the runner.

    def show_snapshot(self, snapshot: Snapshot) -> None:
        activity = snapshot.activity
        now_open = (
            {each.began: each for each in activity.requests if each.kind != "warm_up"} if activity else {}
        )
        has_new = bool(now_open.keys() - self._open)
        if self._open.keys() - now_open and not self._late_record.isActive():
            self._late_record.start()
        self._open |= now_open
        if has_new:
            self._show_day()
        else:
            self._refresh_open_turns()
        last = activity.last_request if activity else None
        self.reload_if_changed(last, snapshot.state, snapshot.pause, snapshot.restarts, list(now_open))

    def _stop_awaiting_records(self) -> None:
        activity = self.link.snapshot.activity
        still_open = {each.began for each in activity.requests} if activity else set()
        if self._open.keys() - still_open and self.isVisible():
            self._open = {key: each for key, each in self._open.items() if key in still_open}
            self.reload()

    async def load(self) -> None:
        totals = await self.link.call(ReadDailyTotals(_DAYS_OFFERED))
        days = [date.fromisoformat(total.day) for total in totals]
        if (self._open or not days) and date.today() not in days:
            days.insert(0, date.today())
        if self._day not in days[1:]:
            self._day = None
        day = self._day or days[0]
        since = datetime.combine(day, time.min).timestamp()
        # What befell the engine after the latest day's last turn belongs to that day's view.
        until = datetime.combine(day + timedelta(1), time.min).timestamp() if self._day else None
        page = await self.link.call(ReadHistory(HistoryFilter(since=since, until=until), limit=MAX_PAGE_ROWS))
        happenings = await self.link.call(ReadHappenings(since, MAX_PAGE_ROWS, until))
        self._texts = await self.link.call(ListTexts())

        self._records = {record.time: record for record in page.rows}
        self._open = {key: each for key, each in self._open.items() if key not in self._records}
        self._happenings = [happening for happening in happenings if happening.kind != "start"]
        self._offer_days(days, day)
        self.keep_texts.setChecked(self._texts.is_on)
        self._cut_note.setText(f"The latest {len(page.rows):,} of {page.total:,} requests are shown.")
        self._cut_note.setVisible(page.total > len(page.rows))
        self._show_day()

    def _offer_days(self, days: list[date], shown: date) -> None:
        choices = {_day_name(day): day.isoformat() for day in days}
        if list(choices) != [self.days.itemText(index) for index in range(self.days.count())]:
            self.days.offer(choices)
        with QSignalBlocker(self.days):
            self.days.setCurrentIndex(days.index(shown))

    # Showing.

    def _show_day(self) -> None:
        open_turns = {} if self._day else self._open
        self._projects = by_project((open_turns | self._records).values())
        rows = day_rows(self._projects, self._happenings, self._turns_shown)
        current = next((each for each in rows if each.key == self._chosen), None) or _last_turn(rows)
        self.turns.show_rows(rows, current)
        self.timeline.show_day(self._projects, self._happenings)
        self._overview.setVisible(bool(self._projects))
        self._nothing.setVisible(not rows)
        self._body.setVisible(bool(rows))
        if current:
            self._describe(current)
        if open_turns and self.isVisible():
            self._clock.start()
        else:
            self._clock.stop()

    def _refresh_open_turns(self) -> None:
        for at, entry in enumerate(self.turns.rows):
            if isinstance(entry.subject, OpenRequest) and (turn := self._open.get(entry.subject.began)):
                self.turns.replace_row(at, turn_row(turn))
                if at == self.turns.currentRow():
                    self._sentence.setText(turn.sentence)
                if turn.is_waiting != entry.subject.is_waiting:
                    projects = by_project((self._open | self._records).values())
                    self.timeline.show_day(projects, self._happenings)

    def _describe(self, entry: DayRow) -> None:
        subject = entry.subject
        has_text = entry.kind == "turn" and key_of(subject) in self._texts.turns
        if self._described == (subject, has_text):
            return
        self._described = (subject, has_text)
        clear(self._detail)
        self._sentence = label(wrap=True)
        self._detail.addLayout(self._description(subject))
        if has_text:
            read = self.action("Read request and reply…", partial(self._read_text, key_of(subject)))
            self._detail.insertLayout(0, row(read, STRETCH))

    def _description(self, subject: Subject) -> QBoxLayout:
        match subject:
            case DaysProject():
                return describe_group(
                    subject.name, subject.folder or "Its folder is not known.", subject.turns
                )
            case DaysConversation():
                since = clock_at(began(subject.turns[-1]))
                return describe_group(
                    "Conversation", f"{client_name(subject.client)}, since {since}", subject.turns
                )
            case Happening():
                return describe_happening(subject)
            case OpenRequest():
                self._sentence.setText(subject.sentence)
                return column(turn_heading("Turn in progress", subject), self._sentence, spacing=14)
        return describe_turn(subject)

    # What the user does.

    def _choose_day(self, index: int) -> None:
        self._day = date.fromisoformat(self.days.itemData(index))
        self.reload()

    def _choose(self, entry: DayRow) -> None:
        self._chosen = entry.key
        self._describe(entry)

    def _toggle(self, entry: DayRow) -> None:
        assert isinstance(entry.subject, DaysConversation)
        unfolded = sys.maxsize if entry.kind == "more" else TURNS_AT_FIRST
        self._turns_shown[entry.subject.key] = 0 if entry.is_open else unfolded
        self._chosen = ("conversation", entry.subject.key)
        self._show_day()

    def _reveal(self, subject: Subject) -> None:
        """Choose what was clicked on the timeline, and unfold its conversation."""
        self._chosen = ("happening" if isinstance(subject, Happening) else "turn", key_of(subject))
        for project in self._projects:
            for conversation in project.conversations:
                if key_of(subject) in map(key_of, conversation.turns):
                    self._turns_shown[conversation.key] = sys.maxsize
        self._show_day()
        self.turns.scrollToItem(self.turns.currentItem())

    async def _read_text(self, turn_began: object) -> None:
        from gui.dialogs.turn_text import TurnTextDialog

        assert isinstance(turn_began, float)
        if text := await self.link.call(ReadText(turn_began)):
            TurnTextDialog(self, text).open()
        else:
            self.reload()


def _last_turn(rows: list[DayRow]) -> DayRow | None:
    """The user's latest that has ended, or else whatever stands first."""
    ended = [
        (each.subject.time + (each.subject.total_seconds or 0), each)
        for each in rows
        if isinstance(each.subject, RequestRecord) and not is_helper(each.subject)
    ]
    if ended:
        return max(ended, key=lambda pair: pair[0])[1]
    return next((each for each in rows if each.kind in ("turn", "happening")), rows[0] if rows else None)


def _day_name(day: date) -> str:
    names = {0: "Today", 1: "Yesterday"}
    return names.get((date.today() - day).days) or f"{day:%a} {day.day} {day:%b %Y}"
