"""Holds the last few requests and replies in memory, while the user's switch is on.

They go nowhere but to the client that asks to read one. No header is held, since the token is one.
"""

import asyncio
from dataclasses import dataclass, field

from engine_runner.gateway.delivery import ReplyHead
from engine_runner.gateway.recipients import Recipient
from engine_runner.gateway.refusals import Refusal
from engine_runner.protocol.turn_texts import (
    MOST_TURNS_KEPT,
    KeepTexts,
    ListTexts,
    ReadText,
    TextsKept,
    TurnText,
)
from engine_runner.turns.turn import Turn

MOST_BYTES_EACH = 4 * 2**20
"""Of one request, and of one reply. The rest is left out."""


@dataclass
class _Exchange:
    request: bytes
    reply: bytearray = field(default_factory=bytearray)
    is_dropped: bool = False

    def add(self, piece: bytes) -> None:
        if not self.is_dropped:
            self.reply += piece[: MOST_BYTES_EACH - len(self.reply)]

    def drop(self) -> None:
        """Let go of the text now, though its turn may still be running."""
        self.is_dropped = True
        self.request = b""
        self.reply = bytearray()


class _Copying:
    """A recipient that passes everything on to another, and keeps a copy."""

    def __init__(self, client: Recipient, exchange: _Exchange) -> None:
        self._client = client
        self._exchange = exchange

    @property
    def has_begun(self) -> bool:
        return self._client.has_begun

    async def write(self, head: ReplyHead, piece: bytes) -> None:
        await self._client.write(head, piece)
        self._exchange.add(piece)

    async def finish(self, head: ReplyHead, rest: bytes) -> None:
        await self._client.finish(head, rest)
        self._exchange.add(rest)

    async def fail(self, refusal: Refusal | None) -> None:
        await self._client.fail(refusal)
        if refusal:
            self._exchange.add(refusal.event())


class KeptTexts:
    def __init__(self) -> None:
        self._is_on = False
        self._kept: dict[float, _Exchange] = {}
        """By when each turn began. The oldest is first."""

    def copying(self, turn: Turn, client: Recipient) -> Recipient:
        """The recipient for a client's turn, which is the client itself while the switch is off."""
        if not (self._is_on and turn.request.generates):
            return client
        exchange = self._kept[turn.began] = _Exchange(turn.request.body[:MOST_BYTES_EACH])
        if len(self._kept) > MOST_TURNS_KEPT:
            self._kept.pop(next(iter(self._kept))).drop()
        return _Copying(client, exchange)

    def forget(self) -> None:
        while self._kept:
            self._kept.popitem()[1].drop()

    async def switch(self, request: KeepTexts) -> TextsKept:
        self._is_on = request.is_on
        if not self._is_on:
            self.forget()
        return await self.listed(ListTexts())

    async def listed(self, _: ListTexts) -> TextsKept:
        return TextsKept(self._is_on, tuple(self._kept))

    async def read(self, request: ReadText) -> TurnText | None:
        exchange = self._kept.get(request.began)
        if exchange is None:
            return None
        return await asyncio.to_thread(_laid_out, exchange.request, bytes(exchange.reply))


def _laid_out(request: bytes, reply: bytes) -> TurnText:
    from engine_runner.formats.transcript import readable_reply, readable_request

    def note_on_cut(body: bytes) -> str:
        is_cut = len(body) >= MOST_BYTES_EACH
        return f"\n\n[Only the first {MOST_BYTES_EACH // 2**20} MiB were kept.]" if is_cut else ""

    return TurnText(
        request=readable_request(request) + note_on_cut(request),
        reply=readable_reply(reply) + note_on_cut(reply),
        raw_request=request.decode(errors="replace") + note_on_cut(request),
        raw_reply=reply.decode(errors="replace") + note_on_cut(reply),
    )
