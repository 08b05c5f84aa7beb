"""Real agents show what a turn waits for, in a status line or a toast. They run with `--agents`."""

import os
import sys

import pytest

from tests.agents.real_agents import User
from tests.agents.test_omp_progress import feeds_of
from tests.support.waiting import alive, wait_until


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("name", ["claude-code", "qwen-code", "opencode"])
def test_the_wait_for_the_model_and_the_reading_are_shown(agents, app, cloud, tmp_path, name):
    user = User.of(app, tmp_path, name, cloud, "all", "wsl-4090")
    user.connect("--default", "--progress")
    app.cli("config", "set", "keep_warm", "false")
    app.client.sleep()
    user.engine.configure(hang="load")
    with user.open("Write 100 tokens") as terminal:
        terminal.wait_to_show("Loading the model")
        user.engine.configure(hang="generation")
        terminal.wait_to_show("new conversation")
        user.engine.configure(hang=None)
        if name == "opencode":
            (feed,) = feeds_of(terminal.pid)
            os.kill(feed.ppid(), 9)
            wait_until(lambda: not alive(feed.pid))
        else:
            terminal.wait_to_show("tok/s")
    assert not any("Loading the model" in str(turn["body"]) for turn in user.turns())
