"""Carries out `warm_policy`: holds the kept prompts, and sends each warm-up as a background turn."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from engine_runner.engine.local import Engine
from engine_runner.gateway.recipients import Nobody
from engine_runner.gateway.relay import Relay
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.request import Request
from engine_runner.storage.settings import Settings
from engine_runner.system.background import end_tasks, wait_at_most
from engine_runner.turns import hints, warm_policy, warm_requests
from engine_runner.turns.conversations import Conversations, Placement
from engine_runner.turns.engine_cache import EngineCache
from engine_runner.turns.swapping import Swapper
from engine_runner.turns.turn import OpenTurns, TakeTurn, Turn, clock
from engine_runner.turns.warm_policy import Kept, Plan, PromptToWarm

log = logging.getLogger(__name__)

_PLACEHOLDER_SECONDS = 10.0
_ABANDONED_REPLY_SECONDS = 2.0


class Warmer:
    def __init__(
        self,
        engine: Engine,
        conversations: Conversations,
        cache: EngineCache,
        swapper: Swapper,
        open_turns: OpenTurns,
        settings: Callable[[], Settings],
        take_turn: TakeTurn,
    ) -> None:
        self._engine = engine
        self._conversations = conversations
        self._cache = cache
        self._swapper = swapper
        self._open_turns = open_turns
        self._settings = settings
        self._take_turn = take_turn
        self._kept = Kept()
        self._timer: asyncio.TimerHandle | None = None
        self._warming: tuple[PromptToWarm, asyncio.Task[None]] | None = None
        self._placeholders: set[asyncio.Task[None]] = set()
        self._last_reason = ""
        engine.supervisor.listen(self._reconsider)

    # Called by the pipeline.

    async def wait_for_warm_up(self, turn: Turn) -> None:
        """Let a client's turn go first: it waits for a warm-up that it can use, and cancels any other."""
        if self._warming is None or turn.is_background or not turn.request.generates:
            return
        prompt, task = self._warming
        served = self._engine.served
        if (
            served
            and turn.request.model in (None, prompt.request.model)
            and warm_policy.can_use(prompt, turn, served)
        ):
            turn.tell("waits for a warm-up that reads its beginning")
        else:
            turn.tell("cancels a warm-up that it cannot use")
            task.cancel()
        await asyncio.wait([task])

    async def occupy_first_slot(self, turn: Turn, lease: Lease) -> None:
        """Keep the first slot busy where that makes a long conversation land on a safer one."""
        is_alone = all(other is turn for other in self._open_turns)
        is_possible = (
            self._is_on and is_alone and turn.is_on_own_engine and self._engine.state.phase == "ready"
        )
        if not (is_possible and warm_policy.needs_protected_slot(turn, lease.served, self._cache)):
            return
        request = warm_requests.placeholder(lease.served)
        placeholder = Turn(request, is_background=True, placement=Placement(kind="warm_up"))
        turn.tell("goes to a protected slot, while turn %d occupies the first", placeholder.number)
        task = asyncio.create_task(self._take_placeholder(placeholder))
        self._placeholders.add(task)
        task.add_done_callback(self._placeholders.discard)
        await placeholder.accepted.wait()  # it is in the engine's queue, which keeps its order

    async def finish_abandoned_reply(self, turn: Turn, lease: Lease, relay: Relay) -> bool:
        """Give an idle engine a moment to end a reply whose client has left. Gives whether it did."""
        is_alone = self._open_turns.of_clients == [turn]
        if not (self._is_on and is_alone and warm_policy.should_finish_abandoned_reply(turn, lease.served)):
            return False
        reading = asyncio.create_task(relay.read_to_end())
        patience = asyncio.create_task(self._wait_for_another_turn(turn))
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
        before = self._kept.of(turn.conversation)
        self._kept = warm_policy.after_turn(self._kept, turn, clock())
        if (after := self._kept.of(turn.conversation)) is not before:
            turn.tell("its prompt is kept for warming" if after else "its conversation's prompt is dropped")
        self._reconsider()

    def take_hint(self, request: Request) -> None:
        """Wake the engine, and warm what the user is about to use. Raises Refusal for a faulty hint."""
        served = self._engine.served
        if not (self._is_on and served):
            return
        self._kept = hints.after_hint(self._kept, request, self._conversations, served, clock())
        wanted = self._kept.of(self._kept.wanted)
        log.debug(
            "A hint from %s: conversation %s is wanted", request.client, wanted and wanted.conversation.id
        )
        if request.model in (None, served.model_id):
            self._engine.wake()
        if self._warming and wanted and wanted.conversation.cache_lost and self._warming[0] is not wanted:
            self._warming[1].cancel()
        self._reconsider()

    # Called by the runner.

    async def forget(self) -> None:
        """Drop the kept prompts, and end whatever is reading one."""
        self._kept = Kept()
        await end_tasks(*self._placeholders, self._warming[1] if self._warming else None)

    # Deciding when to warm.

    @property
    def _is_on(self) -> bool:
        return self._settings().keep_warm

    def _reconsider(self) -> None:
        """Set or clear the timer for the next warm-up, after a turn, a hint or a change of the engine."""
        state = self._engine.state
        if self._timer:
            self._timer.cancel()
        if state.starts_cold or not self._is_on:
            self._kept = Kept()
        if self._warming is None:
            if (plan := self._plan()).prompt:
                self._timer = asyncio.get_running_loop().call_at(max(plan.at, clock()), self._begin)
        elif not self._kept.prompts or state.phase in ("draining", "ending", "suspending"):
            self._warming[1].cancel()

    def _plan(self) -> Plan:
        lease = self._engine.direct()
        if lease is None or self._engine.state.phase != "ready" or self._open_turns.of_clients:
            return Plan()
        plan = warm_policy.next_warm_up(self._kept, lease.served, self._cache, clock())
        if plan.why_not and plan.why_not != self._last_reason:
            log.debug("No warm-up: %s", plan.why_not)
        self._last_reason = plan.why_not
        return plan

    def _begin(self) -> None:
        if (prompt := self._plan().prompt) and (lease := self._engine.direct()):
            task = asyncio.create_task(self._warm(prompt, lease))
            self._warming = prompt, task
            task.add_done_callback(self._after_warm_up)

    def _after_warm_up(self, task: asyncio.Task[None]) -> None:
        self._warming = None
        if not task.cancelled() and task.exception():
            self._kept = Kept()
            # Only its type, since its message may quote the prompt.
            log.error("A warm-up failed: %s", type(task.exception()).__name__)
        self._reconsider()

    # Sending.

    async def _warm(self, kept: PromptToWarm, lease: Lease) -> None:
        if await self._swapper.restore_in_background(kept, lease):
            self._cache.delivered(use := kept.use)
            self._cache.ended(use, "read")
            return
        request = await asyncio.to_thread(warm_requests.warm_up, kept, lease.served, self._settings())
        turn = Turn(request, is_background=True, placement=kept.use.placement)
        turn.tell("warms %d messages of conversation %s", len(kept.prompt.messages), kept.conversation.id)
        await self._take_turn(turn, Nobody())
        if kept.conversation.cache_lost and self._kept.of(kept.conversation) is kept:
            self._kept = self._kept.without(kept.conversation)  # refused, or maybe what crashed the engine

    async def _take_placeholder(self, placeholder: Turn) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PLACEHOLDER_SECONDS):
                await self._take_turn(placeholder, Nobody())

    async def _wait_for_another_turn(self, turn: Turn) -> None:
        """Return when any client needs the engine, or after a moment."""
        until = clock() + _ABANDONED_REPLY_SECONDS
        while (seconds := until - clock()) > 0 and self._open_turns.of_clients == [turn]:
            await wait_at_most(seconds, self._open_turns.changed)
