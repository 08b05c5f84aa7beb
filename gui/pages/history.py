"""Every request as a table: sort, filter, export."""

import time
from functools import partial
from typing import get_args

from PySide6.QtCore import Qt

from engine_runner.formats.units import format_count, format_duration, format_rate
from engine_runner.protocol.history import (
    ClearHistory,
    ExportFormat,
    ExportHistory,
    HistoryFilter,
    ReadHistory,
    RequestOutcome,
    RequestRecord,
    SortKey,
)
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import STRETCH, Button, OneLine, Picker, row
from gui.messages import choose_path, confirm
from gui.pages import Page
from gui.shell import Shell
from gui.widgets.table import Column, Table

_PAGE_ROWS = 200
_REQUEST_COLUMNS: dict[SortKey, Column[RequestRecord]] = {
    "time": Column("Time", lambda r: time.strftime("%b %d %H:%M:%S", time.localtime(r.time))),
    "client": Column("Client", lambda r: r.client),
    "prompt_tokens": Column("Prompt", lambda r: format_count(r.prompt_tokens), True),
    "cached_tokens": Column("Cached", lambda r: format_count(r.cached_tokens), True),
    "output_tokens": Column("Output", lambda r: format_count(r.output_tokens), True),
    "queue_seconds": Column("Queue", lambda r: format_duration(r.queue_seconds), True),
    "prefill_seconds": Column("Prefill", lambda r: format_duration(r.prefill_seconds), True),
    "decode_seconds": Column("Decode", lambda r: format_duration(r.decode_seconds), True),
    "decode_tok_s": Column("tok/s", lambda r: format_rate(r.decode_tok_s), True),
    "outcome": Column("Outcome", lambda r: r.outcome),
}


class HistoryPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._offset = 0
        nothing = "No requests yet. Only counts and times are kept, never a prompt or an answer."
        self.requests = Table("Requests", list(_REQUEST_COLUMNS.values()), empty_text=nothing, grow=1)
        header = self.requests.horizontalHeader()
        header.setSortIndicatorShown(True)
        header.setSortIndicator(0, Qt.SortOrder.DescendingOrder)
        header.sortIndicatorChanged.connect(self._from_the_top)
        self.clients, self.outcomes = Picker("Client"), Picker("Outcome")
        self._sorts = Picker("Sort by")  # the header cannot be reached by keyboard
        self._sorts.addItems([f"By {column.title.lower()}" for column in _REQUEST_COLUMNS.values()])
        self._sorts.activated.connect(
            lambda index: header.setSortIndicator(index, Qt.SortOrder.DescendingOrder)
        )
        self.clients.addItem("All clients")
        self.clients.setMinimumWidth(130)
        self.outcomes.offer(
            {"All outcomes": None} | {each.title(): each for each in get_args(RequestOutcome)}
        )
        for box in (self.clients, self.outcomes):
            box.activated.connect(self._from_the_top)
        self.position = OneLine(role="muted")
        self._back = Button("Previous", lambda: self._turn(-1))
        self._on = Button("Next", lambda: self._turn(1))

        exports = [
            self.action(f"Export {form.upper()}", partial(self._export, form))
            for form in get_args(ExportFormat)
        ]
        self.arrange(
            row(self.clients, self.outcomes, self._sorts, STRETCH, self.action("Clear", self._clear)),
            self.requests,
            footer=[self.position, *exports, self._back, self._on],
            grow=1,
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot.activity and snapshot.activity.last_request and not self._offset:
            self.reload_if_changed(snapshot.activity.last_request)

    async def load(self) -> None:
        header = self.requests.horizontalHeader()
        self._sorts.setCurrentIndex(header.sortIndicatorSection())
        sort = list(_REQUEST_COLUMNS)[header.sortIndicatorSection()]
        descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        page = await self.link.call(ReadHistory(self._filter(), sort, descending, self._offset, _PAGE_ROWS))
        self.requests.show_records(page.rows)
        last = self._offset + len(page.rows)
        self.position.setText(f"{self._offset + 1:,} to {last:,} of {page.total:,}" if page.rows else "")
        self._back.setEnabled(self._offset > 0)
        self._on.setEnabled(last < page.total)
        for client in page.clients:
            if self.clients.findData(client) < 0:
                self.clients.addItem(client, client)

    def _filter(self) -> HistoryFilter:
        return HistoryFilter(client=self.clients.currentData(), outcome=self.outcomes.currentData())

    def _from_the_top(self) -> None:
        self._offset = 0
        self.reload()

    def _turn(self, pages: int) -> None:
        self._offset = max(0, self._offset + pages * _PAGE_ROWS)
        self.requests.scrollToTop()
        self.reload()

    async def _export(self, form: ExportFormat) -> None:
        if path := await choose_path(self, "Export the history", save_as=f"ninfer-history.{form}"):
            written = await self.link.call(ExportHistory(str(path), form, self._filter()))
            self.position.setText(f"{written:,} requests written to {path.name}")

    async def _clear(self) -> None:
        if await confirm(self, "Clear the history?", "Every request and daily total is erased.", "Clear"):
            await self.link.call(ClearHistory())
            self._from_the_top()
