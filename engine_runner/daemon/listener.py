"""An HTTP handler on a loopback port that can move."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from engine_runner.system import ports

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class LoopbackListener:
    def __init__(self, handler: Handler) -> None:
        # With handler_cancellation, a client's disconnect cancels its handler even while that is silent.
        self._http = web.Server(handler, handler_cancellation=True, access_log=None)
        self._server: asyncio.Server | None = None
        self.port: int | None = None

    async def listen(self, port: int) -> None:
        """Open connections carry on. If the new port is refused, the old one stays."""
        if port == self.port:
            return
        listener = ports.listen(port)
        previous = self._server
        self._server = await asyncio.get_running_loop().create_server(self._http, sock=listener)
        self.port = listener.getsockname()[1]
        if previous:
            previous.close()

    async def close(self) -> None:
        if self._server:
            self._server.close()
        self._http.pre_shutdown()
        await self._http.shutdown(timeout=1)
