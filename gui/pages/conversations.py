"""Conversations that are saved on disk."""

import time

from engine_runner.formats.progress import client_name
from engine_runner.formats.units import format_age, format_bytes, format_count
from engine_runner.formats.wording import describe_save
from engine_runner.protocol.conversations import (
    COLD_RESTART,
    NOT_ENCRYPTED,
    DeleteConversations,
    ListConversations,
    SavedConversation,
)
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import label, row
from gui.messages import confirm
from gui.pages import Page
from gui.shell import Shell
from gui.widgets.banner import banner
from gui.widgets.table import Column, Table

_WARM_RESTART = (
    "They are saved before each planned stop, so the turn after a restart need not read them again."
)


def _resumes(saved: SavedConversation) -> str:
    changed = f": {', '.join(saved.differs_in)} changed" if saved.differs_in else ""
    return {True: "warm", False: f"cold{changed}", None: ""}[saved.warm]


_COLUMNS: list[Column[SavedConversation]] = [
    Column(
        "Client", lambda c: "All of them" if c.kind == "cache_file" else client_name(c.client or "Not known")
    ),
    Column("Last used", lambda c: format_age(time.time() - (c.used_at or c.saved_at))),
    Column("Tokens", lambda c: format_count(c.tokens), True),
    Column("Size", lambda c: format_bytes(c.bytes), True),
    Column("Resumes", _resumes),
]


class ConversationsPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._about, self._total = label(role="muted", wrap=True), label(role="muted", wrap=True)
        self.saved = Table("Saved conversations", _COLUMNS, empty_text="No conversation is saved.", grow=4)
        delete = self.row_action(self.saved, "Delete", lambda c: self.perform(DeleteConversations((c.id,))))
        self._delete_all = self.action("Delete all…", self._delete_every)
        buttons = row(self._total, delete, self._delete_all, grow=0)
        self.arrange(self._about, banner("info", NOT_ENCRYPTED, ""), self.saved, buttons, grow=2)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.reload_if_changed(snapshot.state, snapshot.saving, snapshot.last_save)

    async def load(self) -> None:
        listed, report = await self.link.call(ListConversations()), self.link.snapshot.last_save
        self.saved.show_records(listed.conversations)
        self._delete_all.setEnabled(bool(listed.conversations or listed.unsaved))
        self._about.setText(_WARM_RESTART if listed.keeping else COLD_RESTART)
        size = format_bytes(sum(saved.bytes for saved in listed.conversations))
        unsaved = f" {listed.unsaved} not saved yet." if listed.unsaved else ""
        self._total.setText(f"{size} on disk.{unsaved} {describe_save(report) if report else ''}")

    async def _delete_every(self) -> None:
        effect = "Your agent keeps its own history, so a next turn is only slower. The engine restarts."
        if await confirm(self, "Delete every saved conversation?", effect, "Delete"):
            await self.perform(DeleteConversations(everything=True))
