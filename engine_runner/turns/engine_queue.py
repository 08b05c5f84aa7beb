"""Carries out `share_policy`: holds each turn at the gateway until the engine can begin it.

A turn that waits here has not been sent, so neither the watchdog nor the engine's queue is timing it.
The app's own background turns do not queue: the warmer has them make way.
"""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from engine_runner.protocol.backend import Lease
from engine_runner.protocol.serving import Served
from engine_runner.turns import share_policy
from engine_runner.turns.conversations import LIVE_SECONDS, Conversation
from engine_runner.turns.engine_cache import Use
from engine_runner.turns.share_policy import Claim, Length, Situation, Step, Wait
from engine_runner.turns.turn import Turn, clock

_LOOK_AGAIN_SECONDS = 0.5
_STUCK_SECONDS = 10.0
"""A turn whose client has read nothing for this long, as after Ctrl+Z, holds up nobody."""
_PARTIES_KEPT = 256


@dataclass(eq=False)
class _Waiter:
    claim: Claim
    admitted: asyncio.Future[None]
    show_wait: Callable[[int | None], None]
    wait: Wait | None = None


class EngineQueue:
    def __init__(self, evicted_by: Callable[[Use], list[Conversation]]) -> None:
        self._evicted_by = evicted_by
        self._running: dict[Turn, Claim] = {}
        self._waiting: dict[Turn, _Waiter] = {}
        self._stuck_since: dict[Turn, float] = {}
        self._steps: dict[Conversation, Step] = {}
        self._lengths: WeakKeyDictionary[Conversation, Length] = WeakKeyDictionary()
        self._last_starts: dict[str, int] = {}
        self._starts = itertools.count(1)
        self._share_began = -math.inf
        self._served: Served | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def enter(
        self, turn: Turn, lease: Lease, show_wait: Callable[[int | None], None], *, is_dispensable: bool
    ) -> bool:
        """Return when the turn may be sent, with whether it waited. Call `leave` after it, come what may.

        `show_wait` gets the number of the turn that this one waits for, whenever that changes.
        """
        if not _must_queue(turn, lease):
            return False
        request = turn.request
        use = Use(turn.placement, request.client, request.size, request.reply_limit)
        earlier = Length()
        if conversation := use.resident:
            earlier = self._lengths.get(conversation, earlier)
            self._steps.pop(conversation, None)
        claim = Claim(turn.number, use, clock(), earlier, is_dispensable)
        if not (self._running or self._waiting or self._steps):
            self._start(turn, claim)
            return False
        self._served = lease.served
        waiter = self._waiting[turn] = _Waiter(claim, asyncio.get_running_loop().create_future(), show_wait)
        self._admit_next()
        has_to_wait = not waiter.admitted.done()
        await waiter.admitted
        if self._waiting:  # by then the cache knows which slot this turn has taken
            self._look_again_in(0)
        return has_to_wait

    def leave(self, turn: Turn) -> None:
        self._waiting.pop(turn, None)
        self._stuck_since.pop(turn, None)
        claim = self._running.pop(turn, None)
        if claim and (conversation := claim.use.resident):
            if turn.counts.prompt:
                tokens = turn.counts.prompt + (turn.counts.output or 0)
                self._lengths[conversation] = Length(claim.use.size, tokens)
            if turn.outcome == "done" and turn.findings.calls_tool:
                self._steps[conversation] = Step(claim, clock())
        if self._waiting:
            self._look_again_in(0)

    def _start(self, turn: Turn, claim: Claim) -> None:
        self._running[turn] = claim
        self._last_starts.pop(claim.party, None)
        self._last_starts[claim.party] = next(self._starts)
        if len(self._last_starts) > _PARTIES_KEPT:
            del self._last_starts[next(iter(self._last_starts))]

    def _look_again_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._admit_next)

    def _admit_next(self) -> None:
        """Let one turn go, or else tell each what it waits for."""
        waiting = {turn: each for turn, each in self._waiting.items() if not each.admitted.cancelled()}
        if not waiting:
            return
        self._look_again_in(_LOOK_AGAIN_SECONDS)
        decision = share_policy.decide(self._situation([each.claim for each in waiting.values()]))
        if decision.begins_share:
            self._share_began = clock()
        for turn, waiter in waiting.items():
            if waiter.claim is decision.goes:
                turn.tell("has its slot after %.1f s", clock() - waiter.claim.since)
                del self._waiting[turn]
                self._start(turn, waiter.claim)
                waiter.admitted.set_result(None)
            elif (wait := decision.waits.get(waiter.claim)) and wait != waiter.wait:
                behind = wait.behind.number if wait.behind else None
                turn.tell("waits for the %s, behind turn %s", wait.reason, behind)
                waiter.wait = wait
                waiter.show_wait(behind)

    def _situation(self, waiting: list[Claim]) -> Situation:
        assert self._served, "a waiting turn has brought its lease"
        now = clock()
        self._steps = {key: step for key, step in self._steps.items() if now - step.ended < LIVE_SECONDS}
        self._stuck_since = {
            turn: self._stuck_since.get(turn, now) for turn in self._running if _waits_for_its_client(turn)
        }
        stuck = {turn for turn, since in self._stuck_since.items() if now - since >= _STUCK_SECONDS}
        return Situation(
            now=now,
            served=self._served,
            running=[claim for turn, claim in self._running.items() if turn not in stuck],
            waiting=waiting,
            steps=self._steps,
            last_starts=self._last_starts,
            share_began=self._share_began,
            evicted_by=self._evicted_by,
        )


def _must_queue(turn: Turn, lease: Lease) -> bool:
    """How many requests an attached server takes is often a guess, so most clients are not held to that.

    Oh My Pi is, since it starts up to 32 sub-agents and does not send one again that the server has dropped.
    """
    if turn.is_background or not (turn.request.generates and lease.nearest):
        return False
    prompt = turn.request.prompt
    return not lease.is_attached or (prompt is not None and prompt.identity.agent == "omp")


def _waits_for_its_client(turn: Turn) -> bool:
    if turn.lease and turn.lease.watch:
        return turn.accepted.is_set() and not turn.lease.watch.waiting
    last_output = turn.pace.last if turn.pace else None
    return last_output is not None and time.time() - last_output > _STUCK_SECONDS
