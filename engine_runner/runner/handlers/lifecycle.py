"""Handlers that start, stop and describe the engine."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from engine_runner.profiles.variables import gateway_port
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import not_set_up
from engine_runner.protocol.lifecycle import (
    GetStatus,
    ListPrograms,
    PauseEngine,
    PutEngineBack,
    RestartEngine,
    ResumeEngine,
    SleepEngine,
    StartEngine,
    StopEngine,
)
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.snapshot import Notice, Pause, Snapshot
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.services import Services
from engine_runner.system import nvml
from engine_runner.system.programs import largest_programs


def attach(router: Router, services: Services, refresh_figures: Callable[[], Awaitable[None]]) -> None:
    handlers = _Handlers(services, refresh_figures)
    router.serve(handlers.status, handlers.start, handlers.restart, handlers.stop, handlers.sleep)
    router.serve(handlers.pause, handlers.resume, handlers.put_back, _list_programs)


class _Handlers:
    """Each returns the snapshot once the engine has got where it was asked to."""

    def __init__(self, services: Services, refresh_figures: Callable[[], Awaitable[None]]) -> None:
        self._feed = services.feed
        self._configuration = services.configuration
        self._engine = services.engine
        self._port = services.port
        self._refresh_figures = refresh_figures

    async def status(self, _: GetStatus) -> Snapshot:
        await self._configuration.refresh()
        await self._refresh_figures()
        if trouble := nvml.trouble():
            self._feed.post(Notice.advising(trouble.code, trouble.title, trouble.advice, "warning"))
        else:
            self._feed.withdraw(Code.DRIVER_NEEDS_RESTART)
        return self._feed.snapshot

    async def start(self, request: StartEngine) -> Snapshot:
        if self._feed.snapshot.state not in ("ready", "starting"):
            await self._prepare(request.caller)
        await self._engine.start(request.caller)
        return self._feed.snapshot

    async def restart(self, request: RestartEngine) -> Snapshot:
        await self._prepare(request.caller)
        await self._engine.restart(request.caller, force=request.force, cold=request.cold)
        return self._feed.snapshot

    async def stop(self, request: StopEngine) -> Snapshot:
        await self._engine.stop(force=request.force)
        return self._feed.snapshot

    async def sleep(self, request: SleepEngine) -> Snapshot:
        await self._require_set_up()
        if not request.only_if_stopped or (
            self._engine.state.name == "stopped" and not self._engine.state.pause
        ):
            await self._engine.sleep(force=request.force)
        return self._feed.snapshot

    async def pause(self, request: PauseEngine) -> Snapshot:
        await self._require_set_up()
        until = time.time() + request.seconds if request.seconds else None
        await self._engine.pause(Pause(until), force=request.force)
        return self._feed.snapshot

    async def resume(self, _: ResumeEngine) -> Snapshot:
        await self._engine.resume()
        return self._feed.snapshot

    async def put_back(self, request: PutEngineBack) -> Snapshot:
        await self._engine.put_back(request.state, request.caller, anew=request.anew)
        return self._feed.snapshot

    async def _require_set_up(self) -> None:
        if not (await self._configuration.load()).configured:
            raise not_set_up()
        self._port.require()

    async def _prepare(self, caller: Caller) -> None:
        await self._port.override(gateway_port(caller))
        await self._require_set_up()


async def _list_programs(_: ListPrograms) -> tuple[str, ...]:
    return tuple(await asyncio.to_thread(largest_programs))
