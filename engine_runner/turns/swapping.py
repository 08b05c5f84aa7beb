"""Has an engine that saves its slots bring each turn's conversation back from disk, as `SlotSaver` describes.

That takes a few seconds for a long conversation. So a one-off request is not saved when another takes its
place, and gets no head.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

from engine_runner.engine.local import Engine
from engine_runner.engine.saving import HeadFields
from engine_runner.families.saving import Reading
from engine_runner.gateway.recipients import Nobody
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.request import Prompt, Request
from engine_runner.storage.settings import Settings
from engine_runner.turns import warm_requests
from engine_runner.turns.conversations import Placement
from engine_runner.turns.turn import TakeTurn, Turn
from engine_runner.turns.warm_policy import WORTH_WARMING_BYTES, PromptToWarm

log = logging.getLogger(__name__)

TOKENS_ROUTE = "/completion"


class Swapper:
    def __init__(
        self,
        engine: Engine,
        settings: Callable[[], Settings],
        take_turn: TakeTurn,
    ) -> None:
        self._engine = engine
        self._settings = settings
        self._take_turn = take_turn

    def saves_slots(self, lease: Lease) -> bool:
        saving = self._engine.saving
        return saving is not None and saving.saver.store.kind == "slots" and lease.watch is not None

    @contextlib.asynccontextmanager
    async def swapped_in(self, turn: Turn, lease: Lease) -> AsyncIterator[bool]:
        """Prepare a slot for the turn, and afterwards tell the saver what the turn has left in it.

        Yields whether a slot holds the prompt's beginning.
        """
        saving, prompt = self._engine.saving, turn.placement.prompt
        if not (saving and prompt and self.saves_slots(lease)):
            yield False
            return
        reading = _reading(turn.placement, prompt, turn.request)
        head = None if turn.is_background else self._head_of(turn.request, turn.placement, lease)
        if done := await saving.prepare(reading, head, is_sent=True):
            turn.tell("its slot is prepared: %s", done)
        try:
            yield saving.saver.goes_on(reading)
        finally:
            findings = turn.findings
            reading.has_output = turn.outcome == "done" or findings.thinking or findings.answering
            reading.has_ended = True

    async def restore_in_background(self, kept: PromptToWarm, lease: Lease) -> bool:
        """Bring in what is on disk of a prompt. Gives whether a slot then holds all of it."""
        saving, placement = self._engine.saving, kept.use.placement
        if saving is None:
            return False
        reading = _reading(placement, kept.prompt, kept.request)
        if done := await saving.prepare(
            reading, self._head_of(kept.request, placement, lease), is_sent=False
        ):
            log.debug("Conversation %s is prepared in the background: %s", kept.conversation.id, done)
        return saving.saver.holds(kept.prompt)

    async def read_tokens(self, fields: dict[str, Any]) -> bool:
        """Send a saver's request as a background turn. Gives whether the engine read it."""
        request = await asyncio.to_thread(warm_requests.own_request, TOKENS_ROUTE, fields)
        turn = Turn(request, is_background=True, placement=Placement(kind="warm_up"))
        await self._take_turn(turn, Nobody())
        return turn.outcome == "done" and turn.error_code is None

    def _head_of(self, request: Request, placement: Placement, lease: Lease) -> HeadFields | None:
        """How to get the request's head, if it is an agent's: only those begin many conversations alike."""
        prompt = placement.prompt
        is_an_agents = prompt and (prompt.has_tools or prompt.identity.agent)
        if not is_an_agents or placement.kind == "side" or request.size < WORTH_WARMING_BYTES:
            return None

        async def head() -> tuple[str, dict[str, Any]]:
            fields = await asyncio.to_thread(
                warm_requests.head_fields, request, lease.served, self._settings()
            )
            return request.route, fields

        return head


def _reading(placement: Placement, prompt: Prompt, request: Request) -> Reading:
    is_kept = placement.conversation is not None and placement.kind != "side" and bool(prompt.messages)
    is_a_dialogue = prompt.has_tools or prompt.has_replies or prompt.identity.session is not None
    return Reading(
        conversation=placement.conversation.id if placement.conversation and is_kept else None,
        prompt=prompt,
        will_go_on=is_a_dialogue and request.size >= WORTH_WARMING_BYTES,
    )
