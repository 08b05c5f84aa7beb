"""`Turn`, one request and all that has become of it, and `OpenTurns`, the one list of those in progress."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field

from engine_runner.gateway.delivery import TokenCounts
from engine_runner.gateway.recipients import Recipient
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.findings import Findings
from engine_runner.protocol.history import Spoiled
from engine_runner.protocol.metrics import WaitingFor
from engine_runner.protocol.request import Request
from engine_runner.protocol.turn_report import Outcome, Pace, TurnReport
from engine_runner.turns.conversations import Conversation, Placement, why_cold
from engine_runner.turns.crashes import Crashed
from engine_runner.turns.resending import Tries

log = logging.getLogger(__name__)
_numbers = itertools.count(1)


def clock() -> float:
    """The time for the rules in this package. It is the event loop's, so that timers agree with it."""
    return asyncio.get_running_loop().time()


@dataclass(eq=False)
class Turn:
    """Anyone may read it. Only the pipeline writes to it, with what each stage has returned."""

    request: Request
    is_background: bool = False
    """The app sent it unasked, as a warm-up. It never wakes the engine, and is never sent again."""
    placement: Placement = field(default_factory=Placement)
    number: int = field(default_factory=lambda: next(_numbers))
    began: float = field(default_factory=time.time)

    is_recorded: bool = True
    """False when it is passed to another runner, which keeps the history itself."""
    has_model: bool = False
    """It is past the wait for its model, so no other model may be loaded for now."""
    lease: Lease | None = None
    """That of the last engine which got the request."""
    waiting_for: WaitingFor | None = None
    """What holds it at the gateway. `begin_wait` sets this and the next two."""
    behind: int | None = None
    wait_began: float = 0.0
    warming_seconds: float = 0.0
    """How long it has waited for the app's own work on the cache."""
    sent: float | None = None
    """When it went to the engine, in seconds since the epoch. None again once it waits for another."""
    first_output: float | None = None
    last_output: float | None = None
    last_thought: float | None = None
    accepted: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the engine has taken the request, or the turn has ended without that."""
    engine_id: str | None = None
    """The engine's name for the request."""
    tries: Tries = field(default_factory=Tries)
    crashed: Crashed | None = None
    """Set if an engine crashed while it had the request."""
    findings: Findings = field(default_factory=Findings)
    repairs: tuple[str, ...] = ()
    demanded_repairs: tuple[str, ...] = ()
    """Those that the engine called for, by refusing the request."""

    outcome: Outcome = "cancelled"
    status: int | None = None
    error_code: str | None = None
    spoiled: Spoiled | None = None
    counts: TokenCounts = field(default_factory=TokenCounts)
    pace: Pace | None = None
    finished_after_cancel: bool = False
    """Its client left, but the engine wrote the reply to its end and so still has the conversation."""
    ended: float | None = None

    @property
    def conversation(self) -> Conversation | None:
        return self.placement.conversation

    @property
    def is_on_own_engine(self) -> bool:
        """Whether an engine that this runner started got the request."""
        return self.lease is not None and self.lease.watch is not None

    def begin_wait(self, reason: WaitingFor, behind: int | None = None) -> None:
        """Say what the turn waits for from now on, for the panel, the agents' status lines and the history.

        Call it before anything that may hold the turn at the gateway. A wait for a "turn" is shown as one
        for the oldest that is running, unless `behind` is another's number.
        """
        self.end_wait()
        self.waiting_for = reason
        self.behind = behind
        self.wait_began = clock()
        self.sent = None

    def end_wait(self) -> None:
        if self.waiting_for in ("warm_up", "restore"):
            self.warming_seconds += clock() - self.wait_began
        self.waiting_for = None

    def note_sent(self) -> None:
        self.end_wait()
        self.sent = time.time()
        self.first_output = self.last_output = self.last_thought = None

    def note_progress(self, findings: Findings) -> None:
        """Take what the guard has seen of a stream so far, and note when that came."""
        if findings.thinking or findings.answering or findings.calls_tool:
            self.last_output = time.time()
            self.first_output = self.first_output or self.last_output
            if findings.thinking_characters > self.findings.thinking_characters:
                self.last_thought = self.last_output
        self.findings = findings

    def add_repairs(self, names: Iterable[str]) -> None:
        self.repairs = tuple(dict.fromkeys((*self.repairs, *names)))

    def tell(self, decision: str, *values: object) -> None:
        """Log a decision under the turn's number. Never pass it text from a prompt or a reply."""
        log.debug(f"Turn %d: {decision}", self.number, *values)

    def report(self, *, overlapped: bool = False) -> TurnReport:
        is_being_read_in = self.waiting_for in ("warm_up", "restore")
        cold = why_cold(self.placement) if is_being_read_in else self.placement.cold
        if cold and not (cold.is_certain or self.ended):
            cold = None
        prompt = self.placement.prompt
        return TurnReport(
            number=self.number,
            client=self.request.client,
            route=self.request.route,
            size=self.request.size,
            began=self.began,
            ended=self.ended,
            outcome=self.outcome,
            status=self.status,
            overlapped=overlapped,
            kind=self.placement.kind,
            conversation=self.conversation.id if self.conversation else None,
            project=self.conversation.project if self.conversation else None,
            session=prompt.identity.session if prompt else None,
            model_id=self.lease.served.model_id if self.lease else None,
            waiting_for=self.waiting_for,
            behind=self.behind,
            sent=self.sent,
            first_output=self.first_output,
            last_output=self.last_output,
            last_thought=self.last_thought,
            cold_cause=cold.cause if cold else None,
            cold_detail=cold.detail if cold else None,
            warming_seconds=self.warming_seconds,
            thinking=self.findings.thinking,
            answering=self.findings.answering,
            thinking_characters=self.findings.thinking_characters,
            answer_characters=self.findings.answer_characters,
            tools_called=self.findings.tools_called,
            spoiled=self.spoiled,
            repairs=self.repairs,
            error_code=self.error_code,
            prompt_tokens=self.counts.prompt,
            cached_tokens=self.counts.cached,
            output_tokens=self.counts.output,
            thinking_tokens=self.counts.thinking,
            pace=self.pace,
        )


