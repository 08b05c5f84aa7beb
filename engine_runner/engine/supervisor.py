"""Applies the state machine's effects, and lets callers wait for the state that they asked for."""

import asyncio
import logging
from collections.abc import Callable

from engine_runner.engine.attempt import Attempt, LaunchServices
from engine_runner.engine.saving import BeforeSave
from engine_runner.engine.state import (
    Asked,
    Begin,
    End,
    Event,
    Exited,
    Leased,
    Paused,
    Resumed,
    State,
    Suspend,
    Wake,
    Want,
    Woke,
    step,
)
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.snapshot import SaveReport

log = logging.getLogger(__name__)

_SHOW_REQUEST_AFTER_SECONDS = 0.02
"""A request goes to the engine first. Telling every listener and window of it can wait."""


class Supervisor:
    """The only owner of the engine's state. `post` never awaits, so events apply one at a time."""

    def __init__(self, services: LaunchServices, first: State) -> None:
        self.state = first
        self.closed = False
        self.last_save: SaveReport | None = None
        self.starts_cold = False
        """The next launch restores nothing, so this one saves nothing."""
        self.before_save: BeforeSave | None = None
        self._services = services
        self._listeners: list[Callable[[], None]] = []
        self._launch: Attempt | None = None
        self.caller = Caller.current()
        """Whose variables the next launch gets."""
        self._moved = asyncio.Event()

    @property
    def launch(self) -> Attempt | None:
        """The launch that has, or is about to have, a process."""
        return None if self.state.phase in ("down", "backoff") else self._launch

    def post(self, event: Event) -> None:
        if self.closed and isinstance(event, Asked | Paused | Resumed):
            raise TrayError(Code.QUITTING, "NInfer Tray is quitting.", "Start it again in a moment.")
        loop = asyncio.get_running_loop()
        before, leases = self.state.name, self.state.leases
        if isinstance(event, Exited) and self._launch and self._launch.served:
            self.last_save = self._launch.save_report
        elif isinstance(event, Woke) and self._launch and self._launch.watchdog:
            self._launch.watchdog.check_now()
        self.state, effects = step(self.state, event, loop.time())
        for effect in effects:
            if isinstance(effect, Begin):
                self._launch = Attempt(effect.launch, self.caller, self._services, self)
                self.starts_cold = False
            elif isinstance(effect, End):
                assert self._launch
                self._launch.end(saving=not self.starts_cold)
            elif isinstance(effect, Suspend):
                assert self._launch
                self._launch.suspend()
            elif isinstance(effect, Wake):
                assert self._launch
                self._launch.wake()
            else:
                loop.call_later(effect.seconds, self.post, effect.event)
        if self.state.name != before:
            log.info("The engine is %s", self.state.name)
        if isinstance(event, Leased) and self.state.leases > leases:
            loop.call_later(_SHOW_REQUEST_AFTER_SECONDS, self.announce)
            return
        self.announce()
        self._moved.set()
        self._moved = asyncio.Event()

    def listen(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def announce(self) -> None:
        for listener in self._listeners:
            listener()

    async def next_change(self) -> None:
        await self._moved.wait()

    async def close(self) -> None:
        """Stop for good, without waiting for running requests."""
        if not self.closed:
            self.post(Asked("stopped", force=True))
            self.closed = True
        while self.state.phase != "down":
            await self.next_change()

    async def reach(self, asked: Asked | Paused | Resumed) -> None:
        self.post(asked)
        want, launch = self.state.want, self.state.launch
        while not self._arrived(want, launch):
            if self.state.error:
                raise TrayError.of(self.state.error)
            if want == "serving" and self.state.want != "serving":
                raise TrayError(
                    Code.INTERRUPTED,
                    "Another command stopped the engine before it was ready.",
                    "Run `ninfer-tray start` again.",
                )
            await self.next_change()

    def _arrived(self, want: Want, launch: int) -> bool:
        if want == "serving":
            return self.state.phase == "ready"
        # A request may wake the engine at once; the launch that was to end is gone all the same.
        is_freed = self.state.phase in ("down", "suspended") or (
            self.state.want == "serving" and self.state.phase == "loading"
        )
        return is_freed or self.state.launch != launch
