"""Which requests the engine has crashed under, and what their clients are told."""

from dataclasses import dataclass

from engine_runner.gateway.refusals import Refusal
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem

_REQUESTS_KEPT = 64
_TOO_MANY = 2
"""This many crashes under one request are its doing."""
_STOPPED = "The engine stopped before it finished this answer."


@dataclass(frozen=True)
class Crashed:
    """The crashes under one request."""

    launches: frozenset[str]
    """By their addresses. Requests with one body that die together have seen one crash."""
    cause: Problem

    @property
    def times(self) -> int:
        return len(self.launches)

    @property
    def repeats(self) -> bool:
        return self.times >= _TOO_MANY


class Crashes:
    """Counts the crashes under each request. It is known by its body, so a client's own second try counts."""

    def __init__(self) -> None:
        self._by_body: dict[int, Crashed] = {}

    def record(self, body: bytes, cause: Problem, url: str) -> Crashed:
        before = self._by_body.pop(hash(body), None)
        earlier_launches = before.launches if before else frozenset()
        crashed = Crashed(earlier_launches | {url}, cause)
        self._by_body[hash(body)] = crashed
        if len(self._by_body) > _REQUESTS_KEPT:
            del self._by_body[next(iter(self._by_body))]
        return crashed

    def answered(self, body: bytes) -> None:
        """Clear the request's count."""
        if self._by_body:  # spares hashing a long body
            self._by_body.pop(hash(body), None)


def engine_lost(crashed: Crashed | None, connection_lost: Problem | None) -> Refusal:
    """The error for a turn that is given up. `connection_lost` is for an engine on another machine."""
    if connection_lost:
        return Refusal(502, connection_lost.code, f"{connection_lost.title} {connection_lost.hint}")
    if crashed is None:
        return Refusal(502, Code.ENGINE_LOST, _STOPPED)
    cause = crashed.cause
    if not crashed.repeats:
        return Refusal(502, Code.ENGINE_LOST, f"{_STOPPED} {cause.title}")
    times = "twice" if crashed.times == _TOO_MANY else f"{crashed.times} times"
    message = f"This request crashed the engine {times}, so do not repeat it as things are."
    # A client that has come back all the same retries every 5xx, until the engine is in a crash loop.
    status = 502 if crashed.times == _TOO_MANY else 409
    return Refusal(status, Code.ENGINE_LOST, f"{message} {cause.title} {cause.hint}", final=True)
