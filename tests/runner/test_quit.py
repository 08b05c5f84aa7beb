import os
import subprocess
import sys

import pytest

from engine_runner.protocol.lifecycle import PauseEngine, SleepEngine
from tests.support.turns import CHAT, question


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_quit_asks_a_terminal_before_cutting_a_turn_and_a_script_nothing(serving, standin):
    standin.configure(decode_tok_s=20)
    request = question(serving, "Write 5000 tokens", stream=True)
    with serving.http() as http, http.stream("POST", CHAT, json=request) as reply:
        lines = reply.iter_lines()
        next(lines)
        keyboard, terminal = os.openpty()
        os.write(keyboard, b"\n")
        asked = subprocess.run(serving.command("quit"), stdin=terminal, stderr=terminal, timeout=60)
        os.close(terminal)
        with os.fdopen(keyboard, "rb", buffering=0) as screen:
            assert b"quitting cuts it off" in screen.read(4096)
        assert (asked.returncode, serving.client.status().open_requests) == (1, 1)
        assert "has quit" in serving.cli("quit").stdout
    assert not serving.client.running()


def test_serving_on_demand_disturbs_neither_a_running_engine_nor_a_pause(serving):
    on_demand = SleepEngine(only_if_stopped=True)
    assert serving.client.call(on_demand).state == "ready"
    serving.client.call(PauseEngine())
    assert serving.client.call(on_demand).pause
    serving.client.stop()
    assert serving.client.call(on_demand).state == "sleeping"
