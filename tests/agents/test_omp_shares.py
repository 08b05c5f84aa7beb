"""Two real Oh My Pi sessions, in two folders, on one engine."""

import subprocess

import pytest

from tests.agents.real_omp import QUICK
from tests.standin import install_standin
from tests.support.waiting import wait_until


@pytest.mark.parametrize("slots", [pytest.param(1, marks=pytest.mark.everything), 2])
def test_two_sessions_overlap_on_two_slots_and_wait_at_the_gateway_for_one(app, omp, tmp_path, slots):
    engine = install_standin(tmp_path / "engine", "all", hang="generation")
    app.configure(engine.executable, engine.model, "agent-dflash2")
    app.cli("profiles", "copy", "agent-dflash2", "mine", f"max-concurrency={slots}")
    app.configure(engine.executable, engine.model, "mine")
    served = app.client.start().served
    assert served.pool_tokens == served.context_tokens
    app.cli("omp", "connect", "--default")

    sessions = []
    try:
        for name in ("shop", "blog"):
            (folder := tmp_path / name).mkdir()
            command = [omp.executable, "-p", *QUICK, "Say pong"]
            sessions.append(subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL))

        def has_both():
            activity = app.client.status().activity
            return activity and (activity.running, activity.waiting) == (slots, 2 - slots)

        wait_until(has_both)
        wait_until(lambda: len(engine.requests("/v1/chat/completions")) == slots)
        engine.configure(hang=None)
        assert [session.wait(90) for session in sessions] == [0, 0]
    finally:
        for session in sessions:
            session.kill()
            session.wait()
