"""`status --json --watch`, as an agent's extension reads it."""

import itertools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.monitor.test_live import history, serve
from tests.support.projects import send, thought, turn_body


def test_the_feed_follows_two_projects_and_outlives_the_runner(app, tmp_path):
    step = {"reasoning": thought(300), "call": ["write", {"path": "a.txt"}]}
    engine = serve(app, tmp_path, script={"Think": [step]})
    app.client.sleep()
    engine.configure(hang="load")
    lines = []

    def next_with(is_wanted):
        for line in feed.stdout:
            lines.append(line)
            snapshot = json.loads(line)
            turns = {each["name"]: each for each in (snapshot["activity"] or {"requests": []})["requests"]}
            if is_wanted(snapshot, {name: each["stage"] for name, each in turns.items()}):
                return snapshot, turns
        raise AssertionError("the feed has ended")

    command = app.command("status", "--json", "--watch")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as feed, ThreadPoolExecutor() as pool:
        try:
            pool.submit(send, app, turn_body("shop-api", "Think"))
            next_with(lambda _, stages: stages == {"shop-api": "loading"})
            engine.configure(hang=None)
            next_with(lambda _, stages: stages == {"shop-api": "thinking"})
            pool.submit(send, app, turn_body("blog", "Hello"))
            snapshot, turns = next_with(lambda _, stages: stages.get("blog") == "waiting")
            assert (snapshot["activity"]["running"], snapshot["activity"]["waiting"]) == (1, 1)
            blog = turns["blog"]
            assert (blog["project"], blog["session"]) == ("/home/you/blog", "id of blog")
            assert blog["sentence"] == "Waiting for shop-api"

            first, second = [row for row in history(app, 2) if row.kind == "main"]
            assert (first.tools_called, second.waited_for) == (("write",), "shop-api")
            assert 0 < first.thinking_seconds <= first.decode_seconds
            assert 0 < first.thinking_tokens <= first.output_tokens
            assert first.loading_seconds

            app.kill_runner()
            next_with(lambda snapshot, _: snapshot["runner_pid"] is None)
            app.client.start()
            next_with(lambda snapshot, _: snapshot["state"] == "ready")
            feed.stdout.close()
            if sys.platform == "win32":
                app.client.stop()
            assert feed.wait(60) == 0
        finally:
            engine.configure(hang=None)
            feed.kill()
    assert all(earlier != later for earlier, later in itertools.pairwise(lines))
