"""What the gateway lets in: which callers, which routes, and how much of a body."""

import asyncio
import io
import re
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from engine_runner.gateway.refusals import Refusal
from engine_runner.protocol.codes import Code

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_ID = r"\w[\w.:-]{0,200}"
MAX_BODY_BYTES = 128 * 2**20
MAX_HELD_BYTES = 512 * 2**20
_COPIES = 4
"""Of one body at the worst moment: as it came, decoded, repaired, and on its way out."""
MAX_OPEN_REQUESTS = 128
_UPLOAD_SILENCE_SECONDS = 60.0


# Who may talk to a loopback port. Web pages can reach one, so loopback alone protects nothing.


def is_foreign(request: web.BaseRequest, allowed: Collection[str] = ()) -> bool:
    """Whether the request comes from a web page or a host that is not let in.

    A browser sends Origin, and DNS rebinding shows in Host. A tunnel may change the port.
    """
    host = request.headers.get("Host", "").lower()
    is_ours = _LOOPBACK_HOST.fullmatch(host) or _listed(allowed) & {host, host.rpartition(":")[0]}
    return not is_ours or ("Origin" in request.headers and not browser_headers(request, allowed))


def browser_headers(request: web.BaseRequest, allowed: Collection[str]) -> dict[str, str]:
    """What lets a listed page read the reply. Empty for anyone else."""
    origin = request.headers.get("Origin", "")
    if "://" not in origin or origin.lower() not in _listed(allowed):
        return {}
    return {
        "Access-Control-Allow-Origin": origin,
        "Access-Control-Allow-Methods": "GET, POST, DELETE",
        "Access-Control-Allow-Headers": request.headers.get(
            "Access-Control-Request-Headers", "authorization"
        ),
        "Access-Control-Allow-Private-Network": "true",
        "Vary": "Origin",
    }


def _listed(allowed: Collection[str]) -> set[str]:
    return {each.lower().rstrip("/") for each in allowed}


def presented_keys(request: web.BaseRequest) -> list[str]:
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    keys = [bearer if scheme.lower() == "bearer" else "", request.headers.get("x-api-key", "")]
    return [key.strip() for key in keys if key.strip()]


# The routes that clients may use. The engine's own admin routes are not among them.


@dataclass(frozen=True)
class Route:
    methods: tuple[str, ...]
    pattern: str
    generates: bool = False


MODELS = Route(("GET",), "/v1/models")
MODEL = Route(("GET",), f"/v1/models/{_ID}")
_ROUTES = (
    Route(("POST",), "/v1/chat/completions", generates=True),
    Route(("POST",), "/v1/responses", generates=True),
    Route(("POST",), "/v1/messages", generates=True),
    Route(("POST",), "/v1/warm"),
    Route(("POST",), "/v1/responses/input_tokens"),
    Route(("POST",), "/v1/messages/count_tokens"),
    Route(("GET", "DELETE"), f"/v1/responses/{_ID}"),
    Route(("GET",), f"/v1/responses/{_ID}/input_items"),
    Route(("POST",), f"/v1/responses/{_ID}/cancel"),
    MODELS,
    MODEL,
)
_PATTERNS = [(route, re.compile(route.pattern, re.ASCII)) for route in _ROUTES]


def find_route(method: str, raw_path: str) -> Route | None:
    """The route for the path exactly as it was sent, so that no escape or dot segment can reach another."""
    for route, pattern in _PATTERNS:
        if method in route.methods and pattern.fullmatch(raw_path):
            return route
    return None


# Request bodies are held whole, so that a request can wait for the engine. These are the limits.


class HeldBodies:
    def __init__(self) -> None:
        self._requests = 0
        self._bytes = 0
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def read(self, request: web.BaseRequest) -> AsyncIterator[bytes]:
        """Read a body and hold it. One that would pass the limit waits unread, in its sender's memory."""
        stated = request.content_length or 0
        held = size = 0
        self._requests += 1
        try:
            self._check(stated)
            while self._bytes + stated * _COPIES > MAX_HELD_BYTES:
                self._freed.clear()
                await self._freed.wait()
            held = stated * _COPIES
            self._bytes += held
            if request.headers.get("Expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                request.writer.output_size = 0  # or aiohttp takes the reply for begun
            body = io.BytesIO()
            while piece := await _next_piece(request):
                size += len(piece)
                more = max(0, size * _COPIES - held)  # it is chunked or compressed
                self._bytes += more
                held += more
                self._check(size)
                body.write(piece)
            yield body.getvalue()
        finally:
            self._requests -= 1
            self._bytes -= held
            self._freed.set()

    def _check(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            limit = f"{MAX_BODY_BYTES // 2**20} MiB"
            raise Refusal(
                413, Code.REQUEST_TOO_LARGE, f"The request is over {limit}. Send fewer or smaller images."
            )
        if self._requests > MAX_OPEN_REQUESTS or self._bytes > MAX_HELD_BYTES:
            raise Refusal(429, Code.TOO_MANY_REQUESTS, "Too many requests are open. Send fewer at once.")


async def _next_piece(request: web.BaseRequest) -> bytes:
    try:
        if request.content.is_eof():  # all of it has come, so there is nothing to time
            return request.content.read_nowait()
        async with asyncio.timeout(_UPLOAD_SILENCE_SECONDS):
            return await request.content.readany()
    except TimeoutError:
        raise Refusal(
            408, Code.UPLOAD_STALLED, "The request's body stopped arriving. Send it again."
        ) from None
    except web.RequestPayloadError:
        raise Refusal(400, Code.BAD_BODY, "The request's body cannot be decoded. Send plain JSON.") from None
