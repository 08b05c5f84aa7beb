"""What the gateway and the handlers know of the engine, wherever it runs."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from msgspec import Struct

from engine_runner.protocol.errors import Problem
from engine_runner.protocol.request import Request
from engine_runner.protocol.serving import Served


class TurnWatch(Protocol):
    """How the gateway tells an engine's supervisor of one request, and learns whether to send it again."""

    on_cut: Callable[[], None] | None
    """Set by the gateway while it relays. Called when the engine is about to go without answering."""
    waiting: bool
    """Set by the gateway: the request waits for the engine, not for a client that is slow to read."""

    async def generating(self, request: Request) -> None:
        """Say that the request asks for a generation, so that silence counts as a stall."""

    def output(self) -> None:
        """Say that a part of the answer has come."""

    def answered(self) -> None:
        """Say that the whole answer has come."""

    async def refused(self, error: bytes, status: int | None) -> bool:
        """Whether the error, which has no status inside a stream, means that the engine is being replaced."""

    async def broke(self) -> Problem | None:
        """Say that the answer broke off. Gives why the engine crashed, or None if it did not."""


class Lease(Struct, frozen=True):
    """The right to send one request to a ready engine."""

    url: str
    """Without /v1. It may be https, and have a path prefix."""
    key: str
    """Empty for a server that has none."""
    served: Served
    nearest: bool = True
    """False when another runner lies between. Only the runner nearest the engine repairs or retries."""
    lost: Problem | None = None
    """What to tell the client if the connection breaks, where that is not the engine's doing."""
    watch: TurnWatch | None = None
    """Given for an engine that this runner restarts. Without it no request is held back or sent again."""
    launch: int = 0
    """Changes whenever the engine starts with an empty cache."""

    @property
    def is_attached(self) -> bool:
        """Whether it is for a server that somebody else runs."""
        return self.nearest and self.watch is None


class Backend(Protocol):
    def acquire(self) -> AbstractAsyncContextManager[Lease]:
        """Wait for a starting engine or wake a sleeping one. Raises TrayError in any other state."""

    def dormant_model(self) -> Served | None:
        """What a sleeping or loading engine will serve, so that listing models need not wait for it."""
