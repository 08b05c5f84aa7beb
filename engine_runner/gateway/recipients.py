"""Where a reply goes: to the client's connection, or to nobody."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Protocol

from aiohttp import web

from engine_runner.gateway.delivery import ReplyHead
from engine_runner.gateway.dialects import dialect_of
from engine_runner.gateway.refusals import Refusal

_LAST_WORD_SECONDS = 5


class Recipient(Protocol):
    @property
    def has_begun(self) -> bool:
        """Whether it has got some of a reply. From then on the request cannot be sent again."""

    async def write(self, head: ReplyHead, piece: bytes) -> None:
        """Pass on a piece of the reply. Raises CancelledError if the client has gone."""

    async def finish(self, head: ReplyHead, rest: bytes) -> None:
        """Pass on the rest of the reply, and end it."""

    async def fail(self, refusal: Refusal | None) -> None:
        """End with this error, wherever the reply has got to. None if the reply has had its error."""


class _HeadWithFirstPiece(web.StreamResponse):
    """Sends its head in one packet with the first piece, as aiohttp's whole responses do."""

    _send_headers_immediately = False


class HttpClient:
    """The client at the other end of a connection. Once its turn has ended, `response` is what it got."""

    def __init__(self, connection: web.BaseRequest, extra_headers: Mapping[str, str], name: str) -> None:
        self.response: web.StreamResponse | None = None
        self._connection = connection
        self._extra_headers = extra_headers
        self._name = name

    @property
    def has_begun(self) -> bool:
        return self.response is not None

    async def write(self, head: ReplyHead, piece: bytes) -> None:
        await self._write(head, piece, head.length)

    async def finish(self, head: ReplyHead, rest: bytes) -> None:
        response = await self._write(head, rest, len(rest))
        with contextlib.suppress(ConnectionError):
            await response.write_eof()

    async def fail(self, refusal: Refusal | None) -> None:
        """A reply that has begun ends without its closing chunk, so that it cannot pass as a whole one."""
        if self.response is None:
            assert refusal, "a reply that has not begun has had no error"
            self.response = refusal.response(dialect_of(self._name))
            return
        if refusal and self.response.content_type == "text/event-stream":
            with contextlib.suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(_LAST_WORD_SECONDS):
                    await self.response.write(refusal.event(dialect_of(self._name)))
        if transport := self._connection.transport:
            transport.close()

    async def _write(self, head: ReplyHead, piece: bytes, length: int | None) -> web.StreamResponse:
        try:
            if self.response is None:
                headers = {**head.headers, **self._extra_headers}
                kind = _HeadWithFirstPiece if piece else web.StreamResponse
                self.response = kind(status=head.status, headers=headers)
                if not head.is_stream:
                    self.response.content_length = length
                await self.response.prepare(self._connection)
            if piece:
                await self.response.write(piece)
        except ConnectionError:  # the client has gone, which the server would tell in the same way
            raise asyncio.CancelledError from None
        return self.response


class Nobody:
    """Takes the reply to a request of the app's own, which no client waits for, and drops it."""

    def __init__(self) -> None:
        self.has_begun = False

    async def write(self, head: ReplyHead, piece: bytes) -> None:
        self.has_begun = True

    async def finish(self, head: ReplyHead, rest: bytes) -> None:
        self.has_begun = True

    async def fail(self, refusal: Refusal | None) -> None:
        """Do nothing, since the turn itself tells how it ended."""
