"""Holds the card at the user's power cap for as long as an engine is bound to it."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable

from engine_runner.daemon.board import Board
from engine_runner.launch.power_cap import PowerCap
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.snapshot import Notice
from engine_runner.system.paths import Paths

log = logging.getLogger(__name__)

_NOTICE = "power_cap"
_SETTINGS_SECONDS = 1
"""A change of the cap alone does not show in a snapshot, so while an engine runs it is looked for."""


@contextlib.asynccontextmanager
async def capping(paths: Paths, board: Board, cap_watts: Callable[[], int | None]) -> AsyncIterator[None]:
    cap = PowerCap(paths.state)
    changed = asyncio.Event()
    leaving = False

    def bound_card() -> str | None:
        return board.snapshot.gpu_uuid if board.snapshot.engine_pid and not leaving else None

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
            board.post(Notice(_NOTICE, f"{failure} {problem.title}", problem.hint, "warning"))
        else:
            board.withdraw(_NOTICE)

    async def follow() -> None:
        applied = None
        await apply(None)  # whatever an earlier runner left behind
        while applied or not leaving:
            changed.clear()
            if (target := wanted()) != applied:
                await apply(applied := target)
                continue
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _SETTINGS_SECONDS if bound_card() else None)

    board.listen(lambda _: changed.set())
    follower = asyncio.create_task(follow())
    try:
        yield
    finally:
        leaving = True
        changed.set()
        await follower
