"""Sends one request to the engine. The reply is held until output begins, and then passed on at once."""

import asyncio
import contextlib
import io
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

from engine_runner.families.known import FAMILIES
from engine_runner.formats.json_values import decoded
from engine_runner.gateway.crashes import Crashed, Crashes, engine_lost
from engine_runner.gateway.guard import Guard
from engine_runner.gateway.guard.apis import error_code_in
from engine_runner.gateway.refusals import Refusal
from engine_runner.gateway.repairs import Repaired, repair_error, repair_request
from engine_runner.gateway.streams import EventStream
from engine_runner.protocol.backend import Exchange, Lease, Outcome, TurnWatch
from engine_runner.protocol.codes import Code
from engine_runner.protocol.request import Request
from engine_runner.system.accepting import is_our_shortage

_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "content-length"}
_NOT_FOR_ENGINE = _HOP_BY_HOP | {
    *("authorization", "x-api-key", "proxy-authorization", "cookie", "origin"),
    *("host", "expect", "accept-encoding", "content-encoding"),
}
_LONG_REPLY_BYTES = 2**14
LARGE_BODY_BYTES = 2**20
"""Above this, repairing and sending in one go would hold up the other streams."""
_MOST_HELD_BYTES = 16 * 2**20
_MOST_DELIVERIES = 2
_MOST_ATTEMPTS = 4
"""One that found the engine's port closed delivered nothing."""
_MOST_EXPIRIES = 5
_LAST_WORD_SECONDS = 5
_EXPIRED = (b"request_queue_timeout", b"expired while waiting for admission")


@dataclass(frozen=True)
class Care:
    """What the gateway lends a relay."""

    crashes: Crashes
    repairs_off: Collection[str]
    earlier_loops: int
    run_on: Callable[[], Awaitable[None]]
    """Returns when a reply that its client has left is to be dropped."""
    reply_headers: Mapping[str, str]


class _EngineLost(Exception):
    def __init__(self, *, explained: bool = False) -> None:
        self.explained = explained
        """The stream has had its error event, from the engine or from a runner nearer to it."""


