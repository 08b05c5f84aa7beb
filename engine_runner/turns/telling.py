"""Tells the user of what a turn had to do without, and of an agent that has stopped after an error.

An agent that is left alone stops in a terminal that nobody looks at. It does not say so to the gateway, so
the only sign is that no further request comes from its session.
"""

import asyncio
from collections.abc import Callable

from engine_runner.gateway.dialects import dialect_of, wordings
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.advice import Action, Advice
from engine_runner.protocol.codes import Code
from engine_runner.protocol.snapshot import Notice
from engine_runner.turns.turn import Turn

_Session = tuple[str, str | None]
"""An agent's title, and its own id for the conversation where it gives one."""
CallLater = Callable[[float, Callable[[], None]], asyncio.Handle]


class StoppedAgents:
    """Use it on the event loop."""

    def __init__(self, feed: SnapshotFeed, call_later: CallLater) -> None:
        self._feed = feed
        self._call_later = call_later
        self._awaited: dict[_Session, asyncio.Handle] = {}
        self._told_of: _Session | None = None

    def turn_began(self, turn: Turn) -> None:
        session = _session_of(turn)
        for awaited in [each for each in self._awaited if _may_be_one(each, session)]:
            self._awaited.pop(awaited).cancel()
        if self._told_of and _may_be_one(self._told_of, session):
            self._told_of = None
            self._feed.withdraw(Code.AGENT_GAVE_UP)

    def turn_ended(self, turn: Turn) -> None:
        """An agent goes on after a failed side request or sub-agent, and a cancel is the user's own."""
        session = _session_of(turn)
        is_failure = turn.error_code not in (None, Code.REQUEST_CANCELLED)
        if not (session[0] and is_failure and turn.is_recorded) or turn.placement.kind in (
            "side",
            "sub_agent",
        ):
            return
        notice = _gave_up(turn)

        def tell() -> None:
            del self._awaited[session]
            self._told_of = session
            self._feed.post(notice)

        if earlier := self._awaited.get(session):
            earlier.cancel()
        was_told_to_stop = turn.status is not None and 400 <= turn.status < 429
        patience = wordings().seconds_to_go_on if was_told_to_stop else wordings().seconds_to_retry
        self._awaited[session] = self._call_later(patience, tell)


class MissingVision:
    """Says once how to turn pictures on, and takes that back when they are on."""

    def __init__(self, feed: SnapshotFeed) -> None:
        self._feed = feed
        self._has_told = False

    def turn_ended(self, turn: Turn) -> None:
        if turn.lease is None:
            return
        if "picture" in turn.repairs and not self._has_told:
            self._has_told = True
            title = "An agent sent a picture, and the model is set up for text only. It went on without it."
            self._feed.post(Notice.advising(Code.PICTURE_LEFT_OUT, title, self._remedy(turn), "warning"))
        elif self._has_told and turn.lease.served.vision:
            self._has_told = False
            self._feed.withdraw(Code.PICTURE_LEFT_OUT)

    def _remedy(self, turn: Turn) -> Advice:
        if turn.lease is None or not turn.is_on_own_engine:
            return "To turn pictures on, start that server with vision."
        if turn.lease.served.family in wordings().with_projector:
            words = (
                "To turn pictures on, put the model's image projector (mmproj) in its folder, and restart."
            )
            return Action(words, "restart")
        words = (
            "To turn pictures on, choose a set-up that has them, or use a copy of your profile with vision."
        )
        return Action(words, f"profiles copy {self._feed.snapshot.profile} seeing vision=on")


def _session_of(turn: Turn) -> _Session:
    prompt = turn.request.prompt
    return dialect_of(turn.request.client).title, prompt.identity.session if prompt else None


def _may_be_one(first: _Session, second: _Session) -> bool:
    """A request that names no session, such as a summary, may belong to any of its agent's."""
    return first[0] == second[0] and (None in (first[1], second[1]) or first[1] == second[1])


def _gave_up(turn: Turn) -> Notice:
    dialect = dialect_of(turn.request.client)
    said = wordings()
    if "context_full" in turn.repairs:
        hint = f"{said.reasons['context_full']} {dialect.when_full or said.when_full}"
    else:
        hint = said.reasons.get(turn.error_code or "", said.other_reason)
    return Notice(Code.AGENT_GAVE_UP, f"{dialect.title} has stopped after an error.", hint, "warning")
