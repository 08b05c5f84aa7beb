"""Whether an attached server is failing its turns.

A pool such as LiteLLM goes on listing its models while the servers behind it are dead, so only the turns
themselves can tell.
"""

from dataclasses import dataclass

from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.turn_report import TurnReport

FAILURES_IN_A_ROW = 3
_NO_SERVER_FREE = (408, 429)
"""LiteLLM answers 429 once it has set all of a model's servers aside."""


@dataclass(frozen=True)
class FailedTurns:
    """Those since the last that was answered."""

    count: int = 0
    last_failure: str = ""

    def after(self, turn: TurnReport) -> "FailedTurns":
        """A turn that its client left, or that the server refused as faulty, says nothing either way."""
        if failure := _failure_of(turn):
            return FailedTurns(self.count + 1, failure)
        return FailedTurns() if turn.outcome == "done" else self

    def problem(self, server: str) -> Problem | None:
        if self.count < FAILURES_IN_A_ROW:
            return None
        return Problem.advising(
            Code.SERVER_FAILING,
            f"The server {server} is there, but its requests keep failing: {self.last_failure}.",
            Action(
                "See its log, and the servers behind it. Requests still go there, and the first answer "
                "clears this. So does Start.",
                "start",
            ),
        )


def _failure_of(turn: TurnReport) -> str | None:
    if turn.pace is None:
        return None  # it never reached the server
    if turn.outcome == "broken" or turn.spoiled == "stream_error":
        return "the last one broke off"
    if turn.outcome == "refused" and turn.status and (turn.status >= 500 or turn.status in _NO_SERVER_FREE):
        return f"the last one got HTTP {turn.status}"
    return None
