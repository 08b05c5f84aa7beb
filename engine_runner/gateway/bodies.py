"""Request bodies are held whole, so that a request can wait for the engine. These are the limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from engine_runner.gateway.refusals import Refusal

MAX_BODY_BYTES = 128 * 2**20
MAX_HELD_BYTES = 512 * 2**20
MAX_OPEN_REQUESTS = 128
_UPLOAD_SILENCE_SECONDS = 60.0


class HeldBodies:
    def __init__(self) -> None:
        self._requests = 0
        self._bytes = 0

    @asynccontextmanager
    async def read(self, request: web.BaseRequest) -> AsyncIterator[bytes]:
        size = 0
        self._requests += 1
        try:
            self._check(request.content_length or 0)
            if request.headers.get("Expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                request.writer.output_size = 0  # or aiohttp takes the reply for begun
            pieces = []
            while piece := await _next_piece(request):
                size += len(piece)
                self._bytes += len(piece)
                self._check(size)
                pieces.append(piece)
            body = b"".join(pieces)
            pieces.clear()
            yield body
        finally:
            self._requests -= 1
            self._bytes -= size

    def _check(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            limit = f"{MAX_BODY_BYTES // 2**20} MiB"
            raise Refusal(
                413, "request_too_large", f"The request is over {limit}. Send fewer or smaller images."
            )
        if self._requests > MAX_OPEN_REQUESTS or self._bytes > MAX_HELD_BYTES:
            raise Refusal(429, "too_many_requests", "Too many requests are open. Send fewer at once.")


async def _next_piece(request: web.BaseRequest) -> bytes:
    try:
        async with asyncio.timeout(_UPLOAD_SILENCE_SECONDS):
            return await request.content.readany()
    except TimeoutError:
        raise Refusal(408, "upload_stalled", "The request's body stopped arriving. Send it again.") from None
    except web.RequestPayloadError:
        raise Refusal(400, "bad_body", "The request's body cannot be decoded. Send plain JSON.") from None
