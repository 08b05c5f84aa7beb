"""Handlers that install engines, switch between them, and look for newer ones."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from msgspec import structs

from engine_runner.download.work import Work
from engine_runner.engine.questions import prove_engine
from engine_runner.formats.wording import describe_update
from engine_runner.library.engine_sources import engine_pin
from engine_runner.library.matching import read_computer
from engine_runner.library.stores import selection_of
from engine_runner.library.updates import LastCheck, check_for_update
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, not_set_up, problem_from
from engine_runner.protocol.library import (
    CheckEngine,
    EngineEntry,
    EngineUpdate,
    InstallEngine,
    ListEngines,
    Removed,
    RemoveEngine,
    RollBackEngine,
    Selection,
    Switched,
    UpgradeEngine,
)
from engine_runner.protocol.operation import Caller, Progress, Report
from engine_runner.protocol.snapshot import EngineState, Notice
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.library.downloads import Downloads
from engine_runner.runner.handlers.services import Services, perform
from engine_runner.setup.apply import checked, prepare_upgrade
from engine_runner.system.background import alongside

log = logging.getLogger(__name__)
_TICK_SECONDS = 2.0
_DAY_SECONDS, _RETRY_SECONDS = 86_400, 3600
_TRIAL = "The engine"


class Updates:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.last = LastCheck(services.stores.paths)
        self._watched: str | None = None
        """The engine that the automatic checks are about."""
        self._due = 0.0

    def attach(self, router: Router) -> None:
        router.serve(self._asked)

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

        async with alongside(run()):
            yield

    async def tick(self, now: float) -> None:
        services = self._services
        settings = services.configuration.settings
        engine = settings.engine if settings.check_for_updates and settings.configured else None
        if engine != self._watched:
            self._watched, self._due = engine, now
            services.feed.withdraw(Code.ENGINE_UPDATE)
        if not engine or now < self._due or services.changing.locked():
            return
        self._due = now + _RETRY_SECONDS
        update = await asyncio.to_thread(self.last.of, engine)
        if not (update and 0 <= now - update.checked_at < _DAY_SECONDS):
            update = await self._check(Work())
        self._due = min(update.checked_at, now) + _DAY_SECONDS
        # One that is here already was rolled back from, or has failed its trial.
        if update.available and update.download_bytes != 0:
            hint = Action("Install it when it suits you.", "engines upgrade")
            services.feed.post(Notice.advising(Code.ENGINE_UPDATE, describe_update(update)[0], hint))
        else:
            services.feed.withdraw(Code.ENGINE_UPDATE)

    async def _asked(self, request: CheckEngine, report: Report) -> EngineUpdate:
        update = await self._check(Work(report, request.caller))
        self._services.feed.withdraw(Code.ENGINE_UPDATE)  # the answer supersedes it
        return update

    async def _check(self, work: Work) -> EngineUpdate:
        settings = await self._services.configuration.load()
        if not settings.configured:
            raise not_set_up()
        update = await perform(work, lambda: check_for_update(self._services.stores, settings, work))
        await asyncio.to_thread(self.last.keep, update)
        return update


@dataclass(frozen=True)
class Engines:
    services: Services
    last_check: LastCheck
    _restarts: set[asyncio.Task[None]] = field(default_factory=set)

    def attach(self, router: Router, downloads: Downloads) -> None:
        router.serve(self._list, self._remove, self._roll_back)
        downloads.add_job(InstallEngine, self._install)
        downloads.add_job(UpgradeEngine, self._upgrade)

    async def undo_interrupted_trial(self) -> None:
        if old := (await asyncio.to_thread(self.services.stores.inventory.read)).before_trial:
            await self._select_again(old)
            title = "An engine upgrade was cut short, so the old engine is back."
            self.services.feed.post(Notice(Code.UPGRADE_UNDONE, title, "Run the upgrade again.", "warning"))

    async def _list(self, _: ListEngines) -> tuple[EngineEntry, ...]:
        settings = await self.services.configuration.load()
        entries = await asyncio.to_thread(self.services.stores.engines.entries, settings.engine)
        update = await asyncio.to_thread(self.last_check.of, settings.engine)
        return tuple(structs.replace(entry, update=update) if entry.in_use else entry for entry in entries)

    async def _remove(self, request: RemoveEngine) -> Removed:
        async with self.services.install_lock_at_once():
            settings = await self.services.configuration.load()
            return await asyncio.to_thread(self.services.stores.engines.remove, request.id, settings.engine)

    async def _install(self, request: InstallEngine, work: Work) -> EngineEntry:
        stores = self.services.stores
        async with self.services.install_lock(work):
            settings = await self.services.configuration.load()

            def install() -> EngineEntry:
                computer = read_computer(settings.gpu, work.caller)
                pin = engine_pin(request, stores.catalogue(), computer, work)
                path = stores.engines.install(pin, work, gpu=computer.gpu).path
                return next(entry for entry in stores.engines.entries(settings.engine) if entry.path == path)

            return await perform(work, install)

    async def _upgrade(self, request: UpgradeEngine, work: Work) -> Switched:
        stores = self.services.stores
        async with self.services.install_lock(work):
            settings = await self.services.configuration.load()
            if not settings.configured:
                raise not_set_up()
            new = await perform(work, lambda: prepare_upgrade(request.target, stores, settings, work))
            return await self._switch(selection_of(settings), new, work, prove=True)

    async def _roll_back(self, request: RollBackEngine, report: Report) -> Switched:
        services, work = self.services, Work(report, request.caller)
        async with services.install_lock_at_once():
            previous = (await asyncio.to_thread(services.stores.inventory.read)).previous
            if not previous:
                raise TrayError(
                    Code.NOTHING_TO_ROLL_BACK,
                    "There is no earlier engine to go back to.",
                    Action("You can switch to any engine that is installed.", "engines upgrade ID"),
                )
            current = selection_of(await services.configuration.load())
            return await self._switch(current, previous, work, prove=services.engine_running)

    async def _switch(self, old: Selection, new: Selection, work: Work, *, prove: bool) -> Switched:
        """Afterwards the engine is running, asleep or stopped as it was before."""
        services = self.services
        if new == old:
            return Switched(old, changed=False)
        new = await perform(work, lambda: checked(new, services.stores, work))
        state = services.feed.snapshot.state
        await services.remember(before_trial=old)
        try:
            await services.select(new)
            if prove:
                work.report(Progress(_TRIAL, "Starting it"))
                await services.engine.restart(work.caller)
                work.report(Progress(_TRIAL, "Asking it a question"))
                await prove_engine(services.engine)
        except asyncio.CancelledError:
            await self._select_again(old)
            # Not awaited: a cancel may be a Quit, which must not wait for a model to load.
            self._restarts.add(task := asyncio.create_task(self._revive_quietly(state, work.caller)))
            task.add_done_callback(self._restarts.discard)
            raise
        except Exception as error:
            work.report(Progress(_TRIAL, "Bringing the old one back"))
            await self._select_again(old)
            await services.engine.put_back(state, work.caller, anew=True)
            cause = problem_from(error)
            raise TrayError(
                Code.UPGRADE_FAILED,
                f"{new.engine} did not work, so the engine that you had is back. {cause.title}",
                cause.advice,
                cause.details,
            ) from error
        await services.remember(previous=old if old.engine else None, before_trial=None)
        await asyncio.to_thread(self.last_check.keep, None)
        if prove:
            work.report(Progress(_TRIAL, "It answered", finished=True))
            await services.engine.put_back(state, work.caller)
        return Switched(new, changed=True)

    async def _select_again(self, old: Selection) -> None:
        await self.services.select(old)
        await self.services.remember(before_trial=None)

    async def _revive_quietly(self, state: EngineState, caller: Caller) -> None:
        with contextlib.suppress(TrayError):  # the snapshot shows it
            await self.services.engine.put_back(state, caller, anew=True)