TakeTurn = Callable[[Turn, Recipient], Awaitable[None]]
"""Runs a turn through the pipeline, to its end."""


class OpenTurns:
    """The generations in progress, oldest first. Use it on the event loop."""

    def __init__(self) -> None:
        self._deadlines: dict[Turn, asyncio.Timeout] = {}
        self._overlapped: set[Turn] = set()
        """Those that have been open at the same time as another."""
        self._listeners: list[Callable[[TurnReport], None]] = []
        self._changed = asyncio.Event()

    def __iter__(self) -> Iterator[Turn]:
        return iter(tuple(self._deadlines))

    @property
    def of_clients(self) -> list[Turn]:
        """Those that somebody is waiting for."""
        return [turn for turn in self._deadlines if not turn.is_background]

    @property
    def changed(self) -> asyncio.Event:
        """An event that is set when the next turn opens or closes."""
        return self._changed

    def reports(self) -> list[TurnReport]:
        return [self.report_of(turn) for turn in self._deadlines if turn.is_recorded]

    def report_of(self, turn: Turn) -> TurnReport:
        return turn.report(overlapped=turn in self._overlapped)

    def listen(self, listener: Callable[[TurnReport], None]) -> None:
        """Call `listener` as each recorded turn opens, and again as it closes."""
        self._listeners.append(listener)

    @contextlib.contextmanager
    def holding(self, turn: Turn, deadline: asyncio.Timeout) -> Iterator[None]:
        """List the turn for as long as it lasts. `cancel` ends it by moving its `deadline` up."""
        self._deadlines[turn] = deadline
        if len(self._deadlines) > 1:
            self._overlapped.update(self._deadlines)
        self._announce(turn)
        try:
            yield
        finally:
            del self._deadlines[turn]
            self._announce(turn)
            self._overlapped.discard(turn)

    def cancel(self, number: int) -> None:
        """End an open turn, as its client could."""
        for turn, deadline in self._deadlines.items():
            if turn.number == number and not deadline.expired():
                deadline.reschedule(0)

    def _announce(self, turn: Turn) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
        if turn.is_recorded:
            report = self.report_of(turn)
            for listener in self._listeners:
                listener(report)
