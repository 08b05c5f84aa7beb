"""An HTTP handler on a loopback port that can move."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from weakref import WeakSet

from aiohttp import web

from engine_runner.protocol.request import LARGE_BODY_BYTES
from engine_runner.system import ports
from engine_runner.system.accepting import Acceptor

MOST_STRANGERS = 200
STRANGER_SECONDS = 30.0
_TURNED_AWAY = (401, 403, 204)
"""The last is the answer to a browser's preflight, which needs no token."""

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class LoopbackListener:
    def __init__(self, handler: Handler) -> None:
        # With handler_cancellation, a client's disconnect cancels its handler even while that is silent.
        self._http = web.Server(
            self._handle, handler_cancellation=True, access_log=None, read_bufsize=LARGE_BODY_BYTES
        )
        self._handler = handler
        self._strangers: dict[asyncio.BaseTransport, asyncio.TimerHandle] = {}
        """Connections that have shown no token, oldest first."""
        self._heard: WeakSet[asyncio.BaseTransport] = WeakSet()
        self._acceptor: Acceptor | None = None
        self.port: int | None = None

    async def listen(self, port: int) -> None:
        """Move to this port. Open connections carry on, and if the new port is refused the old one stays."""
        if port == self.port:
            return
        try:
            listener = ports.open_listener(port)
        except OSError as error:
            raise await asyncio.to_thread(ports.refusal, port, error) from error
        previous = self._acceptor
        self._acceptor = Acceptor(listener, self._take)
        self.port = self._acceptor.port
        if previous:
            await previous.close()

    async def close(self) -> None:
        if self._acceptor:
            await self._acceptor.close()
        self._http.pre_shutdown()
        await self._http.shutdown(timeout=1)

    async def _take(self, connection: socket.socket) -> None:
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(self._http, connection)
        if transport not in self._heard:  # its request can be quicker than this
            self._treat_as_stranger(transport)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if transport := request.transport:
            self._heard.add(transport)
            if timer := self._strangers.pop(transport, None):
                timer.cancel()
        response = await self._handler(request)
        if transport and response.status in _TURNED_AWAY:
            self._treat_as_stranger(transport)
        return response

    def _treat_as_stranger(self, transport: asyncio.BaseTransport) -> None:
        """Close the connection unless it soon shows a token, or idle ones would use up our open files."""
        self._strangers[transport] = asyncio.get_running_loop().call_later(
            STRANGER_SECONDS, self._drop, transport
        )
        if len(self._strangers) > MOST_STRANGERS:
            self._drop(next(iter(self._strangers)))

    def _drop(self, transport: asyncio.BaseTransport) -> None:
        self._strangers.pop(transport).cancel()
        transport.close()
