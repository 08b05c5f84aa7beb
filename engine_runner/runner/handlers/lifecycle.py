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
    feed, configuration, engine, port = services.feed, services.configuration, services.engine, services.port

    async def require_set_up() -> None:
        if not (await configuration.load()).configured:
            raise not_set_up()
        port.require()

    async def prepare(caller: Caller) -> None:
        await port.override(gateway_port(caller))
        await require_set_up()

    async def status(_: GetStatus) -> Snapshot:
        await configuration.refresh()
        await refresh_figures()
        if trouble := nvml.trouble():
            feed.post(Notice(trouble.code, trouble.title, trouble.hint, "warning"))
        else:
            feed.withdraw(Code.DRIVER_NEEDS_RESTART)
        return feed.snapshot

    async def start(request: StartEngine) -> Snapshot:
        if feed.snapshot.state not in ("ready", "starting"):
            await prepare(request.caller)
        await engine.start(request.caller)
        return feed.snapshot

    async def restart(request: RestartEngine) -> Snapshot:
        await prepare(request.caller)
        await engine.restart(request.caller, force=request.force, cold=request.cold)
        return feed.snapshot

    async def stop(request: StopEngine) -> Snapshot:
        await engine.stop(force=request.force)
        return feed.snapshot

    async def sleep(request: SleepEngine) -> Snapshot:
        await require_set_up()
        if not request.only_if_stopped or (engine.state.name == "stopped" and not engine.state.pause):
            await engine.sleep(force=request.force)
        return feed.snapshot

    async def pause(request: PauseEngine) -> Snapshot:
        await require_set_up()
        until = time.time() + request.seconds if request.seconds else None
        await engine.pause(Pause(until), force=request.force)
        return feed.snapshot

    async def resume(_: ResumeEngine) -> Snapshot:
        await engine.resume()
        return feed.snapshot

    async def put_back(request: PutEngineBack) -> Snapshot:
        await engine.put_back(request.state, request.caller, anew=request.anew)
        return feed.snapshot

    async def list_programs(_: ListPrograms) -> tuple[str, ...]:
        return tuple(await asyncio.to_thread(largest_programs))

    router.serve(list_programs, put_back, status, start, restart, stop, sleep, pause, resume)
