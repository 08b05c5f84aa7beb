"""Holds the card to the power cap while the engine runs, and puts its limit back."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from engine_runner.launch.power_cap import PowerCap
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.snapshot import Notice
from engine_runner.system.background import wait_at_most
from engine_runner.system.paths import Paths

log = logging.getLogger(__name__)
_SETTINGS_SECONDS = 1
"""A change of the cap alone does not show in a snapshot, so while an engine runs it is looked for."""


@asynccontextmanager
async def capping(
    paths: Paths, feed: SnapshotFeed, cap_watts: Callable[[], int | None]
) -> AsyncIterator[None]:
    cap = PowerCap(paths.state)
    changed = asyncio.Event()
    leaving = False

    def bound_card() -> str | None:
        return feed.snapshot.gpu_uuid if feed.snapshot.engine_pid and not leaving else None

    def wanted() -> tuple[str, int] | None:
        uuid, watts = bound_card(), cap_watts()
        return (uuid, watts) if uuid and watts else None

    async def apply(target: tuple[str, int] | None) -> None:
        failure = "The card's earlier power limit could not be put back."
        try:
            await asyncio.to_thread(cap.restore)
            if target:
                failure = f"The engine runs without the {target[1]} W power cap."
                await asyncio.to_thread(cap.apply, *target)
        except (TrayError, OSError) as error:
            problem = problem_from(error)
            log.warning("%s %s", failure, problem.title)
            feed.post(
                Notice.advising(Code.POWER_CAP, f"{failure} {problem.title}", problem.advice, "warning")
            )
        else:
            feed.withdraw(Code.POWER_CAP)

    async def follow() -> None:
        applied = None
        await apply(None)  # whatever an earlier runner left behind
        while applied or not leaving:
            changed.clear()
            if (target := wanted()) != applied:
                await apply(applied := target)
                continue
            await wait_at_most(_SETTINGS_SECONDS if bound_card() else None, changed)

    feed.listen(lambda _: changed.set())
    follower = asyncio.create_task(follow())
    try:
        yield
    finally:
        leaving = True
        changed.set()
        await follower
