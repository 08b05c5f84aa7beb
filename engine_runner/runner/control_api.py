"""The control API: one route for operations, one stream of snapshots, and other runners' requests."""

import hmac
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from engine_runner import __version__
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.gateway.admission import is_foreign, presented_keys
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.control import PROOF_HEADER, PROTOCOL_HEADER, RELEASE_HEADER
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.lifecycle import Quit
from engine_runner.protocol.operation import PROTOCOL_VERSION, Job, LongOperation, Operation, Report
from engine_runner.runner.jobs import Jobs
from engine_runner.runner.listener import Handler

Op = TypeVar("Op", bound=Operation[Any])
LongOp = TypeVar("LongOp", bound=LongOperation[Any])
log = logging.getLogger(__name__)
_OPERATIONS = "/operations/"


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

    def serve(self, *handlers: Callable[..., Awaitable[Any]]) -> None:
        """Each for the operation that its first parameter is annotated with."""
        for handler in handlers:
            kind = next(iter(handler.__annotations__.values()))
            (self.add_job if issubclass(kind, LongOperation) else self.add)(kind, handler)

    async def call(self, request: Operation[Any]) -> Any:
        """Run an operation here, whichever machine is active. A long one gives its Job."""
        return await self._routes[request.operation][1](request)

    def decode(self, name: str, body: bytes) -> Operation[Any]:
        if name not in self._routes:
            raise TrayError(
                Code.UNKNOWN_OPERATION,
                f"The running NInfer Tray does not know the operation {name}.",
                Action("It may be an older release. Quit it before you try again.", "quit"),
            )
        try:
            request: Operation[Any] = msgspec.json.decode(body or b"{}", type=self._routes[name][0])
        except UNREADABLE as error:
            raise TrayError(Code.BAD_REQUEST, f"Bad request for {name}: {error}.", "Correct it.") from error
        return request


class ControlApi:
    def __init__(
        self,
        router: Router,
        feed: SnapshotFeed,
        perform: Callable[[Operation[Any]], Awaitable[Any]],
        relay: Handler,
        proof: str,
    ) -> None:
        """`relay` is the gateway without its token, which an SSH login often cannot get at."""
        self._perform = perform
        self._relay = relay
        self.secret = secrets.token_urlsafe(32)
        self.proof = proof
        self._router = router
        self._feed = feed

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if is_foreign(request):
            return web.Response(status=403)
        presented = (key.encode(errors="replace") for key in presented_keys(request))
        if not any(hmac.compare_digest(key, self.secret.encode()) for key in presented):
            return web.Response(status=401)
        if request.path.startswith("/v1/"):
            return await self._relay(request)
        headers = {PROOF_HEADER: self.proof, RELEASE_HEADER: __version__, "Content-Type": "application/json"}
        try:
            if request.method == "POST" and request.path.startswith(_OPERATIONS):
                name = request.path.removeprefix(_OPERATIONS)
                if name != Quit.operation:  # any release can end any other, which is how to upgrade
                    _check_version(request)
                result = await self._perform(self._router.decode(name, await request.read()))
                return web.Response(body=msgspec.json.encode(result), headers=headers)
            if request.method == "GET" and request.path == "/snapshots":
                _check_version(request)
                return await self._push_snapshots(request, web.StreamResponse(headers=headers))
        except Exception as error:
            if not isinstance(error, TrayError):
                log.exception("%s failed", request.path)
            return web.Response(status=422, body=msgspec.json.encode(problem_from(error)), headers=headers)
        return web.Response(status=404)

    async def _push_snapshots(
        self, request: web.BaseRequest, response: web.StreamResponse
    ) -> web.StreamResponse:
        try:
            await response.prepare(request)
            async with aclosing(self._feed.follow(watching="watching" in request.query)) as snapshots:
                async for snapshot in snapshots:
                    await response.write(msgspec.json.encode(snapshot) + b"\n")
                    if snapshot.closing and snapshot.engine_pid is None:
                        break
        except ConnectionError:
            pass
        return response


def _check_version(request: web.BaseRequest) -> None:
    if request.headers.get(PROTOCOL_HEADER) != str(PROTOCOL_VERSION):
        raise TrayError(
            Code.VERSION_MISMATCH,
            "Another release of NInfer Tray is running in the background.",
            Action("Quit it before you try again.", "quit"),
        )