class Relay:
    """`outcome` and `status` say how far it got, also when it is cancelled."""

    def __init__(
        self, client: web.BaseRequest, request: Request, exchange: Exchange | None, care: Care
    ) -> None:
        self.outcome: Outcome = "cancelled"
        self.status: int | None = None
        self.has_crashed = self.ran_on = False
        self._client = client
        self._request, self._notes = request, request.notes
        self._exchange = exchange
        self._care = care
        self._crashed: Crashed | None = None
        self._attempts = self._deliveries = self._expiries = 0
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
            _forget_frames(failure)
            if is_our_shortage(failure) and self._response is None:
                self.outcome = "refused"
                message = "NInfer Tray has too many connections open. Close some clients, and try again."
                raise Refusal(429, Code.TOO_MANY_REQUESTS, message) from None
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
        if error is not None:
            if lease.nearest and self._may_queue_again(error):
                return None
            self._notes.error_code = error_code_in(decoded(error)) or f"http_{reply.status}"
            self._notes.spoiled = "stream_error" if reply.ok else None
        return await self._finish(reply, held)

    async def refuse(self, refusal: Refusal) -> web.StreamResponse:
        """End it from outside, wherever it has got to."""
        self._notes.error_code = refusal.code
        if self._response is not None:
            return await self._break_off(self._response, refusal)
        self.status = refusal.status
        return refusal.response()

    def _may_queue_again(self, error: bytes) -> bool:
        """The engine never began it, so this counts as no delivery."""
        is_new = self._response is None and self._expiries < _MOST_EXPIRIES
        if not (is_new and any(words in error for words in _EXPIRED)) or "requeue" in self._care.repairs_off:
            return False
        self._notes.repaired("requeue")
        self._expiries += 1
        self._attempts -= 1
        self._deliveries -= 1
        return True

    async def _learn_cause(self, lease: Lease, *, delivered: bool) -> None:
        if lease.watch and (cause := await lease.watch.broke()) and delivered:
            self.has_crashed = True
            self._crashed = self._care.crashes.record(self._request.body, cause, lease.url)

    def _lost(self, lease: Lease) -> Refusal:
        self._notes.error_code = lease.lost.code if lease.lost else Code.ENGINE_LOST
        if lease.lost:
            return Refusal(502, lease.lost.code, f"{lease.lost.title} {lease.lost.hint}")
        return engine_lost(self._crashed)

    def _give_up(self, lease: Lease) -> Refusal:
        refusal = self._lost(lease)
        self.outcome, self.status = "broken", refusal.status
        return refusal

    def _answered(self, watch: TurnWatch) -> None:
        watch.answered()
        self._care.crashes.answered(self._request.body)

    async def _converse(
        self, http: aiohttp.ClientSession, lease: Lease
    ) -> tuple[aiohttp.ClientResponse, bytes | None, bytes]:
        """The reply, the engine's error if it gave one, and what the client has yet to get."""
        client, request, family = self._client, self._request, lease.served.family
        off, repaired = self._care.repairs_off, Repaired(request.body)
        if lease.watch and request.generates:
            await lease.watch.generating(request)
        if lease.nearest and len(request.body) > LARGE_BODY_BYTES:
            repaired = await asyncio.to_thread(repair_request, request, family, off)
        elif lease.nearest:
            repaired = repair_request(request, family, off)
        body = self._noted(repaired)
        headers = _without(client.headers, _NOT_FOR_ENGINE)
        if lease.key:
            headers["Authorization"] = f"Bearer {lease.key}"
        data = io.BytesIO(body) if len(body) > LARGE_BODY_BYTES else body or None
        url = URL(lease.url + client.rel_url.raw_path_qs, encoded=True)
        async with http.request(
            client.method, url, headers=headers, data=data, allow_redirects=False
        ) as reply:
            self.status = reply.status
            if not reply.ok:
                error = await reply.read()
                return (
                    reply,
                    error,
                    self._noted(repair_error(request, family, reply.status, error, off))
                    if lease.nearest
                    else error,
                )
            self._notes.engine_id = reply.headers.get("x-request-id") or reply.headers.get("request-id")
            guard = None
            if lease.nearest and request.generates:
                guard = Guard(
                    request,
                    (*off, "end_loop") if lease.served.ends_loops else off,
                    self._care.earlier_loops,
                    repaired.repairs,
                )
            if not (request.generates and reply.content_type == "text/event-stream"):
                return reply, None, await self._relay_whole(reply, lease.watch, guard)
            try:
                return reply, *await self._relay_events(reply, lease.watch, guard)
            except asyncio.CancelledError:
                if FAMILIES[family].forgets_at_cancel and self._notes.answering and self.outcome != "done":
                    await self._run_on(reply)
                raise

    def _noted(self, repaired: Repaired) -> bytes:
        for name in repaired.repairs:
            self._notes.repaired(name)
        return repaired.body

    def _note_findings(self, guard: Guard | None) -> None:
        if guard is None:
            return
        found, notes = guard.findings, self._notes
        notes.thinking, notes.answering, notes.calls_tool = found.thinking, found.answering, found.calls_tool
        notes.garbage, notes.spoiled, notes.error_code = found.garbage, found.spoiled, found.error_code
        notes.response_id = found.response_id
        for name in found.repairs:
            notes.repaired(name)

    async def _relay_events(
        self, reply: aiohttp.ClientResponse, watch: TurnWatch | None, guard: Guard | None
    ) -> tuple[bytes | None, bytes]:
        stream, held = EventStream(), b""
        if watch is None:
            await self._pass_on(reply, b"", None)
        try:
            while piece := await reply.content.readany():
                events = stream.feed(piece)
                held += guard.feed(events) if guard else events
                self._note_findings(guard)
                if events and (self._response is not None or stream.begun or len(held) > _MOST_HELD_BYTES):
                    if watch and stream.error is None:
                        watch.output()
                        if stream.finished:  # here, since a client may hang up as soon as it has that
                            self._answered(watch)
                    if guard and guard.has_cut:
                        reply.close()
                        return None, held
                    if held:
                        events, held = held, b""
                        await self._pass_on(reply, events, watch)
                    if stream.finished:
                        self.outcome = "done"
            held += guard.feed(stream.finish()) + guard.release() if guard else stream.finish()
            self._note_findings(guard)
        except aiohttp.ClientError as failure:
            _forget_frames(failure)
            if not stream.finished:
                raise _EngineLost(explained=stream.ended) from None
        if not stream.ended:
            raise _EngineLost
        return stream.error, held

    async def _run_on(self, reply: aiohttp.ClientResponse) -> None:
        """A reply that ends by itself leaves its conversation in the cache. A dropped one does not."""
        ending = asyncio.ensure_future(reply.content.read())
        limit = asyncio.ensure_future(self._care.run_on())
        try:
            await asyncio.wait([ending, limit], return_when=asyncio.FIRST_COMPLETED)
            self.ran_on = ending.done() and not ending.exception()
        finally:
            ending.cancel()
            limit.cancel()

    async def _relay_whole(
        self, reply: aiohttp.ClientResponse, watch: TurnWatch | None, guard: Guard | None
    ) -> bytes:
        held = bytearray()
        while piece := await reply.content.readany():
            held += piece
            if self._response is not None or len(held) > _MOST_HELD_BYTES:
                await self._pass_on(reply, bytes(held), watch)
                held.clear()
        if watch:
            watch.output()
            self._answered(watch)
        if guard is None or self._response is not None:
            return bytes(held)
        is_long = len(held) > _LONG_REPLY_BYTES
        whole = await asyncio.to_thread(guard.whole, bytes(held)) if is_long else guard.whole(bytes(held))
        self._note_findings(guard)
        return whole

    async def _pass_on(
        self, reply: aiohttp.ClientResponse, piece: bytes, watch: TurnWatch | None, *, is_whole: bool = False
    ) -> None:
        """The one place where a response is committed."""
        if watch:
            watch.waiting = False
        try:
            if self._response is None:
                headers = {**_without(reply.headers, _HOP_BY_HOP), **self._care.reply_headers}
                self._response = web.StreamResponse(status=reply.status, headers=headers)
                if not (reply.ok and reply.content_type == "text/event-stream"):
                    self._response.content_length = len(piece) if is_whole else reply.content_length
                await self._response.prepare(self._client)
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
        await self._pass_on(reply, held, None, is_whole=True)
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
        if transport := self._client.transport:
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


def _forget_frames(failure: Exception) -> None:
    """aiohttp keeps its errors, and their frames would keep the request's body after it has ended."""
    failure.__traceback__ = None


def _without(headers: Mapping[str, str], names: set[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if name.lower() not in names and not name.lower().startswith("access-control-")
    }
