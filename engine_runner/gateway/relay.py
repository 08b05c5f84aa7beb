"""Sends one request to the engine. The reply is held until output begins, and then passed on at once."""

import asyncio
import contextlib
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

from engine_runner.gateway.refusals import Refusal
from engine_runner.gateway.repairs import repair_error, repair_request
from engine_runner.gateway.streams import EventStream
from engine_runner.protocol.backend import Exchange, Lease, Outcome, TurnWatch
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem

_REQUESTS_KEPT = 64
_NO_CHANCE = 2
"""This many crashes under one request are its doing."""
_STOPPED = "The engine stopped before it finished this answer."
_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "content-length"}
_NOT_FOR_ENGINE = _HOP_BY_HOP | {
    *("authorization", "x-api-key", "proxy-authorization", "cookie"),
    *("host", "expect", "accept-encoding", "content-encoding"),
}
_LARGE_BODY_BYTES = 2**20
"""Above this, repairing and sending in one go would hold up the other streams."""
_MOST_HELD_BYTES = 16 * 2**20
_MOST_DELIVERIES = 2
_MOST_ATTEMPTS = 4
"""One that found the engine's port closed delivered nothing."""
_LAST_WORD_SECONDS = 5


@dataclass(frozen=True)
class Crashed:
    launches: frozenset[str]
    """By their addresses. Requests with one body that die together have seen one crash."""
    cause: Problem

    @property
    def times(self) -> int:
        return len(self.launches)

    @property
    def repeats(self) -> bool:
        return self.times >= _NO_CHANCE


class Crashes:
    """A request is known by its body, so that a client's own second try counts as the gateway's does."""

    def __init__(self) -> None:
        self._by_body: dict[int, Crashed] = {}

    def record(self, body: bytes, cause: Problem, url: str) -> Crashed:
        before = self._by_body.pop(hash(body), None)
        crashed = self._by_body[hash(body)] = Crashed(
            frozenset({url, *(before.launches if before else ())}), cause
        )
        if len(self._by_body) > _REQUESTS_KEPT:
            del self._by_body[next(iter(self._by_body))]
        return crashed

    def answered(self, body: bytes) -> None:
        if self._by_body:
            self._by_body.pop(hash(body), None)


def engine_lost(crashed: Crashed | None) -> Refusal:
    if crashed is None:
        return Refusal(502, Code.ENGINE_LOST, f"{_STOPPED} Send it again.")
    cause = crashed.cause
    if not crashed.repeats:
        return Refusal(502, Code.ENGINE_LOST, f"{_STOPPED} {cause.title} Send it again.")
    times = "twice" if crashed.times == _NO_CHANCE else f"{crashed.times} times"
    message = f"This request crashed the engine {times}, so do not repeat it as things are."
    # A client that has come back all the same retries every 5xx, until the engine is in a crash loop.
    status = 502 if crashed.times == _NO_CHANCE else 409
    return Refusal(status, Code.ENGINE_LOST, f"{message} {cause.title} {cause.hint}", final=True)


class _EngineLost(Exception):
    def __init__(self, *, explained: bool = False) -> None:
        self.explained = explained
        """The stream has had its error event, from the engine or from a runner nearer to it."""


