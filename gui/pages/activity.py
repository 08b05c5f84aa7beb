"""The latest turns by conversation, with what befell the engine among them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from PySide6.QtCore import QEvent, QSignalBlocker, Qt
from PySide6.QtGui import QColor, QShowEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from engine_runner.formats.progress import client_name
from engine_runner.formats.turns import turn_kind, turn_mark
from engine_runner.formats.units import counted, format_duration
from engine_runner.protocol.history import Happening, ReadHappenings, ReadHistory, RequestRecord
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import STRETCH, clear, column, frame, label, named, row, scrolled, sized_font, verdict_icon
from gui.pages import Page
from gui.shell import Shell
from gui.theme import colours
from gui.widgets.turn_detail import describe, happening_verdict, turn_verdict

Entry = RequestRecord | Happening
_TURNS_SHOWN = 200
_NOTHING = "No turns yet. Only counts and times are kept, never a prompt or an answer."


@dataclass
class TurnGroup:
    key: str
    client: str
    entries: list[Entry] = field(default_factory=list)
    """Newest first."""

    @property
    def time(self) -> float:
        return self.entries[0].time


def grouped(records: Sequence[RequestRecord], happenings: Sequence[Happening]) -> list[TurnGroup | Happening]:
    """Newest first. A title or a sub-agent's turn stands in the conversation that its client was having."""
    conversations: dict[str, TurnGroup] = {}
    latest: dict[str, str] = {}
    for record in sorted(records, key=lambda record: record.time):
        key = record.conversation or latest.get(record.client, record.client)
        if record.kind in ("side", "sub_agent"):
            key = latest.get(record.client, key)
        latest[record.client] = key
        conversations.setdefault(key, TurnGroup(key, record.client)).entries.insert(0, record)
    top: list[TurnGroup | Happening] = [*conversations.values()]
    for happening in happenings:
        around = (
            each for each in conversations.values() if each.entries[-1].time < happening.time < each.time
        )
        if conversation := next(around, None):
            conversation.entries.append(happening)
            conversation.entries.sort(key=lambda entry: -entry.time)
        else:
            top.append(happening)
    return sorted(top, key=lambda each: -each.time)


class ActivityPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._groups: list[TurnGroup | Happening] = []
        self._entries: list[Entry] = []
        self._chosen: Entry | None = None
        """By the user. Until then the last turn is open."""
        self._open: dict[str, bool] = {}
        self.turns = named(QTreeWidget(), "Turns")
        self.turns.setColumnCount(3)
        self.turns.setHeaderHidden(True)
        self.turns.setIndentation(14)
        self.turns.setUniformRowHeights(True)
        header = self.turns.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.turns.currentItemChanged.connect(self._choose)
        self.turns.itemExpanded.connect(self._remember_fold)
        self.turns.itemCollapsed.connect(self._remember_fold)
        self._detail = column()
        detail = scrolled(column(frame(column(self._detail, STRETCH, margin=16), "card")))
        detail.setFixedWidth(300)
        self.arrange(row(self.turns, detail, spacing=12, grow=0), grow=0)

    def showEvent(self, event: QShowEvent) -> None:
        self._chosen = None
        super().showEvent(event)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self._groups:
            self._show_groups()

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.reload_if_changed(
            snapshot.activity and snapshot.activity.last_request, snapshot.state, snapshot.pause
        )

    async def load(self) -> None:
        page = await self.link.call(ReadHistory(limit=_TURNS_SHOWN))
        since = page.rows[-1].time if page.total > _TURNS_SHOWN else 0
        self._groups = grouped(page.rows, await self.link.call(ReadHappenings(since, _TURNS_SHOWN // 2)))
        self._show_groups()

    def _show_groups(self) -> None:
        position = self.turns.verticalScrollBar().value()
        items: list[QTreeWidgetItem] = []
        with QSignalBlocker(self.turns):
            self.turns.clear()
            self._entries = []
            for group in self._groups:
                if isinstance(group, Happening):
                    items.append(self._add(self.turns.invisibleRootItem(), group))
                    continue
                is_latest = not any(isinstance(entry, RequestRecord) for entry in self._entries)
                heading = self._add_heading(group)
                items += [self._add(heading, entry) for entry in group.entries]
                heading.setExpanded(self._open.get(group.key, is_latest))
            turns = [e for e in self._entries if isinstance(e, RequestRecord) and e.kind in (None, "main")]
            shown = (
                self._chosen
                if self._chosen in self._entries
                else max(turns, key=lambda e: e.time, default=None)
            )
            if shown:
                self.turns.setCurrentItem(items[self._entries.index(shown)])
        self.turns.verticalScrollBar().setValue(position)
        self._show_detail(shown)

    def _add_heading(self, conversation: TurnGroup) -> QTreeWidgetItem:
        turns = counted(sum(isinstance(entry, RequestRecord) for entry in conversation.entries), "turn")
        item = QTreeWidgetItem(
            self.turns, [client_name(conversation.client), turns, _clock(conversation.time)]
        )
        item.setFont(0, sized_font(13, bold=True))
        item.setData(1, Qt.ItemDataRole.UserRole, conversation.key)
        return _quietened(item)

    def _add(self, parent: QTreeWidgetItem, entry: Entry) -> QTreeWidgetItem:
        if isinstance(entry, Happening):
            texts, verdict = [entry.title, ""], happening_verdict(entry)
        else:
            mark = turn_mark(entry) or ("" if entry.outcome == "done" else entry.outcome)
            name = f"{turn_kind(entry)} · {mark}" if mark and entry.kind != "warm_up" else turn_kind(entry)
            texts, verdict = [name, format_duration(entry.total_seconds)], turn_verdict(entry)
        item = QTreeWidgetItem(parent, [*texts, _clock(entry.time)])
        item.setIcon(0, verdict_icon(verdict))
        item.setData(0, Qt.ItemDataRole.UserRole, len(self._entries))
        self._entries.append(entry)
        return _quietened(item)

    def _choose(self, item: QTreeWidgetItem | None) -> None:
        if item and (index := (item.child(0) or item).data(0, Qt.ItemDataRole.UserRole)) is not None:
            self._chosen = self._entries[index]
            self._show_detail(self._chosen)

    def _remember_fold(self, item: QTreeWidgetItem) -> None:
        self._open[item.data(1, Qt.ItemDataRole.UserRole)] = item.isExpanded()

    def _show_detail(self, entry: Entry | None) -> None:
        clear(self._detail)
        self._detail.addLayout(describe(entry) if entry else column(label(_NOTHING, "muted", wrap=True)))


def _quietened(item: QTreeWidgetItem) -> QTreeWidgetItem:
    for index in (1, 2):
        item.setForeground(index, QColor(colours().muted))
        item.setTextAlignment(index, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item


def _clock(moment: float) -> str:
    is_today = time.localtime(moment)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M:%S" if is_today else "%d %b %H:%M", time.localtime(moment))
