"""The life of a turn. `Pipeline._run_stages` lists its stages in order.

Each stage returns a value, and only this file writes those values to the `Turn`. A client's request and a
warm-up take the same way, so the watchdog, the panel and the history see both. A client that disconnects
cancels the task that runs its turn, at whatever stage that is.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from engine_runner.engine.local import Engine
from engine_runner.engine.questions import AUTHORITIES
from engine_runner.formats.json_values import decoded
from engine_runner.gateway.delivery import Delivery, ReplyHead
from engine_runner.gateway.dialects import dialect_of
from engine_runner.gateway.guard.apis import error_code_in
from engine_runner.gateway.recipients import Recipient
from engine_runner.gateway.refusals import Refusal
from engine_runner.gateway.relay import Relay
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.backend import Backend, Lease
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.findings import Findings
from engine_runner.protocol.request import Request
from engine_runner.protocol.turn_report import Pace
from engine_runner.storage.settings import Settings
from engine_runner.turns import adapting, garbled, hints, resending
from engine_runner.turns.conversations import Conversation, Conversations
from engine_runner.turns.crashes import Crashes, engine_lost
from engine_runner.turns.engine_cache import Ending, EngineCache, Use
from engine_runner.turns.engine_queue import EngineQueue
from engine_runner.turns.following import LaunchFollower
from engine_runner.turns.full_context import FullContexts
from engine_runner.turns.kept_texts import KeptTexts
from engine_runner.turns.model_queue import ModelQueue
from engine_runner.turns.pools import with_session_id
from engine_runner.turns.swapping import TOKENS_ROUTE, Swapper
from engine_runner.turns.telling import MissingVision, StoppedAgents
from engine_runner.turns.turn import OpenTurns, Turn, clock
from engine_runner.turns.warmer import Warmer

_CANCELLED = "It was cancelled in NInfer Tray."
_NO_CONTENT = ReplyHead(status=204, headers={}, is_stream=False, length=0, engine_id=None)
_NO_CONNECTIONS = "NInfer Tray has too many connections open. Close some clients, and try again."


class Machine(Backend, Protocol):
    """The machine that is active: this computer, another runner, or a server that is only attached."""

    @property
    def is_this_computer(self) -> bool: ...

    @property
    def is_another_runner(self) -> bool: ...


class Pipeline:
    def __init__(
        self,
        machine: Machine,
        engine: Engine,
        model_queue: ModelQueue,
        open_turns: OpenTurns,
        settings: Callable[[], Settings],
        feed: SnapshotFeed,
    ) -> None:
        self._machine = machine
        self._engine = engine
        self._model_queue = model_queue
        self._open_turns = open_turns
        self._settings = settings
        self._feed = feed
        self._conversations = Conversations()
        self._crashes = Crashes()
        self._full_contexts = FullContexts()
        self._garbled = garbled.GarbledRun()
        self._stopped_agents = StoppedAgents(feed, asyncio.get_running_loop().call_later)
        self._missing_vision = MissingVision(feed)
        self._cache = EngineCache(self._conversations)
        self._engine_queue = EngineQueue(self._evicted_by)
        self._launches = LaunchFollower(engine, self._cache)
        self.texts = KeptTexts()
        self.swapper = Swapper(engine, settings, self.take)
        self.warmer = Warmer(
            engine, self._conversations, self._cache, self.swapper, open_turns, settings, self.take
        )

    async def answer(self, request: Request, client: Recipient) -> None:
        """Take a client's request, as the gateway hands it over. Raises Refusal for a faulty hint."""
        if hints.is_hint(request) and not self._machine.is_another_runner:
            if self._machine.is_this_computer:
                self.warmer.take_hint(request)
            await client.finish(_NO_CONTENT, b"")
        else:
            turn = Turn(request)
            await self.take(turn, self.texts.copying(turn, client))

    async def take(self, turn: Turn, recipient: Recipient) -> None:
        """Run a turn to its end. The recipient gets a reply or an error, unless the task is cancelled."""
        deadline = asyncio.timeout(None)
        self._identify(turn)
        with self._recording(turn, deadline):
            try:
                async with deadline:
                    await self._run_stages(turn, recipient)
            except TimeoutError:
                await self._fail(turn, recipient, Refusal(409, Code.REQUEST_CANCELLED, _CANCELLED))
            except TrayError as error:
                # Oh My Pi shows a 409's message, but retries a 503 in silence for minutes.
                turn.outcome = "refused"
                await self._fail(turn, recipient, Refusal(409, error.problem.code, str(error)))

    async def _run_stages(self, turn: Turn, recipient: Recipient) -> None:
        """Run the stages between `_identify` and `_record`. `resending` sets the limits to both loops."""
        while True:
            await self._wait_for_warm_up(turn)
            async with self._wait_for_model_and_lease(turn) as lease:
                try:
                    if await self._wait_for_slot(turn, lease) and await self._deliver(turn, lease, recipient):
                        return
                finally:
                    self._engine_queue.leave(turn)

    async def _deliver(self, turn: Turn, lease: Lease, recipient: Recipient) -> bool:
        """Run the stages that need a slot of the engine. Gives whether the turn has ended."""
        async with self._prepare_cache(turn, lease):
            while True:
                body = await self._adapt(turn, lease)
                delivery = await self._send_and_guard(turn, lease, body, recipient)
                if not await self._demands_a_repair(turn, lease, delivery):
                    return await self._finish_or_resend(turn, lease, delivery, recipient)

    # The stages, in order.

    def _identify(self, turn: Turn) -> None:
        """Find the turn's conversation. A background turn brings its own."""
        request = turn.request
        if request.generates and not turn.is_background:
            turn.placement = self._conversations.place(request, clock())
            turn.is_recorded = not self._machine.is_another_runner
        turn.tell("%s from %s, %d bytes; %s", request.route, request.client, request.size, turn.placement)

    async def _wait_for_warm_up(self, turn: Turn) -> None:
        turn.begin_wait("warm_up")
        await self.warmer.wait_for_warm_up(turn)

    @contextlib.asynccontextmanager
    async def _wait_for_model_and_lease(self, turn: Turn) -> AsyncIterator[Lease]:
        """Get the right to send one request to a ready engine that serves the model which the turn names."""
        if turn.is_background:
            async with self._engine.acquire_in_background() as lease:
                yield lease
            return
        for _ in range(ModelQueue.MOST_WAITS):
            turn.has_model = False
            is_local = self._machine.is_this_computer
            if is_local:
                turn.begin_wait("other_model")
                await self._model_queue.wait_for_model(turn)
            turn.has_model = True
            turn.begin_wait("load")
            async with self._machine.acquire() as lease:
                if not is_local or self._model_queue.is_served(turn, lease):
                    yield lease
                    return
            turn.tell("another model was loaded meanwhile, so it waits for its own again")
        raise self._model_queue.not_served(turn)

    async def _wait_for_slot(self, turn: Turn, lease: Lease) -> bool:
        """Wait until the engine can begin the turn. Gives False if that engine has gone meanwhile."""
        prompt = turn.placement.prompt
        is_title = prompt is not None and prompt.identity.is_title
        is_dispensable = is_title and self._settings().keep_warm and not self.swapper.saves_slots(lease)
        show_wait = partial(turn.begin_wait, "turn")
        has_waited = await self._engine_queue.enter(turn, lease, show_wait, is_dispensable=is_dispensable)
        if not (has_waited and lease.watch):
            return True
        present = self._engine.direct()
        is_same_launch = present is not None and present.launch == lease.launch
        return is_same_launch and self._engine.state.phase in ("ready", "draining")

    @contextlib.asynccontextmanager
    async def _prepare_cache(self, turn: Turn, lease: Lease) -> AsyncIterator[None]:
        """Restore the turn's conversation if it is saved, learn why it is cold, and note what it evicts."""
        turn.lease = lease
        request = turn.request
        if not (request.generates and lease.nearest) or request.route == TOKENS_ROUTE:
            yield
            return
        self._cache.follow((lease.url, lease.launch), lease.served, is_restored=False)
        use = Use(turn.placement, request.client, request.size, request.reply_limit)
        turn.begin_wait("restore")
        async with self.swapper.swapped_in(turn, lease) as is_in_a_slot:
            if not turn.is_background:
                cold = self._cache.expected_cold(use, is_swapped_in=is_in_a_slot)
                turn.placement = replace(turn.placement, cold=cold)
                turn.tell("goes to launch %d; expected to be %s", lease.launch, cold or "warm")
            await self.warmer.occupy_first_slot(turn, lease)
            turn.end_wait()
            self._cache.delivered(use)
            try:
                yield
            finally:
                self._cache.ended(use, _ending_of(turn), turn.counts.cached_share)

    async def _adapt(self, turn: Turn, lease: Lease) -> bytes:
        adapted = await adapting.adapted_request(turn, lease, self._settings().repairs_off)
        turn.add_repairs(adapted.repairs)
        if adapted.repairs:
            turn.tell("adapted by %s", ", ".join(adapted.repairs))
        return adapted.body

    async def _send_and_guard(self, turn: Turn, lease: Lease, body: bytes, recipient: Recipient) -> Delivery:
        def show_progress(head: ReplyHead, findings: Findings, pace: Pace | None) -> None:
            # It must not name `relay`, or that circle would keep the request's body after the turn.
            turn.engine_id = head.engine_id
            turn.note_progress(findings)
            turn.pace = pace
            turn.accepted.set()

        make_guard = partial(adapting.guard_for, turn, lease, self._settings().repairs_off)
        with contextlib.closing(Relay(AUTHORITIES, lease, recipient, make_guard, show_progress)) as relay:
            turn.pace = relay.pace
            turn.note_sent()
            delivery = await relay.deliver(with_session_id(turn, lease), body)
            turn.status = delivery.head.status if delivery.head else None
            turn.findings = delivery.findings
            turn.counts = delivery.counts
            turn.tell("%s, with status %s", delivery.ending, turn.status)
            if delivery.ending == "abandoned":
                turn.finished_after_cancel = await self.warmer.finish_abandoned_reply(turn, lease, relay)
                raise asyncio.CancelledError
        return delivery

    async def _demands_a_repair(self, turn: Turn, lease: Lease, delivery: Delivery) -> bool:
        repair = await adapting.demanded_repair(turn, lease, delivery, self._settings().repairs_off)
        if repair:
            turn.demanded_repairs += (repair,)
            turn.tell("the refusal calls for the repair %s", repair)
        return repair is not None

    async def _finish_or_resend(
        self, turn: Turn, lease: Lease, delivery: Delivery, recipient: Recipient
    ) -> bool:
        """End the turn and give True, or give False if the request is to be sent again."""
        if delivery.ending == "unsent":
            turn.outcome = "refused"
            await self._fail(turn, recipient, Refusal(429, Code.TOO_MANY_REQUESTS, _NO_CONNECTIONS))
            return True
        if delivery.ending == "cut":
            turn.outcome = "broken"  # also if the client leaves while the cause is being found
        is_replaced = await self._learn_engines_fate(turn, lease, delivery)
        known = resending.Circumstances(
            client_has_output=recipient.has_begun,
            is_background=turn.is_background,
            engine_is_replaced=is_replaced,
            crashes_again=bool(turn.crashed and turn.crashed.repeats),
            may_requeue=lease.nearest and "requeue" not in self._settings().repairs_off,
        )
        verdict, turn.tries = resending.decide(delivery, turn.tries, known)
        turn.tell("%s, after %s", verdict.replace("_", " "), turn.tries)
        if verdict == "finish":
            await self._finish(turn, lease, delivery, recipient)
        elif verdict == "give_up":
            turn.outcome = "broken"
            refusal = None if delivery.is_explained else engine_lost(turn.crashed, lease.lost)
            await self._fail(turn, recipient, refusal)
        elif verdict == "requeue":
            turn.add_repairs(["requeue"])
        return verdict in ("finish", "give_up")

    def _record(self, turn: Turn) -> None:
        """Tell the turn's conversation how it ended. The history hears of it from `OpenTurns`."""
        turn.ended = time.time()
        turn.end_wait()
        turn.accepted.set()
        turn.add_repairs(turn.findings.repairs)
        turn.spoiled = turn.spoiled or turn.findings.spoiled
        turn.error_code = turn.error_code or turn.findings.error_code
        if not turn.is_background:
            outcome = "done" if turn.finished_after_cancel else turn.outcome
            self._conversations.ended(turn.placement, outcome, turn.findings, clock())
        turn.tell(
            "%s; error %s, spoiled %s, repairs %s", turn.outcome, turn.error_code, turn.spoiled, turn.repairs
        )

    # What the stages share.

    def _evicted_by(self, use: Use) -> list[Conversation]:
        """No cache is worth a wait while a stop is waiting for the turns to end."""
        return [] if self._engine.state.phase == "draining" else self._cache.displaced_by(use)

    @contextlib.contextmanager
    def _recording(self, turn: Turn, deadline: asyncio.Timeout) -> Iterator[None]:
        """List a generation among the open turns, and record it at its end. Listing models is no such."""
        if not turn.request.generates:
            yield
            return
        self._stopped_agents.turn_began(turn)
        try:
            with self._open_turns.holding(turn, deadline):
                try:
                    yield
                finally:
                    self._record(turn)
        finally:
            self._model_queue.turn_ended(turn)
            self.warmer.turn_ended(turn)
            self._stopped_agents.turn_ended(turn)
            self._missing_vision.turn_ended(turn)

    async def _learn_engines_fate(self, turn: Turn, lease: Lease, delivery: Delivery) -> bool:
        """Wait until the watchdog knows whether the engine is well. Gives whether to try another."""
        if lease.watch is None or delivery.ending == "answered":
            return False
        if delivery.ending == "refused":
            status = None if delivery.head is None or delivery.head.ok else delivery.head.status
            if not await lease.watch.refused(delivery.error, status):
                return False
        cause = await lease.watch.broke()
        if cause and delivery.reached_engine:
            turn.crashed = self._crashes.record(turn.request.body, cause, lease.url)
            turn.tell("the engine crashed under it (%s); crashes so far: %d", cause.code, turn.crashed.times)
        return True

    async def _finish(self, turn: Turn, lease: Lease, delivery: Delivery, recipient: Recipient) -> None:
        """Pass on the rest of what the engine said, be that an answer or an error."""
        head, rest = delivery.head, delivery.rest
        assert head, "only a reply that has begun can be finished"
        turn.outcome = "done" if head.ok else "refused"
        if delivery.ending == "answered":
            self._crashes.answered(turn.request.body)
            self._full_contexts.answered(turn.request)
            self._count_garbled(turn, lease)
        else:
            turn.error_code = error_code_in(decoded(delivery.error)) or f"http_{head.status}"
            turn.spoiled = "stream_error" if head.ok else None
        if not head.ok:
            adapted = adapting.adapted_error(turn, lease, rest, self._settings().repairs_off)
            turn.add_repairs(adapted.repairs)
            head, rest = self._full_contexts.in_place_of(turn.request, head, adapted.body)
        await recipient.finish(head, rest)

    async def _fail(self, turn: Turn, recipient: Recipient, refusal: Refusal | None) -> None:
        if refusal:
            turn.error_code = refusal.code
            if not recipient.has_begun:
                turn.status = refusal.status_for(dialect_of(turn.request.client))
        await recipient.fail(refusal)

    def _count_garbled(self, turn: Turn, lease: Lease) -> None:
        """Have the engine's cache dropped after several garbled replies.

        This happens while the turn still has its lease, or a stop that waits for it would save that cache.
        """
        if turn.is_background or not (turn.request.generates and turn.is_on_own_engine):
            return
        since = self._garbled.add(turn.began, is_garbled=turn.findings.garbage)
        if since is None or "cold_restart" in self._settings().repairs_off:
            return
        restarts = self._engine.drop_cache(saved_since=since, launch=lease.launch)
        turn.tell("one garbled reply too many; the engine %s", "restarts" if restarts else "is not wanted")
        if restarts:
            turn.add_repairs(["cold_restart"])
            self._feed.post(garbled.RESTARTED)


def _ending_of(turn: Turn) -> Ending:
    """What the turn's last delivery has left in the engine's cache."""
    if turn.outcome == "refused" or turn.spoiled == "stream_error":
        return "refused"
    is_whole = turn.outcome == "done" and "end_loop" not in turn.findings.repairs
    return "read" if is_whole or turn.finished_after_cancel else "dropped"
