"""`Exchange`: one request to an engine and its reply, on a connection of their own.

It uses the writer and the parser of aiohttp's client, without the session around them. A session's pool,
cookies, proxies and redirects are of no use to a relay, and they cost every turn half a millisecond.
"""

import asyncio
import contextlib
import ssl
from collections.abc import Mapping
from functools import partial

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter
from multidict import CIMultiDict
from yarl import URL

_PIECE_BYTES = 2**20
_NEXT_ADDRESS_SECONDS = 0.25
"""A name can have an address that does not answer, as `localhost` has on Windows."""


class Unreachable(aiohttp.ClientOSError):
    """No connection was made, so the engine has got nothing."""


class Exchange:
    """Its methods raise aiohttp.ClientError. Close it afterwards, which ends the engine's work too."""

    def __init__(self, url: URL, authorities: ssl.SSLContext) -> None:
        self.content: aiohttp.StreamReader = aiohttp.EMPTY_PAYLOAD
        """The reply's body, once `ask` has returned."""
        self._url = url
        self._authorities = authorities
        self._transport: asyncio.Transport | None = None

    async def ask(self, method: str, headers: Mapping[str, str], body: bytes) -> RawResponseMessage:
        """Send the request, and give the reply's status and headers."""
        protocol = await self._connect()
        with contextlib.suppress(ConnectionError):  # a server may refuse a body before it has all of it
            await self._write(protocol, method, headers, body)
        try:
            while True:
                message, self.content = await protocol.read()
                if message.code >= 200:  # the lower ones only announce the reply
                    return message
        except HttpProcessingError as error:
            raise aiohttp.ClientPayloadError("The reply is not HTTP.") from error

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    async def _connect(self) -> ResponseHandler:
        loop = asyncio.get_running_loop()
        url = self._url
        assert url.raw_host
        assert url.port
        try:
            self._transport, protocol = await loop.create_connection(
                partial(ResponseHandler, loop),
                url.raw_host,
                url.port,
                ssl=self._authorities if url.scheme == "https" else None,
                happy_eyeballs_delay=None if url.raw_host == "127.0.0.1" else _NEXT_ADDRESS_SECONDS,
            )
        except OSError as error:
            raise Unreachable(*error.args) from None
        protocol.set_response_params(read_until_eof=True, auto_decompress=False)
        return protocol

    async def _write(
        self, protocol: ResponseHandler, method: str, headers: Mapping[str, str], body: bytes
    ) -> None:
        head = CIMultiDict(headers, Host=self._url.raw_authority, Connection="close")
        if method == "POST" or body:
            head["Content-Length"] = str(len(body))
        writer = StreamWriter(protocol, asyncio.get_running_loop())
        await writer.write_headers(f"{method} {self._url.raw_path_qs} HTTP/1.1", head)
        writer.send_headers()
        for start in range(0, len(body), _PIECE_BYTES):
            await writer.write(memoryview(body)[start : start + _PIECE_BYTES])
