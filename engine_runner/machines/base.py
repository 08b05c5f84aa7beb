"""What the backends for other machines have in common, and how each stays connected."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from engine_runner.protocol.backend import Lease
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.machines import Connection, MachineSpec
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.background import end_tasks, wait_at_most

log = logging.getLogger(__name__)
_FIRST_DELAY_SECONDS = 1.0
_STEADY_SECONDS = 30.0
_FOR_THE_USER = frozenset(
    {
        Code.HOST_KEY_UNKNOWN,
        Code.HOST_KEY_CHANGED,
        Code.LOGIN_REFUSED,
        Code.SERVER_KEY_REFUSED,
        Code.KEYRING_LOCKED,
    }
    | {Code.RUNNER_MISSING, Code.RUNNER_BROKEN, Code.VERSION_MISMATCH, Code.MACHINE_CIRCLE}
)
"""Trying again unasked would not help with these, and failed logins get an address banned."""


def retry_delay(problem: Problem, last: float | None, held_seconds: float, longest: float) -> float | None:
    """None means: only when asked."""
    if problem.code in _FOR_THE_USER:
        return None
    return _FIRST_DELAY_SECONDS if last is None or held_seconds >= _STEADY_SECONDS else min(last * 2, longest)


class KeptConnection:
    """`hold(wanted)` connects, calls `established`, and raises TrayError when the connection ends.

    `wanted` says whether somebody is waiting for this attempt.
    """

    def __init__(
        self, hold: Callable[[bool], Awaitable[None]], changed: Callable[[], None], longest_delay: float
    ) -> None:
        self.state: Connection = "connecting"
        self.problem: Problem | None = None
        self._hold = hold
        self._changed = changed
        self._longest_delay = longest_delay
        self._wanted = asyncio.Event()
        self._waiters: list[asyncio.Future[Problem | None]] = []
        self._since: float | None = None
        self._task = asyncio.create_task(self._run())

    def established(self) -> None:
        self._since = asyncio.get_running_loop().time()
        self._settle("connected", None)

    async def require(self) -> None:
        """Raises TrayError unless it is connected, or one attempt made now connects it."""
        if self.state == "connected":
            return
        problem = self.problem
        if self.state != "closed":
            self._wanted.set()
            problem = await self.next_outcome()
        if problem:
            raise TrayError.of(problem)

    async def next_outcome(self) -> Problem | None:
        """Wait until it is next made or lost."""
        waiter: asyncio.Future[Problem | None] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        return await waiter

    async def close(self) -> None:
        await end_tasks(self._task)
        self._settle("closed", Problem(Code.MACHINE_LEFT, "That machine is no longer in use.", "Try again."))

    async def _run(self) -> None:
        loop, delay = asyncio.get_running_loop(), None
        while True:
            wanted, self._since = self._wanted.is_set(), None
            try:
                await self._hold(wanted)
            except Exception as error:
                problem = problem_from(error)
                if problem != self.problem:
                    log.warning("%s", problem.title, exc_info=not isinstance(error, TrayError))
                if problem.code == Code.RUNNER_NOT_RUNNING and not wanted and self._wanted.is_set():
                    continue  # that attempt was not allowed to start the runner, and the next is
                self._settle("lost", problem)
                held = loop.time() - self._since if self._since else 0.0
                delay = retry_delay(problem, delay, held, self._longest_delay)
            await wait_at_most(delay, self._wanted)

    def _settle(self, state: Connection, problem: Problem | None) -> None:
        self.state, self.problem = state, problem
        self._wanted.clear()
        self._changed()
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(problem)


class OtherMachine(ABC):
    """A `Backend` whose engine is not this runner's. It starts connecting when it is made."""

    def __init__(
        self, spec: MachineSpec, caller: Caller, changed: Callable[[], None], longest_delay: float
    ) -> None:
        self.spec = spec
        self.caller = caller
        """Whose PATH and SSH agent the next attempt uses."""
        self.leases = 0
        self.watched = False
        self.connection = KeptConnection(self._hold, changed, longest_delay)
        self._changed = changed
        self._idle = asyncio.Event()
        self._idle.set()

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[Lease]:
        lease = await self._lease()
        self._count(1)
        try:
            yield lease
        finally:
            self._count(-1)

    def dormant_model(self) -> Served | None:
        """The other end answers for itself."""
        return None

    async def drain(self) -> None:
        await self._idle.wait()

    def watch(self, watched: bool) -> None:
        """Whether a client here is showing live figures."""
        if watched != self.watched:
            self.watched = watched
            self._demand_changed()

    @abstractmethod
    def view(self, own: Snapshot) -> Snapshot:
        """The machine as a snapshot, given this runner's own. The connection's state is laid over it."""

    @abstractmethod
    async def _hold(self, wanted: bool) -> None: ...

    @abstractmethod
    async def _lease(self) -> Lease: ...

    @abstractmethod
    def _demand_changed(self) -> None: ...

    def _count(self, step: int) -> None:
        self.leases += step
        (self._idle.clear if self.leases else self._idle.set)()
        self._demand_changed()
        self._changed()
