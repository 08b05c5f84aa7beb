import asyncio
import contextlib
import threading

from wakepy import keep

from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.snapshot import Job, Snapshot
from engine_runner.runner import awake
from tests.support.waiting import wait_until


def test_the_computer_is_kept_awake_for_a_turn_or_a_download_and_only_then(monkeypatch):
    held = threading.Event()

    @contextlib.contextmanager
    def running(**_):
        held.set()
        yield
        held.clear()

    async def day():
        feed = SnapshotFeed(Snapshot(state="stopped"))
        async with awake.keeping_awake(feed):
            feed.update(state="ready")
            await asyncio.sleep(0.2)
            assert not held.is_set()
            for work in ({"open_requests": 1}, {"jobs": (Job("1", "models.add", "Downloading", "running"),)}):
                feed.update(**work)
                await asyncio.to_thread(wait_until, held.is_set)
                feed.update(open_requests=0, jobs=())
                await asyncio.to_thread(wait_until, lambda: not held.is_set())

    monkeypatch.setattr(awake, "SETTLE_SECONDS", 0.02)
    monkeypatch.setattr(keep, "running", running)
    asyncio.run(day())
