"""The control API: one route for operations, one stream of snapshots, and other runners' requests."""

import hmac
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

import msgspec
from aiohttp import web

from engine_runner import __version__
from engine_runner.daemon.board import Board
from engine_runner.daemon.listener import Handler
from engine_runner.daemon.router import Router
from engine_runner.gateway.guards import is_foreign, presented_keys
from engine_runner.protocol.control import PROOF_HEADER, PROTOCOL_HEADER, RELEASE_HEADER
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.lifecycle import Quit
from engine_runner.protocol.operation import PROTOCOL_VERSION, Operation

log = logging.getLogger(__name__)

_OPERATIONS = "/operations/"


class ControlApi:
    def __init__(
        self,
        router: Router,
        board: Board,
        perform: Callable[[Operation[Any]], Awaitable[Any]],
        relay: Handler,
    ) -> None:
        """`relay` is the gateway without its token, which an SSH login often cannot get at."""
        self._perform = perform
        self._relay = relay
        self.secret = secrets.token_urlsafe(32)
        self.proof = secrets.token_urlsafe(32)
        self._router = router
        self._board = board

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
            async with aclosing(self._board.follow(watching="watching" in request.query)) as snapshots:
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
            "version_mismatch",
            "Another release of NInfer Tray is running in the background.",
            "Run `ninfer-tray quit`, then try again.",
        )
