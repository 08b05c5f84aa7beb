"""One launch's conversations on disk: restored as it starts, saved when it is idle and before it stops."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from engine_runner.families.base import LaunchPlan
from engine_runner.families.saving import Reading, Saver
from engine_runner.protocol.conversations import SavedConversation
from engine_runner.protocol.snapshot import SaveReport
from engine_runner.storage import conversations

log = logging.getLogger(__name__)

HeadFields = Callable[[], Awaitable[tuple[str, dict[str, Any]]]]
"""Gives a request's route, and its fields with only one short message."""


class Saving:
    """Lets one thing at a time happen to the store."""

    def __init__(self, saver: Saver) -> None:
        self.saver = saver
        self._lock = asyncio.Lock()
        self._in_background: asyncio.Task[SaveReport] | None = None

    async def prepare(self, reading: Reading, head: HeadFields | None, *, is_sent: bool) -> str | None:
        """Bring in what the prompt can go on from, and give what was done. `is_sent` if it follows now."""
        async with self._lock:
            swapping = asyncio.create_task(self.saver.swap_in(reading))
            try:
                done = await asyncio.shield(swapping)
            finally:  # half a swap would leave a slot that nobody knows
                if not swapping.done():
                    await asyncio.wait([swapping])
            if head and self.saver.lacks_head(reading):
                await self.saver.read_head(reading, *await head())
                done = "its head is read"
            if is_sent:
                self.saver.began(reading)
        return done

    async def save(self) -> SaveReport:
        async with self._lock:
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
