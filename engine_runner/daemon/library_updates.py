"""Looking for a newer engine: when asked, and daily for a user who has turned that on."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator

from engine_runner.daemon.library_services import Services, perform
from engine_runner.daemon.router import Router
from engine_runner.formats.wording import describe_update
from engine_runner.library.updates import LastCheck, check_for_update
from engine_runner.library.work import Work
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import CheckEngine, EngineUpdate
from engine_runner.protocol.operation import Report
from engine_runner.protocol.snapshot import Notice

log = logging.getLogger(__name__)

_NOTICE = "engine_update"
_TICK_SECONDS = 2.0
_DAY_SECONDS, _RETRY_SECONDS = 86_400, 3600


class Updates:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.last = LastCheck(services.stores.paths)
        self._watched: str | None = None
        """The engine that the automatic checks are about."""
        self._due = 0.0

    def attach(self, router: Router) -> None:
        router.add_job(CheckEngine, self._asked)

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        async def run() -> None:
            while True:
                try:
                    await self.tick(time.time())
                except (TrayError, OSError) as error:  # nobody asked, so nobody is troubled with it
                    log.warning("Cannot check for a newer engine: %s", error)
                except Exception:
                    log.exception("The check for a newer engine failed")
                await asyncio.sleep(_TICK_SECONDS)

        task = asyncio.create_task(run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def tick(self, now: float) -> None:
        services = self._services
        settings = services.configuration.settings
        engine = settings.engine if settings.check_for_updates and settings.configured else None
        if engine != self._watched:
            self._watched, self._due = engine, now
            services.board.withdraw(_NOTICE)
        if not engine or now < self._due or services.changing.locked():
            return
        self._due = now + _RETRY_SECONDS
        update = await asyncio.to_thread(self.last.of, engine)
        if not (update and 0 <= now - update.checked_at < _DAY_SECONDS):
            update = await self._check(Work())
        self._due = min(update.checked_at, now) + _DAY_SECONDS
        # One that is here already was rolled back from, or has failed its trial.
        if update.available and update.download_bytes != 0:
            hint = "Install it under Models and engines, or with `ninfer-tray engines upgrade`."
            services.board.post(Notice(_NOTICE, describe_update(update)[0], hint))
        else:
            services.board.withdraw(_NOTICE)

    async def _asked(self, request: CheckEngine, report: Report) -> EngineUpdate:
        update = await self._check(Work(report, request.caller))
        self._services.board.withdraw(_NOTICE)  # the answer supersedes it
        return update

    async def _check(self, work: Work) -> EngineUpdate:
        settings = await self._services.configuration.load()
        if not settings.configured:
            raise TrayError("not_set_up", "NInfer Tray is not set up yet.", "Run `ninfer-tray setup`.")
        update = await perform(work, lambda: check_for_update(self._services.stores, settings, work))
        await asyncio.to_thread(self.last.keep, update)
        return update
