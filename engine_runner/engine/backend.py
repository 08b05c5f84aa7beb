"""The engine that this runner launches itself."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from engine_runner.engine.state import Asked, Leased
from engine_runner.engine.supervisor import Supervisor
from engine_runner.formats.wording import describe_pause
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot

MAX_WAIT_SECONDS = 900.0


class SupervisedBackend:
    def __init__(self, supervisor: Supervisor, snapshot: Callable[[], Snapshot]) -> None:
        self._supervisor = supervisor
        self._snapshot = snapshot

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[Lease]:
        await self._wait_until_ready()
        launch = self._supervisor.launch
        assert launch is not None
        plan, served, watchdog = launch.plan, launch.served, launch.watchdog
        assert plan is not None
        assert served is not None
        assert watchdog is not None
        with watchdog.watching(served, launch.saving.saver if launch.saving else None) as turn:
            self._supervisor.post(Leased(1))
            try:
                yield Lease(plan.url, plan.key, served, watch=turn)
            finally:
                self._supervisor.post(Leased(-1, used=turn.generates, answered=turn.is_answered))

    def dormant_model(self) -> Served | None:
        state = self._supervisor.state
        return self._snapshot().served if state.want != "stopped" and state.phase != "ready" else None

    async def _wait_until_ready(self) -> None:
        supervisor = self._supervisor
        try:
            async with asyncio.timeout(MAX_WAIT_SECONDS):
                while supervisor.state.phase != "ready":
                    if supervisor.state.want == "stopped":
                        raise _refusal(self._snapshot())
                    if supervisor.state.want == "sleeping":
                        supervisor.post(Asked("serving"))
                    await supervisor.next_change()
        except TimeoutError:
            raise TrayError(
                Code.ENGINE_NOT_READY,
                f"The NInfer engine was still not ready after {MAX_WAIT_SECONDS / 60:.0f} minutes.",
                "See `ninfer-tray logs`.",
            ) from None


def _refusal(snapshot: Snapshot) -> TrayError:
    if snapshot.error:
        return TrayError(
            Code.ENGINE_FAILED, f"The NInfer engine failed. {snapshot.error.title}", snapshot.error.hint
        )
    if snapshot.pause:
        return TrayError(
            Code.ENGINE_PAUSED,
            f"The NInfer engine is paused {describe_pause(snapshot.pause)}.",
            "Resume it from the tray, or run `ninfer-tray resume`.",
        )
    if snapshot.state == "unconfigured":
        return TrayError(Code.NOT_SET_UP, "NInfer Tray is not set up yet.", "Run `ninfer-tray setup`.")
    return TrayError(
        Code.ENGINE_STOPPED,
        "The NInfer engine is stopped.",
        "Start it from the tray, or run `ninfer-tray start`.",
    )
