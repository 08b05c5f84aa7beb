"""Reads the main conversation back into the engine's cache while the user reads or types."""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec

from engine_runner.engine.local import Engine
from engine_runner.engine.questions import asking
from engine_runner.families.known import FAMILIES
from engine_runner.families.questions import chat_request
from engine_runner.families.saving import Saver
from engine_runner.gateway.conversations import Conversation, Conversations, shared_start
from engine_runner.gateway.repairs import repair_request
from engine_runner.protocol.backend import GatewayObserver, Lease, Outcome
from engine_runner.protocol.history import WARM_CLIENT
from engine_runner.protocol.request import CHAT, RESPONSES, Notes, Request
from engine_runner.runner.configuration import Configuration
from engine_runner.system.background import end_tasks

log = logging.getLogger(__name__)

IDLE_SECONDS = 1.5
_AFTER_HELPER_SECONDS = 120.0
"""A sub-agent or a benchmark comes back after each step, and a warm-up would take its cache."""
_WORTH_WARMING_BYTES = 4096
_MOST_KEPT_BYTES = 16 * 2**20
WORTH_GUARDING_BYTES = 32_000
"""About 8,000 tokens: reading them again takes far longer than a placeholder or the rest of a reply."""
_READ_SECONDS = 900.0
_BEFORE_SAVE_SECONDS = 60.0
_PLACEHOLDER_TOKENS = 60
_LEAST_RESPONSE_TOKENS = 16


@dataclass
class _Kept:
    """The only prompt whose text the app holds."""

    conversation: Conversation
    request: Request
    without_last_turn: bool = False
    """It was cancelled before any answer, so the client will not send it in the same way again."""
    saved_in: str | None = None
    """The tag of the store that holds it exactly."""


