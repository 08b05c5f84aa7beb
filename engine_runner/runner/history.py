"""The history's operations, on a thread of their own so that the disk never holds up the gateway."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from engine_runner.protocol.history import (
    ClearHistory,
    ExportHistory,
    ReadDailyTotals,
    ReadHappenings,
    ReadHistory,
)
from engine_runner.runner.control_api import Router
from engine_runner.storage.history import HistoryStore, export

T = TypeVar("T")


class History:
    def __init__(self, path: Path) -> None:
        self._store = HistoryStore(path)
        self._thread = ThreadPoolExecutor(1, "history")

    def add_routes(self, router: Router, cleared: Callable[[], None]) -> None:
        async def clear(_: ClearHistory) -> int:
            count = await self.use(HistoryStore.clear)
            cleared()
            return count

        router.add(ReadHistory, lambda query: self.use(lambda store: store.page(query)))
        router.add(ReadDailyTotals, lambda query: self.use(lambda store: store.days(query.limit)))
        router.add(
            ReadHappenings,
            lambda query: self.use(lambda store: store.happenings(query.since, query.limit, query.until)),
        )
        router.serve(clear)
        router.add(ExportHistory, lambda request: self.use(lambda store: export(store, request)))

    async def use(self, work: Callable[[HistoryStore], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, self._store)

    async def close(self) -> None:
        await self.use(HistoryStore.close)
        self._thread.shutdown(wait=False)
