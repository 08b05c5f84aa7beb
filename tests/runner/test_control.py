import asyncio
import http.server
import socket
import threading

import msgspec
import pytest

from engine_runner import client
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.control import CONTACT_FILE, Contact
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import VerifyModels
from engine_runner.protocol.operation import LongOperation, Progress
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.runner.jobs import Jobs
from tests.support.ports import reserved_port


class Count(LongOperation[int], frozen=True):
    operation = "count"
    doing = "Counting"


def test_the_public_api_is_small():
    assert client.__all__ == ["Client", "Gpu", "Problem", "Snapshot", "Subscription", "TrayError"]


def test_wrong_usage_exits_2(app):
    assert app.cli("no-such-command", check=False).returncode == 2
    assert app.cli("status", "--bogus", check=False).returncode == 2
    assert "token" in app.cli("--help").stdout


def test_subscribers_see_each_state_and_that_the_end_was_a_quit(app, standin):
    app.configure(standin.executable, standin.model)
    seen = []
    reader = threading.Thread(target=seen.extend, args=[app.client.subscribe()])
    reader.start()
    app.client.start()
    app.client.quit()
    reader.join(30)
    assert list(dict.fromkeys(snapshot.state for snapshot in seen)) == [
        "stopped",
        "starting",
        "ready",
        "stopping",
    ]
    assert seen[-1].closing


def test_a_stranger_on_a_dead_runners_port_is_not_believed(app):
    class Agreeable(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"null")

    with http.server.HTTPServer(("127.0.0.1", 0), Agreeable) as stranger:
        threading.Thread(target=stranger.handle_request).start()
        app.paths.run.mkdir(parents=True)
        (app.paths.run / CONTACT_FILE).write_bytes(
            msgspec.json.encode(Contact(1, stranger.server_port, "s", "p"))
        )
        assert not app.client.running()


def test_the_gateway_moves_to_a_new_port_but_not_to_a_busy_one(serving):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        refused = serving.cli("config", "set", "port", busy.getsockname()[1], check=False)
    assert "in use" in refused.stderr
    assert serving.cli("config", "get", "port").stdout == f"{serving.port}\n"
    serving.port = reserved_port()
    serving.cli("config", "set", "port", serving.port)
    with serving.http() as http:
        assert http.get("/v1/models").status_code == 200


def test_a_mistake_in_the_settings_is_shown_and_the_file_kept(app):
    app.paths.settings.write_text("# mine\nport: eighty\n")
    assert "line 2" in app.status()["error"]["title"]
    assert "line 2" in app.cli("start", check=False).stderr
    assert app.paths.settings.read_text() == "# mine\nport: eighty\n"
    app.cli("config", "set", "port", app.port)
    assert app.status()["state"] == "unconfigured"


async def test_a_job_is_shared_reports_progress_and_can_be_cancelled():
    feed = SnapshotFeed(Snapshot(state="stopped"))
    jobs, cleaned = Jobs(feed), []

    async def work(report):
        try:
            report(Progress("file", "Counting", 1, 2))
            await asyncio.Event().wait()
        finally:
            cleaned.append(True)

    job = jobs.begin(Count(), work)
    assert jobs.begin(Count(), work).id == job.id
    async for snapshot in feed.follow():
        if snapshot.jobs[0].progress:
            break
    await jobs.cancel(job.id)
    assert (cleaned, feed.snapshot.jobs[0].state) == ([True], "cancelled")
    with pytest.raises(TrayError, match="stopped before"):
        await jobs.result(job.id)


def test_callers_in_two_folders_ask_for_the_same_verification(tmp_path, monkeypatch):
    from_here = VerifyModels(id="starter")
    monkeypatch.chdir(tmp_path)
    assert VerifyModels(id="starter") == from_here
