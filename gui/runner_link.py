"""The window's view of the runner: its latest snapshot, and a way to call it without blocking."""

import asyncio
from typing import TypeVar

from msgspec import structs
from PySide6.QtCore import QObject, Signal

from engine_runner.client import Client, Problem, Snapshot, Subscription, TrayError
from engine_runner.protocol.codes import Code
from engine_runner.protocol.operation import LongOperation, Operation
from gui.background import Tasks, in_thread, on_gui_thread

R = TypeVar("R")

RUNNER_LOST = Problem(
    Code.RUNNER_LOST,
    "The background service has ended unexpectedly, and the engine with it.",
    "Start it again to carry on. The app's log may say why.",
)
_LOOK_AGAIN_SECONDS = 2.0


class RunnerLink(QObject):
    changed = Signal(Snapshot)
    runner_quit = Signal()

    def __init__(self, client: Client) -> None:
        super().__init__()
        self.client = client
        self.snapshot = Snapshot(state="stopped")
        self.connected = False
        self._tasks = Tasks(self)
        self._viewers: set[int] = set()
        self._closed = self._is_frozen = False

    def connect_runner(self, *, spawn: bool = True) -> None:
        """Follow the runner, starting it if need be."""
        if not self._closed:
            self._tasks.start(self._follow(spawn), replacing="follow")

    def revive(self) -> None:
        """A frozen runner is ended first."""

        async def replace() -> None:
            if self._is_frozen:
                await in_thread(self.client.quit)
            self.connect_runner()

        self._tasks.start(replace(), replacing="revive")

    def close(self) -> None:
        self._closed = True
        self._tasks.cancel("follow")

    def set_viewing(self, viewer: QObject, viewing: bool) -> None:
        """The runner reads the GPU for a stopped engine only while something shows it."""
        before = bool(self._viewers)
        if viewing:
            self._viewers.add(id(viewer))
        else:
            self._viewers.discard(id(viewer))
        if bool(self._viewers) != before and self.connected:
            self.connect_runner(spawn=False)

    async def call(self, operation: Operation[R]) -> R:
        return await in_thread(self.client.call, operation, spawn=False)

    async def run(self, operation: LongOperation[R]) -> R:
        """Its progress shows in the snapshot's jobs."""
        return await in_thread(self.client.run, operation)

    async def _follow(self, spawn: bool) -> None:
        while True:
            problem = RUNNER_LOST
            try:
                await self._listen(spawn)
            except TrayError as error:
                self._is_frozen = error.problem.code == Code.RUNNER_FROZEN
                if spawn or error.problem.code == Code.VERSION_MISMATCH:
                    problem = error.problem
            if self.snapshot.closing:
                self.runner_quit.emit()
                return
            if self.connected or spawn:
                self.connected = False
                self._publish(Snapshot(state="failed", error=structs.replace(problem, code=RUNNER_LOST.code)))
            spawn = False  # a command or Oh My Pi may bring a runner back
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    async def _listen(self, spawn: bool) -> None:
        watching = bool(self._viewers)
        snapshots = await in_thread(self.client.subscribe, watching=watching, spawn=spawn)
        self.connected = True
        publish = on_gui_thread(self._publish)

        def pump(subscription: Subscription) -> None:
            for snapshot in subscription:
                publish(snapshot)

        try:
            if watching != bool(self._viewers):  # a window opened meanwhile
                self.connect_runner(spawn=False)
            await in_thread(pump, snapshots)
        finally:
            snapshots.close()

    def _publish(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.changed.emit(snapshot)
