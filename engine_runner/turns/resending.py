"""When a request is sent again. These are pure rules: they look at one delivery and at the tries so far.

A request is sent again only while its client has seen nothing of a reply, and only in three cases:

1. The engine went away under it, and this runner is starting another. It gets one more delivery. A try that
   found the port closed delivered nothing, so there may be up to four tries. A request that has crashed
   the engine twice is not sent again, even if its client made one of those tries.
2. It expired in the engine's own queue, so the engine never began it. That may happen five times.
3. The engine refused it for something that a repair can mend. `adapting.demanded_repair` finds that repair,
   and the mended request goes to the same engine at once. Each repair is tried once.

A background turn is never sent again.
"""

from dataclasses import dataclass, replace
from typing import Literal

from engine_runner.gateway.delivery import Delivery

_MOST_DELIVERIES = 2
_MOST_TRIES = 4
_MOST_EXPIRIES = 5
_EXPIRED = (b"request_queue_timeout", b"expired while waiting for admission")

Verdict = Literal["finish", "resend", "requeue", "give_up"]
"""To finish is to pass on what the engine said. To give up is to tell the client that the engine was lost."""


@dataclass(frozen=True)
class Tries:
    made: int = 0
    delivered: int = 0
    expired: int = 0
    """These count as neither made nor delivered."""


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    client_has_output: bool = False
    is_background: bool = False
    engine_is_replaced: bool = False
    """The engine has gone or is going, and this runner is the one that restarts it."""
    crashes_again: bool = False
    """The engine has crashed under this request before."""
    may_requeue: bool = False
    """This runner is the one nearest the engine, and the repair is on."""


def decide(delivery: Delivery, tries: Tries, known: Circumstances) -> tuple[Verdict, Tries]:
    """What to do after a delivery that was answered, refused, lost or cut. Also gives the new count."""
    counted = replace(tries, made=tries.made + 1, delivered=tries.delivered + delivery.reached_engine)
    is_unseen = not (known.client_has_output or known.is_background)
    if delivery.ending == "answered":
        return "finish", counted
    if is_unseen and known.engine_is_replaced:
        if known.crashes_again:
            return "give_up", counted  # the engine's own 503 would ask the client to try again
        if counted.delivered < _MOST_DELIVERIES and counted.made < _MOST_TRIES:
            return "resend", counted
    if delivery.ending != "refused":
        return "give_up", counted
    if is_unseen and known.may_requeue and _has_expired(delivery) and tries.expired < _MOST_EXPIRIES:
        return "requeue", replace(tries, expired=tries.expired + 1)
    return "finish", counted


def _has_expired(delivery: Delivery) -> bool:
    return any(words in delivery.error for words in _EXPIRED)
