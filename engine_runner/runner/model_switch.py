"""Loads the model that a request names. Clients that want different models take turns."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from msgspec import structs

from engine_runner.engine.local import Engine
from engine_runner.launch.plan import Planner
from engine_runner.library.servable import Servable, ServableModels
from engine_runner.library.stores import Stores, selection_of
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.library import Selection
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.request import Request
from engine_runner.protocol.serving import Served
from engine_runner.runner.configuration import Configuration
from engine_runner.storage.settings import Settings
from engine_runner.system.background import end_tasks, wait_at_most

log = logging.getLogger(__name__)

LEAST_TURN_SECONDS = 10.0
_TURN_IN_LOADS = 3
"""A model that is in use keeps the card for this many times what a switch took."""
_LINGER_SECONDS, _LINGER_FOR_TOOL_SECONDS = 0.5, 5.0
"""A client that is at work comes back within these."""


@dataclass(eq=False)
class _Waiter:
    name: str
    since: float
    admitted: asyncio.Future[None]


class ModelSwitch:
    """The local `Backend`."""

    def __init__(
        self,
        engine: Engine,
        configuration: Configuration,
        feed: SnapshotFeed,
        stores: Stores,
        planner: Planner,
    ) -> None:
        self.models = ServableModels(stores, planner)
        self.servable: dict[str, Servable] = {}
        self._engine, self._configuration, self._feed, self._planner = engine, configuration, feed, planner
        self._stock_for: object = None
        self._stocking, self._switching = asyncio.Lock(), asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: list[_Waiter] = []
        self._running = 0
        self._moved = asyncio.Event()
        self._arbiter: asyncio.Task[None] | None = None
        self._turn_began = self._expected_back = 0.0
        self._turn_seconds = LEAST_TURN_SECONDS

    def dormant_model(self) -> Served | None:
        return self._engine.dormant_model()

    @contextlib.asynccontextmanager
    async def acquire(self, request: Request | None = None) -> AsyncIterator[Lease]:
        await self._wait_for_turn(request.model if request and request.generates else None)
        self._running += 1
        try:
            async with self._engine.acquire(request) as lease:
                yield lease
        finally:
            self._running -= 1
            if request and request.generates:
                linger = _LINGER_FOR_TOOL_SECONDS if request.notes.calls_tool else _LINGER_SECONDS
                self._expected_back = time.monotonic() + linger
            self._moved.set()

    async def follow(self, settings: Settings) -> None:
        """A listener of the settings. Looking at every model must not hold up whoever changed them."""
        self._publish()
        if len(self._tasks) < 2:
            self._tasks.add(task := asyncio.create_task(self.list_servable_models()))
            task.add_done_callback(self._tasks.discard)

    async def list_servable_models(self) -> None:
        async with self._switching:  # a model that is yet to start is not remembered
            pass
        async with self._stocking:
            settings = self._configuration.settings
            try:
                self.servable = await asyncio.to_thread(self._stock, settings) if settings.configured else {}
            except (TrayError, OSError) as error:
                log.warning("Cannot tell which models can be served: %s", error)
            self._publish()

    async def close(self) -> None:
        await end_tasks(*self._tasks, self._arbiter)

    async def use(self, new: Selection, caller: Caller, *, load: bool = False) -> None:
        """An engine that is stopped or asleep stays so, unless the model is to `load`."""
        async with self._switching:
            old, state = selection_of(self._configuration.settings), self._feed.snapshot.state
            began = time.monotonic()
            await self._configuration.change(structs.asdict(new))
            if not (load or state in ("ready", "starting", "failed")):
                return
            try:
                await self._engine.restart(caller)
            except TrayError as error:
                if error.problem.code in (Code.INTERRUPTED, Code.QUITTING):
                    raise
                await self._configuration.change(structs.asdict(old))
                with contextlib.suppress(TrayError):  # the snapshot shows it
                    await self._engine.put_back(state, caller, anew=True)
                cause = error.problem
                title = f"The model did not start, so the one that you had is back. {cause.title}"
                raise TrayError(Code.SWITCH_FAILED, title, cause.hint, cause.details) from error
            self._turn_seconds = max(LEAST_TURN_SECONDS, _TURN_IN_LOADS * (time.monotonic() - began))

    def _stock(self, settings: Settings) -> dict[str, Servable]:
        basis = settings, self._planner.stamp(settings)
        if basis == self._stock_for:
            return self.servable
        self._stock_for = basis
        return self.models.list_servable_models(settings)

    def _publish(self) -> None:
        model = self._configuration.settings.model
        others = (each.served for each in self.servable.values() if each.selection.model != model)
        self._feed.update(other_models=tuple(others))

    @property
    def _present(self) -> str | None:
        return served.model_id if (served := self._engine.served) else None

    def _seconds_left(self) -> float:
        """Of the present model's turn, once a request for another waits."""
        asked = next((each.since for each in self._waiting if each.name != self._present), None)
        return 1e9 if asked is None else max(asked, self._turn_began) + self._turn_seconds - time.monotonic()

    async def _wait_for_turn(self, name: str | None) -> None:
        if self._switching.locked():
            async with self._switching:
                pass
        is_known = name is not None and name in self.servable and self._engine.state.want != "stopped"
        if name is None or not is_known or (name == self._present and self._seconds_left() > 0):
            return
        self._waiting.append(
            waiter := _Waiter(name, time.monotonic(), asyncio.get_running_loop().create_future())
        )
        if self._arbiter is None or self._arbiter.done():
            self._arbiter = asyncio.create_task(self._take_turns())
        try:
            await waiter.admitted
        finally:
            if waiter in self._waiting:
                self._waiting.remove(waiter)
            self._moved.set()

    async def _take_turns(self) -> None:
        while self._waiting:
            name, failure = self._waiting[0].name, None
            if name != self._present and name in self.servable and self._engine.state.want != "stopped":
                wait = min(self._seconds_left(), self._expected_back - time.monotonic())
                if self._running or wait > 0:
                    self._moved.clear()
                    await wait_at_most(None if self._running else wait, self._moved)
                    continue
                try:
                    await self.use(self.servable[name].selection, self._engine.supervisor.caller, load=True)
                except (TrayError, OSError) as error:
                    failure = TrayError.of(problem_from(error))
            self._turn_began = time.monotonic()
            self._expected_back = self._turn_began + _LINGER_SECONDS
            for waiter in [each for each in self._waiting if each.name == name]:
                self._waiting.remove(waiter)
                if failure and not waiter.admitted.done():
                    waiter.admitted.set_exception(failure)
                elif not waiter.admitted.done():
                    waiter.admitted.set_result(None)
