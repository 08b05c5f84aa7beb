"""Keeps the computer from sleeping during a turn or a download, and for a while after each turn.

Holding the computer awake does not reset its idle timer. Once the user has been away for long enough,
Windows 11 sleeps the moment that the hold ends. An unattended agent runs builds and tests between two
turns, so the hold has to span those gaps too.
"""

import asyncio
import contextlib
import logging
import threading
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.codes import Code
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.system.background import alongside, wait_at_most
from engine_runner.system.qt_libraries import has_screen
from engine_runner.system.wsl import inside_wsl

log = logging.getLogger(__name__)

SETTLE_SECONDS = 2.0
"""Shorter work, such as listing the models, is not worth asking the system for."""
AFTER_TURN_SECONDS = 15 * 60.0

_MAY_SLEEP = Notice(
    Code.CANNOT_STAY_AWAKE,
    "NInfer Tray cannot keep this computer awake.",
    "It may sleep while an agent works. Turn off automatic sleep in the system's power settings.",
)


@dataclass
class Wakefulness:
    """Decides when the computer must stay awake. The caller gives the time."""

    working_since: float | None = None
    turn_seen_at: float | None = None
    last_turn_began: float | None = None

    def observe(self, snapshot: Snapshot, now: float) -> None:
        has_job = any(job.state == "running" for job in snapshot.jobs)
        if not (snapshot.open_requests or has_job):
            self.working_since = None
        elif self.working_since is None:
            self.working_since = now
        if self._shows_a_turn(snapshot):
            self.turn_seen_at = now
        if snapshot.state in ("stopped", "unconfigured"):
            self.turn_seen_at = None  # no further turn would be answered

    def is_needed(self, now: float) -> bool:
        is_working = self.working_since is not None and now >= self.working_since + SETTLE_SECONDS
        return is_working or (self.turn_seen_at is not None and now < self.turn_seen_at + AFTER_TURN_SECONDS)

    def seconds_to_next_change(self, now: float) -> float | None:
        """When `is_needed` may change with no new snapshot; None if it cannot."""
        starts = ((self.working_since, SETTLE_SECONDS), (self.turn_seen_at, AFTER_TURN_SECONDS))
        left = [start + seconds - now for start, seconds in starts if start is not None]
        return min((seconds for seconds in left if seconds > 0), default=None)

    def _shows_a_turn(self, snapshot: Snapshot) -> bool:
        """Whether a client's turn is open, or has ended since the last look. A warm-up is the app's own."""
        if snapshot.activity is None:
            return False
        last = snapshot.activity.last_request
        if last and last.kind != "warm_up" and last.time != self.last_turn_began:
            self.last_turn_began = last.time
            return True
        return any(request.kind != "warm_up" for request in snapshot.activity.requests)


@contextlib.asynccontextmanager
async def keeping_awake(feed: SnapshotFeed) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    wakefulness = Wakefulness()
    changed = asyncio.Event()
    has_told = False

    def observe(snapshot: Snapshot) -> None:
        wakefulness.observe(snapshot, loop.time())
        changed.set()

    def tell_once() -> None:
        nonlocal has_told
        if not has_told:
            has_told = True
            feed.post(_MAY_SLEEP)

    async def wait_until(*, needed: bool) -> None:
        while wakefulness.is_needed(loop.time()) != needed:
            changed.clear()
            await wait_at_most(wakefulness.seconds_to_next_change(loop.time()), changed)

    async def follow() -> None:
        while True:
            await wait_until(needed=True)
            done = threading.Event()
            arguments = (done, lambda: loop.call_soon_threadsafe(tell_once))
            threading.Thread(target=_hold, args=arguments, daemon=True, name="keep awake").start()
            try:
                await wait_until(needed=False)
            finally:
                done.set()

    feed.listen(observe)
    async with alongside(follow()):
        yield


def _hold(done: threading.Event, tell_user: Callable[[], object]) -> None:
    """On a thread of its own, since Windows ties the request to the thread that made it."""
    try:
        from wakepy import keep

        with keep.running(on_fail="error"):
            done.wait()
    except Exception as error:
        log.info("The computer could not be kept awake (%s)", type(error).__name__)
        if not done.is_set() and (has_screen() or inside_wsl()):  # a server with no desktop does not sleep
            tell_user()
