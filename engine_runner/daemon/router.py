"""From an operation's name to its one handler."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from engine_runner.daemon.jobs import Jobs
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Job, LongOperation, Operation, Report

Op = TypeVar("Op", bound=Operation[Any])
LongOp = TypeVar("LongOp", bound=LongOperation[Any])


class Router:
    """Handlers run on the event loop, so they send blocking work to `asyncio.to_thread`."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._routes: dict[str, tuple[type[Operation[Any]], Callable[[Any], Awaitable[Any]]]] = {}

    def add(self, kind: type[Op], handler: Callable[[Op], Awaitable[Any]]) -> None:
        if kind.operation in self._routes:
            raise ValueError(f"{kind.operation} has two handlers")
        self._routes[kind.operation] = (kind, handler)

    def add_job(self, kind: type[LongOp], handler: Callable[[LongOp, Report], Awaitable[Any]]) -> None:
        """Cancelling the job cancels the handler's task. So does quitting."""

        async def begin(request: LongOp) -> Job:
            return self._jobs.begin(request, lambda report: handler(request, report))

        self.add(kind, begin)

    async def call(self, request: Operation[Any]) -> Any:
        """Run an operation here, whichever machine is active. A long one gives its Job."""
        return await self._routes[request.operation][1](request)

    def decode(self, name: str, body: bytes) -> Operation[Any]:
        if name not in self._routes:
            raise TrayError(
                "unknown_operation",
                f"The running NInfer Tray does not know the operation {name}.",
                "It may be an older release. Run `ninfer-tray quit`, then try again.",
            )
        try:
            request: Operation[Any] = msgspec.json.decode(body or b"{}", type=self._routes[name][0])
        except UNREADABLE as error:
            raise TrayError("bad_request", f"Bad request for {name}: {error}.", "Correct it.") from error
        return request
