"""`Engine`: the one that this runner launches, as the gateway and the handlers use it."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from msgspec import structs

from engine_runner.engine.attempt import LaunchServices
from engine_runner.engine.saving import Saving
from engine_runner.engine.state import Asked, CacheRejected, Leased, Paused, Resumed, State
from engine_runner.engine.supervisor import Supervisor, card_is_held
from engine_runner.engine.watchdog import WatchedRequest
from engine_runner.formats.wording import describe_pause
from engine_runner.protocol.advice import SEE_LOG, Action
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, not_set_up
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import EngineState, Pause
from engine_runner.storage.settings import Settings

MAX_WAIT_SECONDS = 900.0


class Engine:
    """A `Backend`. Each command returns once its state is reached, or raises TrayError with the cause."""

    def __init__(self, services: LaunchServices, first: State) -> None:
        self.supervisor = Supervisor(services, first)
        self.configured = False
        self._planner = services.planner
        self._expected: Served | None = None
        self._expected_for: object = None
        self._chosen_model: str | None = None
        self.supervisor.listen(self._remember_served)

    @property
    def state(self) -> State:
        return self.supervisor.state

    @property
    def served(self) -> Served | None:
        """What it serves, or else what the next start is expected to."""
        launch = self.supervisor.launch
        return (launch.served if launch else None) or self._expected

    @property
    def model(self) -> str | None:
        """The model file that would answer a request now: a ready engine's, or else that of the settings."""
        launch = self.supervisor.launch
        if launch and launch.settings and self.state.phase == "ready":
            return launch.settings.model
        return self._chosen_model

    @property
    def saving(self) -> Saving | None:
        """The way to the present launch's saved conversations, once it is ready and if it saves any."""
        launch = self.supervisor.launch
        return launch.saving if launch else None

    async def expect(self, settings: Settings) -> None:
        """Follow the settings. The set-up is resolved again only when they or its files have changed."""
        self.configured = settings.configured
        self._chosen_model = settings.model
        self._expected = await asyncio.to_thread(self._expectation, settings) if self.configured else None
        self.supervisor.announce()

    async def start(self, caller: Caller | None = None) -> None:
        if caller and self.state.want != "serving":
            self.supervisor.caller = caller
        await self.supervisor.reach(Asked("serving"))

    async def restart(self, caller: Caller | None = None, *, force: bool = False, cold: bool = False) -> None:
        self.supervisor.caller = caller or self.supervisor.caller
        await self.supervisor.reach(Asked("serving", anew=True, force=force, cold=cold))

    async def stop(self, *, force: bool = False) -> None:
        await self.supervisor.reach(Asked("stopped", force=force))

    async def sleep(self, *, force: bool = False) -> None:
        await self.supervisor.reach(Asked("sleeping", force=force))

    async def pause(self, pause: Pause, *, force: bool = False) -> None:
        await self.supervisor.reach(Paused(pause, force))

    def wake(self) -> None:
        """Begin to wake a sleeping engine, as a request would. A stopped or paused one stays so."""
        if self.state.want == "sleeping" and not (self.state.pause or self.supervisor.closed):
            self.supervisor.post(Asked("serving"))

    async def resume(self) -> None:
        if self.state.pause:
            await self.supervisor.reach(Resumed())

    async def put_back(self, state: EngineState, caller: Caller, *, anew: bool = False) -> None:
        """Bring back the state from before some work borrowed it. `anew` if that changed its options."""
        if anew:
            self.supervisor.caller = caller  # or a later wake would repeat the borrowed options
        if state in ("ready", "starting"):
            await self.supervisor.reach(Asked("serving", anew=anew))
        elif state == "sleeping":
            await self.sleep()
        elif anew or not (self.state.leases or self.state.error):
            await self.stop()

    def drop_cache(self, *, saved_since: float, launch: int) -> bool:
        """End that launch without saving, and delete what it saved from that time on.

        Gives whether the engine will start again, which it does only if it is meant to serve.
        """
        self.supervisor.post(CacheRejected(launch, saved_since))
        return self.state.want == "serving"

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[Lease]:
        if self.state.phase != "ready":
            await self._wait_until_ready()
        with self._watched(saves=True) as (lease, watch):
            self.supervisor.post(Leased(1))
            try:
                yield lease
            finally:
                self.supervisor.post(Leased(-1, used=watch.generates, answered=watch.is_answered))

    @asynccontextmanager
    async def acquire_in_background(self) -> AsyncIterator[Lease]:
        """Lease the launch that is up, for work that neither wakes it, keeps it awake nor delays a stop."""
        with self._watched(saves=False) as (lease, _):
            yield lease

    def direct(self) -> Lease | None:
        """The address of the launch that is up, for a question that is no generation."""
        launch = self.supervisor.launch
        if launch and launch.plan and launch.served:
            return Lease(launch.plan.url, launch.plan.key, launch.served, launch=self.state.launch)
        return None

    def dormant_model(self) -> Served | None:
        state = self.supervisor.state
        return self.served if state.want != "stopped" and state.phase != "ready" else None

    @contextmanager
    def _watched(self, *, saves: bool) -> Iterator[tuple[Lease, WatchedRequest]]:
        """A lease that the watchdog follows. With `saves`, its conversation is marked for the next save."""
        launch, lease = self.supervisor.launch, self.direct()
        if not (launch and launch.watchdog and lease):
            raise _refusal(self.state, self.configured)
        saver = launch.saving.saver if launch.saving and saves else None
        with launch.watchdog.watching(lease.served, saver) as watch:
            yield structs.replace(lease, watch=watch), watch

    def _remember_served(self) -> None:
        """Expect of the next start what this one serves, unless the settings now name another model."""
        launch = self.supervisor.launch
        if launch and launch.served and launch.settings and launch.settings.model == self._chosen_model:
            self._expected = launch.served

    def _expectation(self, settings: Settings) -> Served | None:
        try:
            basis = settings, self._planner.stamp(settings)
            if self._expected and basis == self._expected_for:
                return self._expected
            self._expected_for = basis
            return self._planner.expect(settings)
        except (TrayError, OSError):
            return None  # the next start reports it

    async def _wait_until_ready(self) -> None:
        supervisor = self.supervisor
        try:
            async with asyncio.timeout(MAX_WAIT_SECONDS):
                while supervisor.state.phase != "ready":
                    if supervisor.state.want == "stopped":
                        raise _refusal(self.state, self.configured)
                    if supervisor.state.want == "sleeping":
                        supervisor.post(Asked("serving"))
                    await supervisor.next_change()
        except TimeoutError:
            raise TrayError(
                Code.ENGINE_NOT_READY,
                f"The NInfer engine was still not ready after {MAX_WAIT_SECONDS / 60:.0f} minutes.",
                SEE_LOG,
            ) from None


def _refusal(state: State, configured: bool) -> TrayError:
    """Why an engine that is not meant to serve takes no request."""
    if state.error:
        return TrayError(
            Code.ENGINE_FAILED, f"The NInfer engine failed. {state.error.title}", state.error.advice
        )
    if state.pause and state.pause.for_memory:
        return card_is_held(state.pause)
    if state.pause:
        return TrayError(
            Code.ENGINE_PAUSED,
            f"The NInfer engine is paused {describe_pause(state.pause)}.",
            Action("Resume it.", "resume"),
        )
    if not configured:
        return not_set_up()
    return TrayError(
        Code.ENGINE_STOPPED,
        "The NInfer engine is stopped.",
        Action("Start it.", "start"),
    )