class Relay:
    """`outcome` and `status` say how far it got, also when it is cancelled."""

    def __init__(
        self,
        request: web.BaseRequest,
        body: bytes,
        exchange: Exchange | None,
        crashes: Crashes,
        *,
        generates: bool,
    ) -> None:
        self.outcome: Outcome = "cancelled"
        self.status: int | None = None
        self._request = request
        self._body = body
        self._exchange = exchange
        self._crashes = crashes
        self._crashed: Crashed | None = None
        self._generates = generates
        self._attempts = 0
        self._deliveries = 0
        self._response: web.StreamResponse | None = None
        """Once it is set, the client has begun to get an answer, and there is no sending again."""

    @property
    def _may_resend(self) -> bool:
        if self._response is not None or (self._crashed and self._crashed.repeats):
            return False
        return self._deliveries < _MOST_DELIVERIES and self._attempts < _MOST_ATTEMPTS

    async def send(self, http: aiohttp.ClientSession, lease: Lease) -> web.StreamResponse | None:
        """None if the engine died before any output, and the request is to be sent again.

        A client's disconnect cancels this, which closes the engine's connection and so its work.
        """
        self._attempts += 1
        self._deliveries += 1
        try:
            async with asyncio.timeout(None) as cut:
                with _relaying(lease.watch, cut):
                    reply, error, held = await self._converse(http, lease)
        except (aiohttp.ClientError, TimeoutError, _EngineLost) as failure:
            delivered = not isinstance(failure, aiohttp.ClientConnectorError)
            self._deliveries -= not delivered
            if self._response is not None:
                self.outcome = "broken"  # also if the client leaves while the cause is being found
            await self._learn_cause(lease, delivered=delivered)
            if self._response is not None:
                explained = isinstance(failure, _EngineLost) and failure.explained
                return await self._break_off(self._response, None if explained else self._lost(lease))
            if lease.watch and self._may_resend:
                return None
            raise self._give_up(lease) from None
        status = None if reply.ok else reply.status
        if lease.watch and error is not None and await lease.watch.refused(error, status):
            await self._learn_cause(lease, delivered=True)
            if self._may_resend:
                return None
            if self._response is None and self._crashed and self._crashed.repeats:
                raise self._give_up(lease)  # the engine's own 503 would ask the client to try again
        return await self._finish(reply, held)

    async def _learn_cause(self, lease: Lease, *, delivered: bool) -> None:
        if lease.watch and (cause := await lease.watch.broke()) and delivered:
            self._crashed = self._crashes.record(self._body, cause, lease.url)

    def _lost(self, lease: Lease) -> Refusal:
        if lease.lost:
            return Refusal(502, lease.lost.code, f"{lease.lost.title} {lease.lost.hint}")
        return engine_lost(self._crashed)

    def _give_up(self, lease: Lease) -> Refusal:
        refusal = self._lost(lease)
        self.outcome, self.status = "broken", refusal.status
        return refusal

    def _answered(self, watch: TurnWatch) -> None:
        watch.answered()
        self._crashes.answered(self._body)

    async def _converse(
        self, http: aiohttp.ClientSession, lease: Lease
    ) -> tuple[aiohttp.ClientResponse, bytes | None, bytes]:
        """The reply, the engine's error if it gave one, and what the client has yet to get."""
        request, body, family = self._request, self._body, lease.served.family
        if lease.watch and self._generates:
            await lease.watch.generating(request.headers, body)
        if lease.nearest and len(body) > _LARGE_BODY_BYTES:
            body = await asyncio.to_thread(repair_request, family, request.path, body)
        elif lease.nearest:
            body = repair_request(family, request.path, body)
        headers = _without(request.headers, _NOT_FOR_ENGINE)
        if lease.key:
            headers["Authorization"] = f"Bearer {lease.key}"
        data = io.BytesIO(body) if len(body) > _LARGE_BODY_BYTES else body or None
        url = URL(lease.url + request.rel_url.raw_path_qs, encoded=True)
        async with http.request(
            request.method, url, headers=headers, data=data, allow_redirects=False
        ) as reply:
            self.status = reply.status
            if not reply.ok:
                error = await reply.read()
                return (
                    reply,
                    error,
                    repair_error(family, request.path, reply.status, error) if lease.nearest else error,
                )
            if self._generates and reply.content_type == "text/event-stream":
                return reply, *await self._relay_events(reply, lease.watch)
            return reply, None, await self._relay_whole(reply, lease.watch)

    async def _relay_events(
        self, reply: aiohttp.ClientResponse, watch: TurnWatch | None
    ) -> tuple[bytes | None, bytes]:
        stream, held = EventStream(), b""
        if watch is None:
            await self._pass_on(reply, b"", None)
        try:
            while piece := await reply.content.readany():
                held += stream.feed(piece)
                if held and (self._response is not None or stream.begun or len(held) > _MOST_HELD_BYTES):
                    if watch and stream.error is None:
                        watch.output()
                        if stream.finished:  # here, since a client may hang up as soon as it has that
                            self._answered(watch)
                    events, held = held, b""
                    await self._pass_on(reply, events, watch)
                    if stream.finished:
                        self.outcome = "done"
            held += stream.finish()
        except aiohttp.ClientError:
            if not stream.finished:
                raise _EngineLost(explained=stream.ended) from None
        if not stream.ended:
            raise _EngineLost
        return stream.error, held

    async def _relay_whole(self, reply: aiohttp.ClientResponse, watch: TurnWatch | None) -> bytes:
        held = bytearray()
        while piece := await reply.content.readany():
            held += piece
            if self._response is not None or len(held) > _MOST_HELD_BYTES:
                await self._pass_on(reply, bytes(held), watch)
                held.clear()
        if watch:
            watch.output()
            self._answered(watch)
        return bytes(held)

    async def _pass_on(self, reply: aiohttp.ClientResponse, piece: bytes, watch: TurnWatch | None) -> None:
        """The one place where a response is committed."""
        if watch:
            watch.waiting = False
        try:
            if self._response is None:
                headers = _without(reply.headers, _HOP_BY_HOP)
                self._response = web.StreamResponse(status=reply.status, headers=headers)
                if reply.ok and reply.content_type != "text/event-stream":
                    self._response.content_length = reply.content_length
                elif not reply.ok:
                    self._response.content_length = len(piece)
                await self._response.prepare(self._request)
            if piece:
                await self._response.write(piece)
        except ConnectionError:  # the client has gone, which the server would tell in the same way
            raise asyncio.CancelledError from None
        if watch:
            watch.waiting = True
        if self._exchange and piece:
            self._exchange.output(piece)

    async def _finish(self, reply: aiohttp.ClientResponse, held: bytes) -> web.StreamResponse:
        self.outcome = "done" if reply.ok else "refused"
        await self._pass_on(reply, held, None)
        assert self._response is not None
        with contextlib.suppress(ConnectionError):
            await self._response.write_eof()
        return self._response

    async def _break_off(self, response: web.StreamResponse, cause: Refusal | None) -> web.StreamResponse:
        """End without the closing chunk, so that a short answer cannot pass as a whole one."""
        if cause and response.content_type == "text/event-stream":
            with contextlib.suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(_LAST_WORD_SECONDS):
                    await response.write(cause.event())
        if transport := self._request.transport:
            transport.close()
        return response


@contextlib.contextmanager
def _relaying(watch: TurnWatch | None, cut: asyncio.Timeout) -> Iterator[None]:
    """Lets the supervisor end the wait for an engine that will not answer."""
    if watch is None:
        yield
        return
    watch.on_cut, watch.waiting = lambda: None if cut.expired() else cut.reschedule(0), True
    try:
        yield
    finally:
        watch.on_cut, watch.waiting = None, False


def _without(headers: Mapping[str, str], names: set[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if name.lower() not in names and not name.lower().startswith("access-control-")
    }
