"""Accepting connections for as long as a port is meant to be open.

On Windows, asyncio's own server closes its port after one failed accept, and a client that resets before it
is accepted is enough (python/cpython#93821).
"""

import asyncio
import contextlib
import errno
import logging
import socket
import sys
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)

_CLIENT_LEFT = (59, 64, 1236, 10057)
"""Windows' other words for it: network error, network name deleted, connection aborted, not connected."""
_PAUSE_SECONDS = 0.1


class Acceptor:
    """Owns `listener`, and hands each connection to `take` until it is closed."""

    def __init__(self, listener: socket.socket, take: Callable[[socket.socket], Awaitable[object]]) -> None:
        listener.setblocking(False)
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._take = take
        self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        """Connections that were taken carry on."""
        self._task.cancel()
        with self._listener:
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        reported = False
        while True:
            try:
                await self._accept_one()
            except Exception as error:
                if client_left(error):
                    await asyncio.sleep(0)
                    continue
                if not reported:
                    log.warning("Port %d cannot accept for now", self.port, exc_info=True)
                reported = True
                await asyncio.sleep(_PAUSE_SECONDS)  # a lack of handles or memory lasts a while
            else:
                reported = False

    async def _accept_one(self) -> None:
        connection = await _accept(self._listener)
        try:
            await self._take(connection)
        except Exception:
            connection.close()
            raise


async def _accept(listener: socket.socket) -> socket.socket:
    """The next connection. If this is cancelled, none has been accepted.

    Outside Windows, `sock_accept` accepts in a callback, and drops the socket unclosed if its caller is
    cancelled in the same round of the loop or the next.
    """
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":
        return (await loop.sock_accept(listener))[0]
    while True:
        with contextlib.suppress(BlockingIOError):
            connection, _ = listener.accept()
            connection.setblocking(False)
            return connection
        readable = asyncio.Event()
        loop.add_reader(listener, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(listener)


def client_left(error: BaseException | None) -> bool:
    return isinstance(error, ConnectionError) or getattr(error, "winerror", None) in _CLIENT_LEFT


def is_our_shortage(error: BaseException) -> bool:
    """This process is out of files or buffers, which says nothing about the other end."""
    return isinstance(error, OSError) and error.errno in (
        errno.EMFILE,
        errno.ENFILE,
        errno.ENOBUFS,
        errno.ENOMEM,
    )
