"""Keeps the engine off a card that a game has filled, and brings it back when the card is free."""

import asyncio
from collections.abc import Callable

from engine_runner.engine.state import Asked, Paused, Resumed
from engine_runner.engine.supervisor import Supervisor
from engine_runner.protocol.codes import VRAM_CODES
from engine_runner.protocol.snapshot import Pause
from engine_runner.runner.snapshots import SnapshotFeed


class CardWait:
    def __init__(
        self, supervisor: Supervisor, feed: SnapshotFeed, find_holder: Callable[[], str | None]
    ) -> None:
        """`find_holder` blocks."""
        self._supervisor, self._feed, self._find_holder = supervisor, feed, find_holder
        self._failed_launch: int | None = None
        """The one that failed beside another program, and so is worth repeating without it."""
        self._judged_launch = 0
        supervisor.listen(self._withdraw)

    async def end_pause(self) -> None:
        """The pause's own reason has gone."""
        state = self._supervisor.state
        comes_back = state.after_pause == "serving" and state.phase in ("down", "suspended")
        holder = await asyncio.to_thread(self._find_holder) if comes_back else None
        if self._supervisor.state.pause != state.pause:  # the user was quicker
            return
        if holder is None:
            self._supervisor.post(Resumed())
        elif (pause := Pause(program=holder, for_memory=True)) != state.pause:
            self._supervisor.post(Paused(pause))
            self._feed.update(waiting_for=holder)

    async def follow_failure(self) -> None:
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

    def _withdraw(self) -> None:
        state = self._supervisor.state
        if self._feed.snapshot.waiting_for and not (state.error or (state.pause and state.pause.for_memory)):
            self._feed.update(waiting_for=None)
