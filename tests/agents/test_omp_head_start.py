"""Real Oh My Pi shows the gateway its prompt when it opens, and says when the user is typing.

A listener stands in the gateway's place, so that the tests see each request as the extension sends it.
"""

import json
import os
import re
import sys

import pytest

from engine_runner.agents.omp.agent import OMP
from engine_runner.flows.connect import current_target
from tests.agents.real_omp import Conversation, Terminal
from tests.support.waiting import wait_until

_REQUEST = re.compile(rb"POST /v1/(\S+) HTTP/1.1\r\n.*?\r\n\r\n(\{.*?\})(?=POST /v1/|\Z)", re.DOTALL)


@pytest.fixture
def gateway(omp, desk, cloud):
    desk.endpoint = cloud.url
    os.environ.update(PI_CODING_AGENT_DIR=str(desk.folder), NINFER_TRAY_TOKEN="scratch")
    OMP.announce(current_target(desk))
    return cloud


def received(gateway, count):
    """Each as its route and its body, once there are that many."""

    def whole_requests():
        try:
            found = [(route.decode(), json.loads(body)) for route, body in _REQUEST.findall(gateway.received)]
        except ValueError:  # one is still arriving
            return None
        return len(found) >= count and found

    return wait_until(whole_requests)


@pytest.mark.everything
@pytest.mark.parametrize("stateful", [False, True])
def test_the_opening_is_the_first_turn_but_for_its_last_message(omp, desk, gateway, stateful):
    desk.connect(key_form="variable", stateful=stateful, keep_warm=True)
    with Conversation([omp.executable, "--no-lsp"], omp.project) as conversation:
        received(gateway, 1)
        assert conversation.command("get_messages")["messages"] == []
        conversation.say("Say pong")
    (route, opening), (turn_route, turn) = received(gateway, 2)[:2]
    assert (route, opening.pop("ninfer_tray")) == (turn_route, turn.pop("ninfer_tray") | {"opening": True})
    for body in (opening, turn):
        body["input" if stateful else "messages"].pop()
    assert (opening, bool(turn["tools"])) == (turn, True)


@pytest.mark.everything
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_typing_is_told_with_the_sessions_id_and_none_of_the_text(omp, desk, gateway):
    desk.connect(key_form="variable")
    with Terminal([omp.executable, "--no-lsp"], omp.project, os.environ) as terminal:
        ((_, opening),) = received(gateway, 1)
        terminal.type("PLUMS")
        assert ("warm", {"session": opening["ninfer_tray"]["session"]}) in received(gateway, 2)
    assert b"PLUMS" not in gateway.received
