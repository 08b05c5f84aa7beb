"""Applies the state machine's effects, and lets callers wait for the state that they asked for."""

import asyncio
import logging
from collections.abc import Callable

from engine_runner.engine.attempt import Attempt, LaunchServices
from engine_runner.engine.state import (
    Asked,
    Begin,
    DiscardCache,
    Effect,
    End,
    Event,
    Exited,
    Paused,
    Resumed,
    SetTimer,
    State,
    Suspend,
    Wake,
    Want,
    Woke,
    step,
)
from engine_runner.formats.wording import describe_pause
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.snapshot import Pause, SaveReport

log = logging.getLogger(__name__)

_SHOW_REQUEST_AFTER_SECONDS = 0.02
"""A request goes to the engine first. Telling every listener and window of it can wait."""


def card_is_held(pause: Pause) -> TrayError:
    return TrayError(
        Code.ENGINE_PAUSED,
        f"The NInfer engine is paused {describe_pause(pause)}.",
        f"The model does not fit beside {pause.program}. It comes back by itself when the card is free.",
    )


class Supervisor:
    """The only owner of the engine's state. `post` never awaits, so events apply one at a time."""

    def __init__(self, services: LaunchServices, first: State) -> None:
        self.state = first
        self.closed = False
        self.last_save: SaveReport | None = None
        self._services = services
        self._listeners: list[Callable[[], None]] = []
        self._late_announcement: asyncio.TimerHandle | None = None
        self._launch: Attempt | None = None
        self.caller = Caller.current()
        """Whose variables the next launch gets."""
        self._changed = asyncio.Event()

    @property
    def launch(self) -> Attempt | None:
        """The launch that has, or is about to have, a process."""
        return None if self.state.phase in ("down", "backoff") else self._launch

    def post(self, event: Event) -> None:
        """Apply an event, carry out its effects, and tell those who wait or listen."""
        if self.closed and isinstance(event, Asked | Paused | Resumed):
            raise TrayError(Code.QUITTING, "NInfer Tray is quitting.", "Start it again in a moment.")
        loop = asyncio.get_running_loop()
        before = self.state
        if isinstance(event, Exited) and self._launch and self._launch.served:
            self.last_save = self._launch.save_report
        elif isinstance(event, Woke) and self._launch and self._launch.watchdog:
            self._launch.watchdog.check_now()
        self.state, effects = step(self.state, event, loop.time())
        for effect in effects:
            self._carry_out(effect)
        if self.state.name != before.name:
            log.info("The engine is %s", self.state.name)
        if self.state.leases > before.leases:
            if self._late_announcement is None:
                self._late_announcement = loop.call_later(_SHOW_REQUEST_AFTER_SECONDS, self.announce)
            return
        self._changed.set()
        self._changed = asyncio.Event()
        self.announce()

    def listen(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def announce(self) -> None:
        """Call every listener. One that fails keeps neither the others nor the caller from going on."""
        if self._late_announcement:
            self._late_announcement.cancel()
            self._late_announcement = None
        for listener in self._listeners:
            try:
                listener()
            except Exception:
                log.exception("A listener of the engine's state failed")

    async def next_change(self) -> None:
        await self._changed.wait()

    async def close(self) -> None:
        """Stop for good, without waiting for running requests."""
        if not self.closed:
            self.post(Asked("stopped", force=True))
            self.closed = True
        while self.state.phase != "down":
            await self.next_change()

    async def reach(self, asked: Asked | Paused | Resumed) -> None:
        """Post the event, and return once its state is reached. Raises TrayError if it is not."""
        self.post(asked)
        want, launch = self.state.want, self.state.launch
        while not self._arrived(want, launch):
            if self.state.error:
                raise TrayError.of(self.state.error)
            if want == "serving" and self.state.pause and self.state.pause.for_memory:
                raise card_is_held(self.state.pause)
            if want == "serving" and self.state.want != "serving":
                raise TrayError(
                    Code.INTERRUPTED,
                    "Another command stopped the engine before it was ready.",
                    Action("Start it again.", "start"),
                )
            await self.next_change()

    def _carry_out(self, effect: Effect) -> None:
        if isinstance(effect, SetTimer):
            asyncio.get_running_loop().call_later(effect.seconds, self.post, effect.event)
            return
        if isinstance(effect, Begin):
            self._launch = Attempt(effect.launch, self.caller, self._services, self)
            return
        assert self._launch
        match effect:
            case End():
                self._launch.end(saving=not self.state.starts_cold)
            case Suspend():
                self._launch.suspend()
            case Wake():
                self._launch.wake()
            case DiscardCache():
                self._launch.discard_cache(effect.saved_since)

    def _arrived(self, want: Want, launch: int) -> bool:
        if want == "serving":
            return self.state.phase == "ready"
        # A request may wake the engine at once; the launch that was to end is gone all the same.
        is_freed = self.state.phase in ("down", "suspended") or (
            self.state.want == "serving" and self.state.phase == "loading"
        )
        return is_freed or self.state.launch != launch