class Warmer:
    def __init__(
        self,
        engine: Engine,
        conversations: Conversations,
        configuration: Configuration,
        http: aiohttp.ClientSession,
        observer: GatewayObserver,
    ) -> None:
        self._engine, self._conversations, self._configuration = engine, conversations, configuration
        self._http, self._observer = http, observer
        self._kept: _Kept | None = None
        self._open = 0
        self._quiet_until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._warming: asyncio.Task[None] | None = None
        self._placeholders: set[asyncio.Task[None]] = set()
        engine.supervisor.listen(self._reconsider)
        engine.supervisor.before_save = self._before_save

    def arrived(self, request: Request) -> None:
        """A real request goes first: it cancels any warm-up but one that reads its own beginning."""
        self._open += 1
        if self._warming and not self._continues(request):
            self._warming.cancel()

    async def make_way(self, request: Request, lease: Lease) -> None:
        if self._warming:
            await asyncio.wait([self._warming])

    async def shelter(self, request: Request, lease: Lease) -> None:
        """Keep lane 0 busy while a conversation is read anew: each new request takes the lowest lane."""
        own, family = self._conversations.of(request), FAMILIES[lease.served.family]
        others = (
            each for each in self._conversations.live(time.monotonic()) if each is not own and each.sheltered
        )
        can = (
            family.forgets_at_cancel and lease.served.concurrency > 1 and self._engine.state.phase == "ready"
        )
        is_alone = self._open == (request.notes.kind != "warm_up")
        if own and can and is_alone and own.size >= WORTH_GUARDING_BYTES and self._is_on and not any(others):
            running = asyncio.Event()
            self._placeholders.add(task := asyncio.create_task(self._hold_a_lane(lease, running)))
            task.add_done_callback(self._placeholders.discard)
            await running.wait()
            own.sheltered = True

    def ended(self, request: Request, outcome: Outcome, *, crashed: bool) -> None:
        self._open -= 1
        notes, own = request.notes, self._conversations.of(request)
        is_helper = notes.kind == "sub_agent" or notes.is_own
        self._quiet_until = time.monotonic() + (_AFTER_HELPER_SECONDS if is_helper else IDLE_SECONDS)
        if own and notes.kind == "main" and self._is_on and notes.size >= _WORTH_WARMING_BYTES:
            is_safe = (
                not crashed and outcome != "refused" and not notes.garbage and notes.size <= _MOST_KEPT_BYTES
            )
            unanswered = outcome == "cancelled" and not notes.answering
            self._kept = _Kept(own, request, unanswered) if is_safe else None
        elif self._kept and self._kept.conversation.summarised:
            self._kept = None
        self._reconsider()

    async def close(self) -> None:
        self._kept = None
        await end_tasks(*self._placeholders, self._warming)

    @property
    def _is_on(self) -> bool:
        return self._configuration.settings.keep_warm

    def _continues(self, request: Request) -> bool:
        kept = self._kept
        if (
            not (kept and kept.request.prompt and request.prompt)
            or self._conversations.of(request) is not kept.conversation
        ):
            return False
        if request.notes.cold_cause not in (None, "history_changed"):
            return False
        needed = (
            kept.request.prompt.before_last_reply
            if kept.without_last_turn
            else len(kept.request.prompt.messages)
        )
        return shared_start(kept.request.prompt, request.prompt) >= (needed or 1)

    def _reconsider(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._engine.supervisor.starts_cold or not self._is_on:
            self._kept = None
        if self._warming and (self._engine.state.phase != "ready" or self._kept is None):
            if self._engine.state.phase in ("dying", "backoff", "down"):
                self._kept = None  # it may be what crashed the engine
            self._warming.cancel()
        elif self._is_due():
            delay = max(IDLE_SECONDS, self._quiet_until - time.monotonic())
            self._timer = asyncio.get_running_loop().call_later(delay, self._begin)

    def _is_due(self) -> bool:
        kept, lease = self._kept, self._engine.direct()
        if not (kept and lease) or self._open or self._warming or self._engine.state.phase != "ready":
            return False
        own, launch = kept.conversation, self._engine.supervisor.launch
        if own.launch != lease.launch:
            is_restored = lease.served.durable or (
                launch and launch.saving and launch.saving.saver.store.tag == kept.saved_in
            )
            # A stored response does not outlive the engine.
            if is_restored or kept.request.previous_response_id:
                return False
        elif not own.disturbed:
            return False
        rivals = (
            each
            for each in self._conversations.live(time.monotonic())
            if each.kind == "main" and each is not own
        )
        return not any(each.used > own.began and each.size >= _WORTH_WARMING_BYTES for each in rivals)

    def _begin(self) -> None:
        if self._is_due() and self._kept and (lease := self._engine.direct()):
            self._warming = asyncio.create_task(self._warm(self._kept, lease))
            self._warming.add_done_callback(self._warmed)

    def _warmed(self, task: asyncio.Task[None]) -> None:
        self._warming = None
        if not task.cancelled() and task.exception():
            self._kept = None
            log.error(
                "A warm-up failed: %s", type(task.exception()).__name__
            )  # its message may quote the prompt
        self._reconsider()

    async def _warm(self, kept: _Kept, lease: Lease) -> None:
        own, family, route = kept.conversation, FAMILIES[lease.served.family], kept.request.route
        body = await asyncio.to_thread(self._body, kept, lease)
        request = Request(Notes(WARM_CLIENT, route, own.size, kind="warm_up", conversation=own.id))
        await self.shelter(request, lease)
        exchange, ask = self._observer.begin(request.notes), asking(self._http, lease.url, lease.key)
        outcome: Outcome = "cancelled"
        status = None
        try:
            if await family.read_exactly(ask, route, body, _READ_SECONDS) is None:
                status, _ = await ask("POST", route, _READ_SECONDS, body)
            outcome = "done" if status in (None, 200) else "refused" if status else "broken"
        finally:
            exchange.end(outcome, 200 if outcome == "done" else status or None)
            own.sheltered &= outcome == "done"
        if outcome == "done":
            self._conversations.delivered(request, lease.launch, family, crowded=False)
        elif self._kept is kept:
            self._kept = None

    async def _hold_a_lane(self, lease: Lease, running: asyncio.Event) -> None:
        question = chat_request(
            lease.served, "Count from one to two hundred.", max_tokens=_PLACEHOLDER_TOKENS
        )
        exchange = self._observer.begin(Notes(WARM_CLIENT, CHAT, 0, kind="warm_up"))
        headers, limit = {"Authorization": f"Bearer {lease.key}"}, aiohttp.ClientTimeout(total=10)
        outcome: Outcome = "broken"
        try:
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with self._http.post(
                    lease.url + CHAT, json=question | {"stream": True}, headers=headers, timeout=limit
                ) as reply:
                    running.set()  # it is in the queue, which keeps its order
                    await reply.read()
                    outcome = "done" if reply.ok else "refused"
        finally:
            running.set()
            exchange.end(outcome, None)

    async def _before_save(self, saver: Saver) -> None:
        """A slot holds only its last request, which may have been a side request."""
        kept, lease = self._kept, self._engine.direct()
        if not (kept and lease) or self._open:
            return
        is_lost = kept.conversation.disturbed or kept.conversation.launch != lease.launch
        if self._engine.state.pause and is_lost:  # a game is waiting
            return
        body, ask = await asyncio.to_thread(self._body, kept, lease), asking(self._http, lease.url, lease.key)
        slot = await FAMILIES[lease.served.family].read_exactly(
            ask, kept.request.route, body, _BEFORE_SAVE_SECONDS
        )
        if slot is not None:
            saver.holds_exactly(slot)
            kept.saved_in, kept.conversation.disturbed = saver.store.tag, None

    def _body(self, kept: _Kept, lease: Lease) -> dict[str, Any]:
        """The same prompt, asking for as little as the API allows."""
        request = kept.request
        body: dict[str, Any] = msgspec.json.decode(
            repair_request(request, lease.served.family, self._configuration.settings.repairs_off).body
        )
        if (
            kept.without_last_turn
            and request.prompt
            and request.prompt.before_last_reply
            and not request.previous_response_id
        ):
            name = "input" if request.route == RESPONSES else "messages"
            body[name] = body[name][: request.prompt.before_last_reply - len(request.prompt.messages)]
        body.pop("max_completion_tokens", None)
        if isinstance(body.get("thinking"), dict) and "budget_tokens" in body["thinking"]:
            body["thinking"] = {"type": "adaptive"}  # a budget must lie under the limit
        limit = (
            {"max_output_tokens": _LEAST_RESPONSE_TOKENS, "store": False}
            if request.route == RESPONSES
            else {"max_tokens": 1}
        )
        # Streamed, so that the engine notices at once when it is dropped.
        return body | limit | {"model": lease.served.model_id, "stream": True}
