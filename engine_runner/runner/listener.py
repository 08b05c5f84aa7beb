"""An HTTP handler on a loopback port that can move."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web

from engine_runner.system import ports
from engine_runner.system.accepting import Acceptor

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class LoopbackListener:
    def __init__(self, handler: Handler) -> None:
        # With handler_cancellation, a client's disconnect cancels its handler even while that is silent.
        self._http = web.Server(handler, handler_cancellation=True, access_log=None)
        self._acceptor: Acceptor | None = None
        self.port: int | None = None

    async def listen(self, port: int) -> None:
        """Open connections carry on. If the new port is refused, the old one stays."""
        if port == self.port:
            return
        serve = partial(asyncio.get_running_loop().connect_accepted_socket, self._http)
        previous, self._acceptor = self._acceptor, Acceptor(ports.listen(port), serve)
        self.port = self._acceptor.port
        if previous:
            await previous.close()

    async def close(self) -> None:
        if self._acceptor:
            await self._acceptor.close()
        self._http.pre_shutdown()
        await self._http.shutdown(timeout=1)
