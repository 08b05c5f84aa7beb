"""Which requests the engine has crashed under, and what their clients are told."""

from dataclasses import dataclass

from engine_runner.gateway.refusals import Refusal
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem

_REQUESTS_KEPT = 64
_NO_CHANCE = 2
"""This many crashes under one request are its doing."""
_STOPPED = "The engine stopped before it finished this answer."


@dataclass(frozen=True)
class Crashed:
    launches: frozenset[str]
    """By their addresses. Requests with one body that die together have seen one crash."""
    cause: Problem

    @property
    def times(self) -> int:
        return len(self.launches)

    @property
    def repeats(self) -> bool:
        return self.times >= _NO_CHANCE


class Crashes:
    """A request is known by its body, so that a client's own second try counts as the gateway's does."""

    def __init__(self) -> None:
        self._by_body: dict[int, Crashed] = {}

    def record(self, body: bytes, cause: Problem, url: str) -> Crashed:
        before = self._by_body.pop(hash(body), None)
        crashed = self._by_body[hash(body)] = Crashed(
            frozenset({url, *(before.launches if before else ())}), cause
        )
        if len(self._by_body) > _REQUESTS_KEPT:
            del self._by_body[next(iter(self._by_body))]
        return crashed

    def answered(self, body: bytes) -> None:
        if self._by_body:
            self._by_body.pop(hash(body), None)


def engine_lost(crashed: Crashed | None) -> Refusal:
    if crashed is None:
        return Refusal(502, Code.ENGINE_LOST, f"{_STOPPED} Send it again.")
    cause = crashed.cause
    if not crashed.repeats:
        return Refusal(502, Code.ENGINE_LOST, f"{_STOPPED} {cause.title} Send it again.")
    times = "twice" if crashed.times == _NO_CHANCE else f"{crashed.times} times"
    message = f"This request crashed the engine {times}, so do not repeat it as things are."
    # A client that has come back all the same retries every 5xx, until the engine is in a crash loop.
    status = 502 if crashed.times == _NO_CHANCE else 409
    return Refusal(status, Code.ENGINE_LOST, f"{message} {cause.title} {cause.hint}", final=True)
