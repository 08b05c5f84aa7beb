"""What happens by the clock: idle saves and sleep, pauses, waiting for the card, and noticing a wake."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from engine_runner.engine.state import Asked, Paused, Resumed, Woke, idle_seconds
from engine_runner.engine.supervisor import Supervisor
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.codes import VRAM_CODES
from engine_runner.protocol.snapshot import Pause
from engine_runner.storage.settings import Settings
from engine_runner.system.background import alongside
from engine_runner.system.programs import RunningPrograms

log = logging.getLogger(__name__)
TICK_SECONDS = 3.0
_SLEPT_SECONDS = 30.0
"""The wall clock runs on while the machine sleeps, so a tick that is this late tells of it."""


class CardWait:
    """Holds the engine back while another program has the card, and starts it once the card is free."""

    def __init__(
        self, supervisor: Supervisor, feed: SnapshotFeed, find_holder: Callable[[], str | None]
    ) -> None:
        """`find_holder` names the program beside which the engine does not fit. It blocks."""
        self._supervisor = supervisor
        self._feed = feed
        self._find_holder = find_holder
        self._failed_launch: int | None = None
        """The one that failed beside another program, and so is worth repeating without it."""
        self._judged_launch = 0
        supervisor.listen(self._show_holder)

    async def end_pause(self) -> None:
        """Resume after a pause whose reason has gone, unless another program now holds the card."""
        state = self._supervisor.state
        comes_back = state.after_pause == "serving" and state.phase in ("down", "suspended")
        holder = await asyncio.to_thread(self._find_holder) if comes_back else None
        if self._supervisor.state.pause != state.pause:  # the user was quicker
            return
        if holder is None:
            self._supervisor.post(Resumed())
        elif (pause := Pause(program=holder, for_memory=True)) != state.pause:
            self._supervisor.post(Paused(pause))

    async def follow_failure(self) -> None:
        """After a start that found too little VRAM, name the holder, and start again once it has gone."""
        state = self._supervisor.state
        if not (state.error and state.error.code in VRAM_CODES):
            return
        if self._judged_launch == state.launch != self._failed_launch:
            return  # nobody else was to blame, so the card is left asleep
        holder = await asyncio.to_thread(self._find_holder)
        if self._supervisor.state != state:
            return
        self._judged_launch = state.launch
        if holder:
            self._failed_launch = state.launch
            self._feed.update(waiting_for=holder)
        elif self._failed_launch == state.launch:
            self._supervisor.post(Asked("serving"))

    def _show_holder(self) -> None:
        state = self._supervisor.state
        if state.pause and state.pause.for_memory:
            self._feed.update(waiting_for=state.pause.program)
        elif self._feed.snapshot.waiting_for and not state.error:
            self._feed.update(waiting_for=None)


def next_pause(
    pause: Pause | None, *, wanted: bool, running: frozenset[str], before: frozenset[str], now: float
) -> Pause | None:
    """The pause that should be in force now, if any.

    `running` are the listed programs that run now, and `before` those that ran at the last look.
    Only a program's start begins a pause, so a user who resumes during a game is not overruled.
    """
    if pause is None:
        started = running - before
        return Pause(program=min(started)) if wanted and started else None
    if pause.program in running:
        return pause
    if pause.program is None and (pause.until is None or now < pause.until):
        return pause
    return Pause(program=min(running)) if running else None


class Routines:
    def __init__(
        self, supervisor: Supervisor, settings: Callable[[], Settings], card: CardWait, wall_time: float
    ) -> None:
        self._supervisor = supervisor
        self._card = card
        self._settings = settings
        self._wall_time = wall_time
        self._programs = RunningPrograms()
        self._running: frozenset[str] = frozenset()
        self._saved_use: float | None = None

    async def tick(self, wall_time: float) -> None:
        settings = self._settings()
        late = wall_time - self._wall_time
        self._wall_time = wall_time
        if late > _SLEPT_SECONDS:
            log.info("The machine has woken after about %.0f s", late)
            self._supervisor.post(Woke())
        listed = settings.pause_for_programs
        running = await asyncio.to_thread(self._programs.among, listed) if listed else frozenset()
        await self._follow_pause(running, wall_time)
        await self._card.follow_failure()
        self._sleep_or_save_when_idle(settings)

    async def _follow_pause(self, running: frozenset[str], wall_time: float) -> None:
        state = self._supervisor.state
        before = self._running
        self._running = running
        pause = next_pause(state.pause, wanted=state.wanted, running=running, before=before, now=wall_time)
        if pause and pause != state.pause:
            self._supervisor.post(Paused(pause))
        elif state.pause and not pause:
            await self._card.end_pause()

    def _sleep_or_save_when_idle(self, settings: Settings) -> None:
        state, launch = self._supervisor.state, self._supervisor.launch
        minutes = idle_seconds(state, asyncio.get_running_loop().time()) / 60
        if settings.idle_sleep_minutes and minutes >= settings.idle_sleep_minutes:
            self._supervisor.post(Asked("sleeping"))
        elif 0 < settings.idle_save_minutes <= minutes and state.used_at != self._saved_use:
            self._saved_use = state.used_at  # once, so that a refused save is not repeated all night
            if launch and launch.saving:
                launch.saving.save_in_background()


@asynccontextmanager
async def keeping_time(
    supervisor: Supervisor, settings: Callable[[], Settings], card: CardWait
) -> AsyncIterator[None]:
    async def run() -> None:
        routines = Routines(supervisor, settings, card, time.time())
        while not supervisor.closed:
            try:
                await routines.tick(time.time())
            except Exception:
                if not supervisor.closed:
                    log.exception("A routine failed")
            await asyncio.sleep(TICK_SECONDS)

    async with alongside(run()):
        yield
