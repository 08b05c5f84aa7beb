"""Carries out `warm_policy`: holds the kept prompt, and sends each warm-up as a background turn."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import aiohttp

from engine_runner.engine.local import Engine
from engine_runner.engine.questions import asking
from engine_runner.families.known import FAMILIES
from engine_runner.families.saving import Saver
from engine_runner.formats.json_values import decoded
from engine_runner.gateway.recipients import Collector, Recipient
from engine_runner.gateway.relay import Relay
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.request import Request
from engine_runner.storage.settings import Settings
from engine_runner.system.background import end_tasks, wait_at_most
from engine_runner.turns import warm_policy, warm_requests
from engine_runner.turns.conversations import Conversations, Placement
from engine_runner.turns.turn import OpenTurns, Turn
from engine_runner.turns.warm_policy import IDLE_SECONDS, PromptToWarm, ReadyEngine

log = logging.getLogger(__name__)

_BEFORE_SAVE_SECONDS = 60.0
_PLACEHOLDER_SECONDS = 10.0
_ABANDONED_REPLY_SECONDS = 2.0

TakeTurn = Callable[[Turn, Recipient], Awaitable[None]]


class Warmer:
    def __init__(
        self,
        engine: Engine,
        conversations: Conversations,
        open_turns: OpenTurns,
        settings: Callable[[], Settings],
        http: aiohttp.ClientSession,
        take_turn: TakeTurn,
    ) -> None:
        self._engine = engine
        self._conversations = conversations
        self._open_turns = open_turns
        self._settings = settings
        self._http = http
        self._take_turn = take_turn
        self._kept: PromptToWarm | None = None
        self._quiet_until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._warming: asyncio.Task[None] | None = None
        self._placeholders: set[asyncio.Task[None]] = set()
        self._last_reason: str | None = None
        engine.supervisor.listen(self._reconsider)

    # Called by the pipeline.

    async def wait_for_warm_up(self, turn: Turn) -> None:
        """Let a client's turn go first: it waits for a warm-up that it can use, and cancels any other."""
        if self._warming is None or turn.is_background or not turn.request.generates:
            return
        if self._kept and warm_policy.can_use(self._kept, turn):
            turn.tell("waits for the warm-up of its conversation")
        else:
            turn.tell("cancels a warm-up that it cannot use")
            self._warming.cancel()
        await asyncio.wait([self._warming])

    async def occupy_first_slot(self, turn: Turn, lease: Lease) -> None:
        """Keep the first slot busy where that makes a long conversation land on a safer one."""
        live = self._conversations.live(time.monotonic())
        is_alone = all(other is turn for other in self._open_turns)
        is_possible = self._is_on and is_alone and turn.is_on_own_engine and self._ready_engine()
        if not (
            turn.conversation and is_possible and warm_policy.needs_protected_slot(turn, lease.served, live)
        ):
            return
        placeholder = Turn(
            warm_requests.placeholder(lease.served), is_background=True, placement=Placement(kind="warm_up")
        )
        turn.tell("goes to a protected slot, while turn %d occupies the first", placeholder.number)
        task = asyncio.create_task(self._take_placeholder(placeholder))
        self._placeholders.add(task)
        task.add_done_callback(self._placeholders.discard)
        await placeholder.accepted.wait()  # it is in the engine's queue, which keeps its order
        turn.conversation.in_protected_slot = True

    async def finish_abandoned_reply(self, turn: Turn, lease: Lease, relay: Relay) -> bool:
        """Give the engine a moment to end a reply whose client has left. Gives whether it did."""
        is_alone = self._open_turns.of_clients == [turn]
        if not (self._is_on and is_alone and warm_policy.should_finish_abandoned_reply(turn, lease.served)):
            return False
        reading = asyncio.create_task(relay.read_to_end())
        patience = asyncio.create_task(self._wait_for_other_conversation(turn))
        try:
            await asyncio.wait([reading, patience], return_when=asyncio.FIRST_COMPLETED)
            is_finished = reading.done() and reading.result()
        finally:
            reading.cancel()
            patience.cancel()
        turn.tell("the abandoned reply %s", "came to its end" if is_finished else "is dropped")
        return is_finished

    def turn_ended(self, turn: Turn) -> None:
        if turn.is_background:
            return
        self._quiet_until = warm_policy.quiet_until(turn, time.monotonic())
        before, self._kept = self._kept, warm_policy.prompt_to_keep(self._kept, turn)
        if self._kept is not before:
            turn.tell("its prompt is kept for warming" if self._kept else "the kept prompt is dropped")
        self._reconsider()

    # Called by the runner.

    async def read_before_save(self, saver: Saver) -> None:
        """Have the kept prompt read exactly, since a slot holds only its last request, maybe a title."""
        kept, lease = self._kept, self._engine.direct()
        if not (kept and lease) or kept.model_id != lease.served.model_id or self._open_turns.of_clients:
            return
        is_lost = kept.conversation.cache_lost or kept.conversation.launch != lease.launch
        if self._engine.state.pause and is_lost:  # a game is waiting
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_BEFORE_SAVE_SECONDS):
                request = await self._request_for(kept, lease)
                if not request.target:  # this engine cannot read a prompt exactly
                    return
                reply = await self._send(kept, request, lease)
                slot = FAMILIES[lease.served.family].slot_in(decoded(reply)) if reply else None
                if slot is not None and self._kept is kept:
                    saver.holds_exactly(slot)
                    self._kept = replace(kept, saved_in=saver.store.tag)

    async def forget(self) -> None:
        """Drop the kept prompt, and end whatever is reading it."""
        self._kept = None
        for turn in self._open_turns:
            if turn.is_background:
                self._open_turns.cancel(turn.number)
        await end_tasks(*self._placeholders, self._warming)

    # Deciding when to warm.

    @property
    def _is_on(self) -> bool:
        return self._settings().keep_warm

    def _ready_engine(self) -> ReadyEngine | None:
        launch = self._engine.supervisor.launch
        if not (launch and launch.served and self._engine.state.phase == "ready"):
            return None
        store_tag = launch.saving.saver.store.tag if launch.saving else None
        return ReadyEngine(launch=self._engine.state.launch, served=launch.served, store_tag=store_tag)

    def _reconsider(self) -> None:
        """Set or clear the timer for the next warm-up. Called after each turn or change of the engine."""
        state = self._engine.state
        if self._timer:
            self._timer.cancel()
        if state.starts_cold or not self._is_on:
            self._kept = None
        if self._warming is None:
            if self._is_due():
                delay = max(IDLE_SECONDS, self._quiet_until - time.monotonic())
                self._timer = asyncio.get_running_loop().call_later(delay, self._begin)
        elif self._kept is None or state.phase in ("draining", "ending", "suspending"):
            self._warming.cancel()

    def _is_due(self) -> bool:
        engine = self._ready_engine()
        if not (self._kept and engine) or self._open_turns.of_clients:
            return False
        reason = warm_policy.why_not_warm(self._kept, engine, self._conversations.live(time.monotonic()))
        if reason and reason != self._last_reason:
            log.debug("No warm-up: conversation %s %s", self._kept.conversation.id, reason)
        self._last_reason = reason
        return reason is None

    def _begin(self) -> None:
        if self._is_due() and self._kept and (lease := self._engine.direct()):
            self._warming = asyncio.create_task(self._warm(self._kept, lease))
            self._warming.add_done_callback(self._after_warm_up)

    def _after_warm_up(self, task: asyncio.Task[None]) -> None:
        self._warming = None
        if not task.cancelled() and task.exception():
            self._kept = None
            # Only its type, since its message may quote the prompt.
            log.error("A warm-up failed: %s", type(task.exception()).__name__)
        self._reconsider()

    # Sending.

    async def _warm(self, kept: PromptToWarm, lease: Lease) -> None:
        reply = await self._send(kept, await self._request_for(kept, lease), lease)
        if reply is None and self._kept is kept:
            self._kept = None  # it was refused, or may be what crashed the engine

    async def _request_for(self, kept: PromptToWarm, lease: Lease) -> Request:
        """The request that reads the kept prompt. It has a `target` if it reads exactly that and no more."""
        route, served = kept.request.route, lease.served
        fields = await asyncio.to_thread(
            warm_requests.warm_up_fields, kept, served, self._settings().repairs_off
        )
        ask = asking(self._http, lease.url, lease.key)
        target, fields = await FAMILIES[served.family].exact_reading(ask, route, fields) or ("", fields)
        return await asyncio.to_thread(warm_requests.own_request, route, fields, target)

    async def _send(self, kept: PromptToWarm, request: Request, lease: Lease) -> bytes | None:
        """Take a warm-up's turn. Gives the engine's reply, or None if it did not read the prompt."""
        conversation = kept.conversation
        turn = Turn(request, is_background=True, placement=Placement(conversation, "warm_up"))
        reply = Collector()
        try:
            await self._take_turn(turn, reply)
        finally:
            has_read = turn.outcome == "done" and turn.error_code is None
            conversation.in_protected_slot &= has_read
        if not has_read:
            return None
        self._conversations.delivered(turn.placement, request, lease, crowded=False)
        return reply.body

    async def _take_placeholder(self, placeholder: Turn) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PLACEHOLDER_SECONDS):
                await self._take_turn(placeholder, Collector())

    async def _wait_for_other_conversation(self, turn: Turn) -> None:
        """Return when another conversation needs the engine, or after a moment."""
        until = time.monotonic() + _ABANDONED_REPLY_SECONDS
        while (seconds := until - time.monotonic()) > 0:
            if any(other.conversation is not turn.conversation for other in self._open_turns.of_clients):
                return
            await wait_at_most(seconds, self._open_turns.changed)
