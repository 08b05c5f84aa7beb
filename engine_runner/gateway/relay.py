"""Sends one request to the engine once, and passes the reply on.

NInfer opens a stream before it has read the prompt, and may die long afterwards. So the reply is held until
real output begins: up to then the client has seen nothing, and the request could be sent again. From then on
each event is passed on at once. The relay decides nothing more, and returns how it went.
"""

import asyncio
import contextlib
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import aiohttp
from aiohttp.http import RawResponseMessage
from yarl import URL

from engine_runner.gateway.delivery import TAIL_BYTES, Delivery, Ending, ReplyHead, TokenCounts
from engine_runner.gateway.exchange import Exchange, Unreachable
from engine_runner.gateway.guard import Guard
from engine_runner.gateway.recipients import Recipient
from engine_runner.gateway.streams import EventStream, split_events
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.findings import Findings
from engine_runner.protocol.request import Request
from engine_runner.protocol.turn_report import Pace
from engine_runner.system.accepting import is_our_shortage

_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "content-length"}
_NOT_FOR_ENGINE = _HOP_BY_HOP | {
    *("authorization", "x-api-key", "proxy-authorization", "cookie", "origin"),
    *("host", "expect", "accept-encoding", "content-encoding"),
}
_EVENT_STREAM = "text/event-stream"
_LONG_REPLY_BYTES = 2**14
"""A whole reply longer than this is guarded on a thread, so that other streams go on."""
_MOST_HELD_BYTES = 16 * 2**20
_FINISH_THEN_USAGE = re.compile(rb'"finish_reason": ?".*"completion_tokens"', re.DOTALL)
_NO_FINDINGS = Findings()

OnProgress = Callable[[ReplyHead, Findings, Pace | None], None]
"""Called when the engine has taken the request, and after each piece of its stream."""


