"""Keeps the list of models that can be served, and switches from one to another."""

import asyncio
import contextlib
import logging
import time

from msgspec import structs

from engine_runner.engine.local import Engine
from engine_runner.launch.plan import Planner
from engine_runner.library.servable import ModelListing, ServableModels
from engine_runner.library.stores import Stores, selection_of
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.library import Selection
from engine_runner.protocol.operation import Caller
from engine_runner.runner.configuration import Configuration
from engine_runner.storage.settings import Settings
from engine_runner.system.background import end_tasks

log = logging.getLogger(__name__)


class ModelSwitch:
    def __init__(
        self,
        engine: Engine,
        configuration: Configuration,
        feed: SnapshotFeed,
        stores: Stores,
        planner: Planner,
    ) -> None:
        self.models = ServableModels(stores, planner)
        self.listing = ModelListing()
        self.last_switch_seconds = 0.0
        self._engine = engine
        self._configuration = configuration
        self._feed = feed
        self._listed_for: object = None
        """The settings and files that `listing` was made from."""
        self._listing_problem: Problem | None = None
        self._listing_lock = asyncio.Lock()
        self._switch_lock = asyncio.Lock()
        self._listings: set[asyncio.Task[None]] = set()

    async def follow(self, settings: Settings) -> None:
        """Listen to the settings. The models are listed in the background, as that looks at each of them."""
        self._publish()
        if len(self._listings) < 2:  # one that runs, and one that will see the newest settings
            task = asyncio.create_task(self.list_servable_models())
            self._listings.add(task)
            task.add_done_callback(self._listings.discard)

    async def list_servable_models(self) -> None:
        """Bring `listing` up to date. After a failure the last one stays, and the next call tries again."""
        await self.wait_for_switch()  # a model that is yet to start is not remembered
        async with self._listing_lock:
            try:
                await asyncio.to_thread(self._list, self._configuration.settings)
                self._listing_problem = None
            except (TrayError, OSError) as error:
                self._listing_problem = problem_from(error)
                log.warning("Cannot tell which models can be served: %s", error)
            self._publish()

    async def wait_for_listing(self) -> None:
        await self.list_servable_models()
        if self._listing_problem and self._listed_for is None:
            raise TrayError.of(self._listing_problem)

    async def wait_for_switch(self) -> None:
        async with self._switch_lock:
            pass

    async def use(self, new: Selection, caller: Caller, *, load: bool = False) -> None:
        """Switch to a model, and go back to the old one if it does not start.

        An engine that is stopped or asleep stays so, unless the model is to `load`.
        """
        async with self._switch_lock:
            old = selection_of(self._configuration.settings)
            state = self._feed.snapshot.state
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
                raise TrayError(Code.SWITCH_FAILED, title, cause.advice, cause.details) from error
            self.last_switch_seconds = time.monotonic() - began

    async def close(self) -> None:
        await end_tasks(*self._listings)

    def _list(self, settings: Settings) -> None:
        """Make the listing anew if anything that it rests on has changed. Blocks."""
        basis = self.models.basis(settings)
        if basis != self._listed_for:
            self.listing = (
                self.models.list_servable_models(settings) if settings.configured else ModelListing()
            )
            self._listed_for = basis

    def _publish(self) -> None:
        model = self._configuration.settings.model
        others = (each.served for each in self.listing.servable.values() if each.selection.model != model)
        self._feed.update(other_models=tuple(others))
