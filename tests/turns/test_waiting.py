"""A turn that waits at the gateway is timed by nobody, and is never sent to an engine that has gone."""

from concurrent.futures import ThreadPoolExecutor

from engine_runner.protocol.history import ReadHistory
from tests.standin import install_standin
from tests.support.turns import CHAT, ask
from tests.support.waiting import wait_until


def waiting(app):
    activity = app.client.status().activity
    return activity.waiting if activity else 0


def test_a_line_longer_than_the_engines_queue_is_served_and_a_forced_pause_refuses_it(app, tmp_path):
    engine = install_standin(tmp_path / "engine", "all", decode_tok_s=5000, hang="generation")
    app.configure(engine.executable, engine.model, "agent-dflash2")
    app.cli("profiles", "copy", "agent-dflash2", "mine", "max-pending-requests=1", "pending-timeout-ms=1")
    app.configure(engine.executable, engine.model, "mine")
    app.client.start()
    with ThreadPoolExecutor(5) as pool:
        replies = [pool.submit(ask, app, f"Say {number}") for number in range(5)]
        wait_until(lambda: waiting(app) == 4 and engine.requests(CHAT))
        engine.configure(hang=None)
        assert [reply.result().status_code for reply in replies] == [200] * 5
        rows = wait_until(lambda: len(rows := app.client.call(ReadHistory()).rows) == 5 and rows)
        assert not any("requeue" in row.repairs for row in rows)

        engine.configure(hang="generation")
        replies = [pool.submit(ask, app, f"Say {number}") for number in range(3)]
        wait_until(lambda: waiting(app) == 2 and len(engine.requests(CHAT)) == 6)
        app.cli("pause", "1h", "--force")
        assert [reply.result().status_code for reply in replies] == [409] * 3
    assert len(engine.requests(CHAT)) == 6
