"""What the handlers share."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import structs

from engine_runner.download.work import Work
from engine_runner.engine.local import Engine
from engine_runner.launch.plan import Planner
from engine_runner.library.stores import Stores
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.operation import Caller, Progress
from engine_runner.runner.configuration import Configuration
from engine_runner.runner.gateway_port import GatewayPort
from engine_runner.runner.model_switch import ModelSwitch
from engine_runner.setup.survey import Findings, gather

T = TypeVar("T")


@dataclass(frozen=True)
class Services:
    stores: Stores
    configuration: Configuration
    feed: SnapshotFeed
    engine: Engine
    port: GatewayPort
    models: ModelSwitch
    planner: Planner
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held by whatever installs, removes or switches what is served."""

    @property
    def engine_running(self) -> bool:
        return self.feed.snapshot.state in ("starting", "ready", "stopping")

    @contextlib.asynccontextmanager
    async def install_lock(self, work: Work) -> AsyncIterator[None]:
        item = "Another install"
        if waited := self.changing.locked():
            work.report(Progress(item, "Waiting for it to end"))
        async with self.changing:
            if waited:
                work.report(Progress(item, "Ended", finished=True))
            yield

    def install_lock_at_once(self) -> asyncio.Lock:
        """For an operation that has no way to show that it is waiting."""
        if self.changing.locked():
            raise TrayError(
                Code.BUSY,
                "An install or a set-up is under way.",
                Action("Wait for it, or pause it.", "downloads pause"),
            )
        return self.changing

    async def findings(self, caller: Caller) -> Findings:
        settings = await self.configuration.load()
        return await asyncio.to_thread(gather, self.stores, settings, caller, self.feed.snapshot)

    async def select(self, selection: Selection, **more: Any) -> None:
        await self.configuration.change(structs.asdict(selection) | more)

    async def remember(self, **changes: Selection | None) -> None:
        await asyncio.to_thread(self.stores.inventory.update, lambda held: structs.replace(held, **changes))


async def perform(work: Work, blocking: Callable[[], T]) -> T:
    """Run work that may take hours on a thread of its own. Cancelling stops it and waits until it has."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="library")
    future = asyncio.get_running_loop().run_in_executor(pool, blocking)
    pool.shutdown(wait=False)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        work.stop.set()
        await asyncio.gather(future, return_exceptions=True)
        raise
