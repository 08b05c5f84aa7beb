"""What the gateway and the handlers know of the engine, wherever it runs."""

from contextlib import AbstractAsyncContextManager
from typing import Literal, Protocol

from msgspec import Struct

from engine_runner.protocol.caller import Caller
from engine_runner.protocol.serving import Served


class Lease(Struct, frozen=True):
    """The right to send one request to a ready engine."""

    url: str
    """Scheme, host and port, with no path."""
    key: str
    served: Served


class Backend(Protocol):
    def acquire(self) -> AbstractAsyncContextManager[Lease]:
        """Wait for a starting engine or wake a sleeping one. Raises TrayError in any other state."""

    def dormant_model(self) -> Served | None:
        """What a sleeping or loading engine will serve, so that listing models need not wait for it."""


class EngineControl(Protocol):
    """Each call returns once the state is reached, or raises TrayError with the cause."""

    async def start(self, caller: Caller | None = None) -> None: ...

    async def stop(self, *, force: bool = False) -> None: ...

    async def restart(self, caller: Caller | None = None, *, force: bool = False) -> None: ...

    async def sleep(self, *, force: bool = False) -> None: ...


Outcome = Literal["done", "cancelled", "refused", "broken"]
"""How a relayed request ended: whole, dropped by the client, answered with an error, or cut short."""


class Exchange(Protocol):
    """One request as the gateway sees it. Called on the event loop, so each call must be quick."""

    def output(self, piece: bytes) -> None:
        """A piece of the engine's reply, already passed on to the client."""

    def end(self, outcome: Outcome, status: int | None) -> None: ...


class GatewayObserver(Protocol):
    def begin(self, route: str, user_agent: str, request_bytes: int) -> Exchange:
        """A generation request has arrived and passed authentication."""
