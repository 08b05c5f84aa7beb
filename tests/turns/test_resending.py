"""The rules for sending a request again, as a table."""

import pytest

from engine_runner.gateway.delivery import Delivery
from engine_runner.turns.resending import Circumstances, Tries, decide

LOST, UNREACHED = Delivery("lost"), Delivery("lost", reached_engine=False)
UNAVAILABLE = Delivery("refused", error=b'{"error": {"code": "service_unavailable"}}')
EXPIRED = Delivery("refused", error=b'{"error": {"code": "request_queue_timeout"}}')


def verdicts(delivery, **known):
    """What is decided when every try goes the same way."""
    found, tries = [], Tries()
    while not found or found[-1] in ("resend", "requeue"):
        verdict, tries = decide(delivery, tries, Circumstances(**known))
        found.append(verdict)
    return found


@pytest.mark.parametrize(
    ("delivery", "known", "expected"),
    [
        (Delivery("answered"), {}, ["finish"]),
        (LOST, {"engine_is_replaced": True}, ["resend", "give_up"]),
        (UNREACHED, {"engine_is_replaced": True}, ["resend"] * 3 + ["give_up"]),
        (UNAVAILABLE, {"engine_is_replaced": True}, ["resend", "finish"]),
        (UNAVAILABLE, {"engine_is_replaced": True, "crashes_again": True}, ["give_up"]),
        (EXPIRED, {"may_requeue": True}, ["requeue"] * 5 + ["finish"]),
        # What must be left alone.
        (LOST, {}, ["give_up"]),
        (LOST, {"engine_is_replaced": True, "is_background": True}, ["give_up"]),
        (Delivery("cut"), {"engine_is_replaced": True, "client_has_output": True}, ["give_up"]),
        (UNAVAILABLE, {"may_requeue": True}, ["finish"]),
        (EXPIRED, {}, ["finish"]),
        (EXPIRED, {"may_requeue": True, "client_has_output": True}, ["finish"]),
    ],
)
def test_the_verdicts(delivery, known, expected):
    assert verdicts(delivery, **known) == expected