class Relay:
    """Close it afterwards: that drops the connection, and with it any work that the engine still has."""

    def __init__(
        self,
        authorities: ssl.SSLContext,
        lease: Lease,
        recipient: Recipient,
        make_guard: Callable[[], Guard | None],
        on_progress: OnProgress,
    ) -> None:
        self._authorities = authorities
        self._lease = lease
        self._watch = lease.watch
        self._recipient = recipient
        self._make_guard = make_guard
        self._guard: Guard | None = None
        """Made once the engine has taken the request, so that this delays nothing."""
        self._on_progress = on_progress
        self._exchange: Exchange | None = None
        self._head: ReplyHead | None = None
        self._stream = EventStream()
        self._has_passed_on_all = False
        self._tail = b""
        self.pace = Pace(time.time()) if lease.is_attached else None

    async def deliver(self, request: Request, body: bytes) -> Delivery:
        """Send `body` in the request's place.

        A cancel of the task gives "abandoned" instead of CancelledError, which the caller must then raise.
        """
        try:
            async with asyncio.timeout(None) as deadline:
                with self._letting_watchdog_cut(deadline):
                    return await self._send_and_read(request, body)
        except asyncio.CancelledError:
            # A client may hang up as soon as it has the final event.
            return self._result("answered" if self._has_passed_on_all else "abandoned")
        except (aiohttp.ClientError, TimeoutError) as failure:
            # aiohttp keeps its errors, and their frames would keep the request's body after it has ended.
            failure.__traceback__ = None
            if is_our_shortage(failure) and not self._recipient.has_begun:
                return self._result("unsent")
            reached_engine = not isinstance(failure, Unreachable)
            return replace(self._broken(), reached_engine=reached_engine)

    async def read_to_end(self) -> bool:
        """Read and drop the rest of an abandoned reply. Gives whether the engine finished it."""
        if not (self._exchange and self._head):
            return False
        try:
            await self._exchange.content.read()
        except aiohttp.ClientError:
            return False
        return True

    def close(self) -> None:
        if self._exchange:
            self._exchange.close()

    async def _send_and_read(self, request: Request, body: bytes) -> Delivery:
        if self._watch and request.generates:
            await self._watch.generating(request)
        url = URL(self._lease.url + (request.target or request.route), encoded=True)
        exchange = self._exchange = Exchange(url, self._authorities)
        head = self._head = _head_of(await exchange.ask(request.method, self._headers_of(request), body))
        if not head.ok:
            error = await exchange.content.read()
            return replace(self._result("refused", error), error=error)
        self._guard = self._make_guard()
        self._on_progress(head, _NO_FINDINGS, self.pace)
        if request.generates and head.is_stream:
            return await self._relay_events(exchange, head)
        return await self._relay_whole(exchange, head)

    def _headers_of(self, request: Request) -> dict[str, str]:
        headers = _without(request.headers, _NOT_FOR_ENGINE)
        if self._lease.key:
            headers["Authorization"] = f"Bearer {self._lease.key}"
        return headers

    async def _relay_events(self, exchange: Exchange, head: ReplyHead) -> Delivery:
        stream = self._stream
        held = b""
        if self._watch is None:  # nobody here could send it again, so nothing is held back
            await self._pass_on(head, b"")
        while piece := await self._next_piece(exchange):
            events = stream.feed(piece)
            if self.pace and stream.begun and events:
                self.pace = self.pace.with_output(time.time(), len(split_events(events)))
            held += await self._guarded(head, events)
            has_output = self._recipient.has_begun or stream.begun or len(held) > _MOST_HELD_BYTES
            if not (events and has_output):
                continue
            if stream.error is None:
                self._tell_watchdog(is_whole=stream.finished)
            if self._guard and self._guard.has_cut:
                exchange.close()
                return self._result("answered", held)
            if held:
                await self._pass_on(head, held)
                held = b""
            self._has_passed_on_all = stream.finished or self._lacks_only_its_end_mark()
        held += await self._guarded(head, stream.finish())
        if self._guard:
            held += self._guard.release()
        if stream.error is not None:
            return replace(self._result("refused", held), error=stream.error)
        return self._result("answered", held) if stream.finished else self._broken()

    def _lacks_only_its_end_mark(self) -> bool:
        """Whether an attached server's chat stream has passed on its finish reason and its usage.

        Oh My Pi hangs up then, and LiteLLM sends [DONE] a moment later. No log of ours would show that
        the reply was whole.
        """
        return self.pace is not None and _FINISH_THEN_USAGE.search(self._tail) is not None

    async def _next_piece(self, exchange: Exchange) -> bytes:
        """The next bytes of a stream, or none at its end. A break after the final event is such an end."""
        try:
            return await exchange.content.readany()
        except aiohttp.ClientError as failure:
            if not self._stream.finished:
                raise
            failure.__traceback__ = None
            return b""

    async def _guarded(self, head: ReplyHead, events: bytes) -> bytes:
        if self._guard is None:
            return events
        if self._guard.may_block(events):
            passed = await asyncio.to_thread(self._guard.feed, events)
        else:
            passed = self._guard.feed(events)
        self._on_progress(head, self._guard.findings, self.pace)
        return passed

    async def _relay_whole(self, exchange: Exchange, head: ReplyHead) -> Delivery:
        held = bytearray()
        while piece := await exchange.content.readany():
            held += piece
            if self._recipient.has_begun or len(held) > _MOST_HELD_BYTES:
                await self._pass_on(head, bytes(held))
                held.clear()
        self._tell_watchdog(is_whole=True)
        body = bytes(held)
        if self._guard and not self._recipient.has_begun:
            body = await self._guarded_whole(self._guard, head, body)
        return self._result("answered", body)

    async def _guarded_whole(self, guard: Guard, head: ReplyHead, body: bytes) -> bytes:
        """The body for the client. If the guard makes an error of it, the reply's status changes too."""
        if len(body) > _LONG_REPLY_BYTES or guard.may_block(body):
            body = await asyncio.to_thread(guard.whole, body)
        else:
            body = guard.whole(body)
        if guard.has_cut:
            self._head = replace(head, status=guard.error_status)
        return body

    async def _pass_on(self, head: ReplyHead, piece: bytes) -> None:
        """Write to the client. The time that a slow client takes is not held against the engine."""
        if self._watch:
            self._watch.waiting = False
        await self._recipient.write(head, piece)
        if self._watch:
            self._watch.waiting = True
        self._tail = (self._tail + piece[-TAIL_BYTES:])[-TAIL_BYTES:]

    def _tell_watchdog(self, *, is_whole: bool) -> None:
        if self._watch:
            self._watch.output()
            if is_whole:
                self._watch.answered()

    @contextlib.contextmanager
    def _letting_watchdog_cut(self, deadline: asyncio.Timeout) -> Iterator[None]:
        """Let the watchdog end the wait for an engine that will not answer."""

        def cut() -> None:
            if not deadline.expired():
                deadline.reschedule(0)

        if self._watch:
            self._watch.on_cut = cut
            self._watch.waiting = True
        try:
            yield
        finally:
            if self._watch:
                self._watch.on_cut = None
                self._watch.waiting = False

    def _broken(self) -> Delivery:
        if not self._recipient.has_begun:
            return self._result("lost")
        return replace(self._result("cut"), is_explained=self._stream.ended)

    def _result(self, ending: Ending, rest: bytes = b"") -> Delivery:
        findings = self._guard.findings if self._guard else _NO_FINDINGS
        tail = self._tail + rest[-TAIL_BYTES:] if ending == "answered" else b""
        return Delivery(ending, self._head, rest, findings=findings, counts=TokenCounts.in_tail(tail))


def _head_of(reply: RawResponseMessage) -> ReplyHead:
    headers = reply.headers
    length = headers.get("Content-Length")
    return ReplyHead(
        status=reply.code,
        headers=_without(headers, _HOP_BY_HOP),
        is_stream=reply.code < 400 and headers.get("Content-Type", "").lower().startswith(_EVENT_STREAM),
        length=int(length) if length else None,
        engine_id=headers.get("x-request-id") or headers.get("request-id"),
    )


def _without(headers: Mapping[str, str], names: set[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if (lower := name.lower()) not in names and not lower.startswith("access-control-")
    }
