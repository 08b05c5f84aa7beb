"""Sends one request to the engine and passes each piece of the reply on at once."""

import asyncio
import io
from collections.abc import Mapping

import aiohttp
from aiohttp import web
from yarl import URL

from engine_runner.gateway.refusals import Refusal
from engine_runner.gateway.repairs import repair_error, repair_request
from engine_runner.protocol.backend import Exchange, Lease, Outcome

_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "content-length"}
_NOT_FOR_ENGINE = _HOP_BY_HOP | {
    *("authorization", "x-api-key", "proxy-authorization", "cookie"),
    *("host", "expect", "accept-encoding", "content-encoding"),
}
_LARGE_BODY_BYTES = 2**20
"""Above this, repairing and sending in one go would hold up the other streams."""


def _engine_lost() -> Refusal:
    return Refusal(502, "engine_lost", "The engine stopped before it finished this answer. Send it again.")


class Relay:
    """`outcome` and `status` say how far it got, also when it is cancelled."""

    def __init__(self, request: web.BaseRequest, body: bytes, exchange: Exchange | None) -> None:
        self._request = request
        self._body = body
        self._exchange = exchange
        self.outcome: Outcome = "cancelled"
        self.status: int | None = None

    async def send(self, http: aiohttp.ClientSession, lease: Lease) -> web.StreamResponse:
        """A client's disconnect cancels this, which closes the engine's connection and so its work."""
        request, family = self._request, lease.served.family
        if len(self._body) > _LARGE_BODY_BYTES:
            body = await asyncio.to_thread(repair_request, family, request.path, self._body)
        else:
            body = repair_request(family, request.path, self._body)
        headers = _without(request.headers, _NOT_FOR_ENGINE) | {"Authorization": f"Bearer {lease.key}"}
        data = io.BytesIO(body) if len(body) > _LARGE_BODY_BYTES else body or None
        url = URL(lease.url + request.rel_url.raw_path_qs, encoded=True)
        try:
            async with http.request(
                request.method, url, headers=headers, data=data, allow_redirects=False
            ) as reply:
                self.status = reply.status
                if reply.ok:
                    return await self._stream(reply)
                error = repair_error(family, request.path, reply.status, await reply.read())
        except aiohttp.ClientError:
            self.outcome = "broken"
            raise _engine_lost() from None
        self.outcome = "refused"
        self._observe(error)
        return web.Response(status=reply.status, body=error, headers=_without(reply.headers, _HOP_BY_HOP))

    async def _stream(self, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        """The one place where a response is committed."""
        response = web.StreamResponse(status=reply.status, headers=_without(reply.headers, _HOP_BY_HOP))
        response.content_length = reply.content_length
        try:
            await response.prepare(self._request)
            while piece := await _next_piece(reply):
                await response.write(piece)
                self._observe(piece)
            if piece is None:
                await self._break_off(response)
            else:
                self.outcome = "done"
                await response.write_eof()
        except ConnectionError:
            pass  # the client has gone
        return response

    async def _break_off(self, response: web.StreamResponse) -> None:
        """End without the closing chunk, so that a short answer cannot pass as a whole one."""
        self.outcome = "broken"
        if response.content_type == "text/event-stream":
            await response.write(b"\n\n" + _engine_lost().event())
        if transport := self._request.transport:
            transport.close()

    def _observe(self, piece: bytes) -> None:
        if self._exchange:
            self._exchange.output(piece)


async def _next_piece(reply: aiohttp.ClientResponse) -> bytes | None:
    """Empty at the end of the reply; None if the engine broke off."""
    try:
        return await reply.content.readany()
    except aiohttp.ClientError:
        return None


def _without(headers: Mapping[str, str], names: set[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if name.lower() not in names and not name.lower().startswith("access-control-")
    }
