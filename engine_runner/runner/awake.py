"""Keeps the computer from sleeping while a turn or a download runs, and only then."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.background import alongside

log = logging.getLogger(__name__)

SETTLE_SECONDS = 2.0
"""Short work is not worth asking the system for, and the gaps between an agent's turns are bridged."""


def is_working(snapshot: Snapshot) -> bool:
    return snapshot.open_requests > 0 or any(job.state == "running" for job in snapshot.jobs)


@asynccontextmanager
async def keeping_awake(feed: SnapshotFeed) -> AsyncIterator[None]:
    changed = asyncio.Event()
    feed.listen(lambda snapshot: changed.set() if is_working(snapshot) else None)

    async def follow() -> None:
        while True:
            await changed.wait()
            changed.clear()
            await asyncio.sleep(SETTLE_SECONDS)
            if not is_working(feed.snapshot):
                continue
            done = threading.Event()
            threading.Thread(target=_hold, args=(done,), daemon=True, name="keep awake").start()
            try:
                while changed.is_set() or is_working(feed.snapshot):
                    changed.clear()
                    await asyncio.sleep(SETTLE_SECONDS)
            finally:
                done.set()

    async with alongside(follow()):
        yield


def _hold(done: threading.Event) -> None:
    """On a thread of its own, since Windows ties the request to the thread that made it."""
    try:
        from wakepy import keep

        with keep.running(on_fail="pass"):
            done.wait()
    except Exception as error:
        log.info("The computer could not be kept awake: %s", error)
