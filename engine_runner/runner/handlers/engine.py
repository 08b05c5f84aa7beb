"""Handlers that start, stop and describe the engine."""

import time
from collections.abc import Awaitable, Callable

from engine_runner.engine.supervisor import Supervisor
from engine_runner.profiles.variables import gateway_port
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import (
    GetStatus,
    PauseEngine,
    RestartEngine,
    ResumeEngine,
    SleepEngine,
    StartEngine,
    StopEngine,
)
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.snapshot import Pause, Snapshot
from engine_runner.runner.configuration import Configuration
from engine_runner.runner.control_api import Router
from engine_runner.runner.snapshots import SnapshotFeed


def attach(
    router: Router,
    *,
    feed: SnapshotFeed,
    configuration: Configuration,
    engine: Supervisor,
    refresh_figures: Callable[[], Awaitable[None]],
) -> None:
    async def require_set_up() -> None:
        if not (await configuration.load()).configured:
            raise TrayError(Code.NOT_SET_UP, "NInfer Tray is not set up yet.", "Run `ninfer-tray setup`.")
        if configuration.problem:
            raise TrayError.of(configuration.problem)

    async def prepare(caller: Caller) -> None:
        await configuration.override_port(gateway_port(caller))
        await require_set_up()

    async def status(_: GetStatus) -> Snapshot:
        await configuration.refresh()
        await refresh_figures()
        return feed.snapshot

    async def start(request: StartEngine) -> Snapshot:
        if feed.snapshot.state not in ("ready", "starting"):
            await prepare(request.caller)
        await engine.start(request.caller)
        return feed.snapshot

    async def restart(request: RestartEngine) -> Snapshot:
        await prepare(request.caller)
        await engine.restart(request.caller, force=request.force)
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

    router.add(GetStatus, status)
    router.add(StartEngine, start)
    router.add(RestartEngine, restart)
    router.add(StopEngine, stop)
    router.add(SleepEngine, sleep)
    router.add(PauseEngine, pause)
    router.add(ResumeEngine, resume)
