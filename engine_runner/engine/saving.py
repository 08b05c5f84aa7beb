"""One launch's conversations on disk: restored as it starts, saved when it is idle and before it stops."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

import aiohttp

from engine_runner.engine.questions import asking
from engine_runner.families.base import LaunchPlan
from engine_runner.families.saving import Saver
from engine_runner.protocol.conversations import SavedConversation
from engine_runner.protocol.snapshot import SaveReport
from engine_runner.storage import conversations
from engine_runner.storage.conversations import Store

log = logging.getLogger(__name__)

BeforeSave = Callable[[Saver], Awaitable[None]]
"""Puts into the engine's cache what the save should find there."""


class Saving:
    """Lets one thing at a time happen to the store."""

    def __init__(
        self, http: aiohttp.ClientSession, plan: LaunchPlan, store: Store, before: BeforeSave
    ) -> None:
        self._before = before
        self.saver = plan.family.saver(asking(http, plan.url, plan.key), store)
        self._lock = asyncio.Lock()
        self._in_background: asyncio.Task[SaveReport] | None = None

    async def save(self) -> SaveReport:
        async with self._lock:
            if self.saver.unsaved:
                await self._before(self.saver)
            report = await self.saver.save()
        if report.refused:
            log.warning("Saves refused: %d (%s)", report.refused, "; ".join(report.reasons))
        return report

    def save_in_background(self) -> None:
        if self.saver.unsaved and not self._lock.locked():
            self._in_background = asyncio.create_task(self.save())

    async def delete(self, saved: SavedConversation) -> None:
        async with self._lock:
            await self.saver.forget(saved)
            await asyncio.to_thread(conversations.remove, saved)

    def close(self) -> None:
        if self._in_background:
            self._in_background.cancel()


def discard_saved(plan: LaunchPlan, since: float = 0) -> None:
    """Delete what a launch with this plan would restore, if it was saved from that time on. Blocks."""
    with contextlib.suppress(FileNotFoundError):
        if plan.cache_file and plan.cache_file.stat().st_mtime >= since:
            plan.cache_file.unlink()
    for saved in conversations.saved_in(plan.store.kind, plan.store.folder) if plan.store else ():
        if saved.saved_at >= since:
            conversations.remove(saved)
