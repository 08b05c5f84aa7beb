"""Looks after each turn for the gateway: its conversation, its cache, and what to do when turns go wrong."""

import asyncio
import contextlib
import time

import aiohttp

from engine_runner.engine.local import Engine
from engine_runner.engine.questions import asking
from engine_runner.families.base import Family
from engine_runner.families.known import FAMILIES
from engine_runner.gateway.conversations import Conversations
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.backend import GatewayObserver, Lease, Outcome
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import AnswerNow
from engine_runner.protocol.request import Request
from engine_runner.protocol.snapshot import Notice
from engine_runner.runner.configuration import Configuration
from engine_runner.runner.warming import WORTH_GUARDING_BYTES, Warmer
from engine_runner.storage.settings import Settings
from engine_runner.system.background import wait_at_most

_RUN_ON_SECONDS = 2.0
_GARBAGE_TURNS = 3
_BYTES_PER_TOKEN = 3.5
_USUAL_REPLY_TOKENS = 8192


class TurnCare:
    """The gateway's `Turns`."""

    def __init__(
        self,
        engine: Engine,
        configuration: Configuration,
        feed: SnapshotFeed,
        http: aiohttp.ClientSession,
        observer: GatewayObserver,
    ) -> None:
        self._engine, self._configuration, self._feed, self._http = engine, configuration, feed, http
        self._conversations = Conversations()
        self.warmer = Warmer(engine, self._conversations, configuration, http, observer)
        self._open: dict[Request, Lease | None] = {}
        self._newcomer = asyncio.Event()
        self._garbage_turns = 0
        self._restart: asyncio.Task[None] | None = None

    @property
    def settings(self) -> Settings:
        return self._configuration.settings

    def arrived(self, request: Request) -> int:
        if not request.generates:
            return 0
        self._conversations.place(request, time.monotonic())
        own = self._conversations.of(request)
        if any(self._conversations.of(other) is not own for other in self._open):
            self._newcomer.set()
        self._open[request] = None
        self.warmer.arrived(request)
        return own.loops if own else 0

    async def make_way(self, request: Request, lease: Lease) -> None:
        if not (request.generates and lease.nearest):
            return
        await self.warmer.make_way(request, lease)
        self._open[request], notes = lease, request.notes
        self._conversations.delivered(
            request, lease.launch, _family(lease), crowded=self._is_crowded(request, lease)
        )
        if notes.kind == "main" and notes.cold_cause and lease.watch:
            await self.warmer.shelter(request, lease)

    async def run_on(self, request: Request) -> None:
        is_worth_it = request.notes.kind == "main" and request.notes.size >= WORTH_GUARDING_BYTES
        if is_worth_it and len(self._open) == 1 and self._configuration.settings.keep_warm:
            self._newcomer.clear()
            await wait_at_most(_RUN_ON_SECONDS, self._newcomer)

    def ended(self, request: Request, outcome: Outcome, *, crashed: bool) -> None:
        if request not in self._open:
            return
        lease = self._open.pop(request)
        self._conversations.ended(request, outcome, _family(lease) if lease else None, time.monotonic())
        is_local = bool(lease and lease.watch)
        self.warmer.ended(request, outcome if is_local else "refused", crashed=crashed)
        if is_local and outcome == "done":
            self._garbage_turns = self._garbage_turns + 1 if request.notes.garbage else 0
            if self._garbage_turns == _GARBAGE_TURNS and "cold_restart" not in self.settings.repairs_off:
                request.notes.repaired("cold_restart")
                self._restart = asyncio.create_task(self._restart_cold())

    async def answer_now(self, _: AnswerNow) -> None:
        answers = [
            await asking(self._http, lease.url, lease.key)(
                "POST", "/v1/answer_now", 10, {"request_id": request.notes.engine_id}
            )
            for request, lease in tuple(self._open.items())
            if lease and lease.served.answers_now and request.notes.thinking
        ]
        if not any(status == 200 for status, _ in answers):
            title = "No reply is thinking that this engine could hurry."
            raise TrayError(
                Code.NOT_THINKING, title, "Only newer ninfer-all builds can, and only while a reply thinks."
            )

    def _is_crowded(self, request: Request, lease: Lease) -> bool:
        """The engine reserves each request's whole reply limit."""
        sheltered = sum(each.size for each in self._conversations.live(time.monotonic()) if each.sheltered)
        tokens = (sheltered + request.notes.size) / _BYTES_PER_TOKEN + (
            request.reply_limit or _USUAL_REPLY_TOKENS
        )
        return len(self._open) > 1 or tokens > (lease.served.pool_tokens or lease.served.context_tokens)

    async def _restart_cold(self) -> None:
        title = (
            f"After {_GARBAGE_TURNS} garbled replies in a row, the engine was restarted with an empty cache."
        )
        hint = "If it goes on, close programs that use the card, undo any overclock, and verify the model."
        self._feed.post(Notice(Code.GARBAGE_RESTART, title, hint, "warning"))
        with contextlib.suppress(TrayError):  # the snapshot shows it
            await self._engine.restart(cold=True)


def _family(lease: Lease) -> Family:
    return FAMILIES[lease.served.family]
