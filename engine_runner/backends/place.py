"""What the backends for other machines have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from engine_runner.backends.connection import KeptConnection
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.machines import MachineSpec
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot


class Place(ABC):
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
