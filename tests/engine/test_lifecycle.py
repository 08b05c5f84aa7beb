"""The real runner process with the stand-in engine."""

import re
import socket
import subprocess
import sys

import psutil
import pytest

from engine_runner.client import TrayError
from tests.support.waiting import alive, wait_until

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or sh")


def test_start_status_stop(app, standin):
    app.configure(standin.executable, standin.model)
    standin.configure(load_seconds=1.0)
    started = app.cli("start")
    assert "Ready: qwen3.8-27b" in started.stdout
    assert re.search(r"Loading the model \(\d+%\)", started.stderr)

    status = app.status()
    assert status["state"] == "ready"
    assert status["endpoint"] == f"http://127.0.0.1:{app.port}/v1"
    assert (status["model_id"], status["context_tokens"], status["error"]) == ("qwen3.8-27b", 114688, None)
    assert alive(status["engine_pid"])

    app.cli("stop")
    assert not alive(standin.launches()[0]["pid"])
    assert [stop["how"] for stop in standin.stops()] == ["SIGINT" if sys.platform == "win32" else "SIGTERM"]
    stopped = app.status()
    assert (stopped["state"], stopped["engine_pid"], stopped["decode_tok_s"]) == ("stopped", None, None)
    assert "listening on" in app.cli("logs").stdout

    app.cli("quit")
    assert not alive(status["runner_pid"])


def test_status_stop_and_quit_start_no_runner(app):
    assert app.status()["state"] == "unconfigured"
    app.cli("stop")
    app.cli("quit")
    assert not app.paths.run.exists()


def test_starting_before_set_up_says_what_to_do(app):
    result = app.cli("start", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "ninfer-tray setup" in result.stderr


def test_starts_at_once_give_one_runner_and_one_engine(app, standin):
    app.configure(standin.executable, standin.model)
    starts = [subprocess.Popen(app.command("start"), stdin=subprocess.DEVNULL) for _ in range(3)]
    assert [start.wait(120) for start in starts] == [0, 0, 0]
    assert len(standin.launches()) == 1
    assert app.cli("logs", "--runner").stdout.count("is running as process") == 1
    assert "already running" in app.cli("serve", check=False).stderr


def test_killing_the_runner_leaves_no_engine_or_grandchild(app, standin):
    app.configure(standin.executable, standin.model)
    standin.configure(spawn_child=True, ignore_sigterm=True)
    app.client.start()
    (launch,) = standin.launches()
    assert alive(launch["child_pid"])
    app.kill_runner()
    wait_until(lambda: not alive(launch["pid"]) and not alive(launch["child_pid"]))
    assert app.status()["runner_pid"] is None


@posix_only
def test_an_engine_that_ignores_the_stop_is_forced(app, standin):
    app.configure(standin.executable, standin.model)
    standin.configure(ignore_sigterm=True, spawn_child=True)
    app.client.start()
    assert app.client.stop().state == "stopped"
    (launch,) = standin.launches()
    assert not alive(launch["pid"])
    assert not alive(launch["child_pid"])


@posix_only
def test_an_engine_behind_a_wrapper_script_finishes_its_clean_stop(app, standin, tmp_path):
    wrapper = tmp_path / "my engine.sh"
    wrapper.write_text(f"#!/bin/sh\n'{standin.executable}' \"$@\"\nexit $?\n")
    wrapper.chmod(0o755)
    app.configure(wrapper, standin.model)
    standin.configure(stop_seconds=0.5)
    app.client.start()
    app.client.stop()
    assert [stop["how"] for stop in standin.stops()] == ["SIGTERM"]
    assert not alive(standin.launches()[0]["pid"])


def test_a_crashed_engine_is_restarted(serving, standin):
    psutil.Process(standin.launches()[0]["pid"]).kill()
    snapshot = serving.wait_for(lambda s: s.state == "ready" and s.restarts == 1)
    assert "engine_crashed" in [notice.code for notice in snapshot.notices]
    with serving.http() as http:
        assert http.get("/v1/models").status_code == 200


def test_a_crash_loop_gives_up_with_the_first_cause(app, standin):
    app.configure(standin.executable, standin.model)
    app.client.start()
    standin.configure(fail="no_gpu")
    psutil.Process(standin.launches()[0]["pid"]).kill()
    first = app.wait_for(lambda s: s.restarts).notices[-1].hint
    error = app.wait_for(lambda s: s.state == "failed", timeout=120).error
    assert error.code == "crash_loop"
    assert first in f"{error.title} {error.hint}"
    assert len(standin.launches()) == 5


def test_a_failed_start_exits_1_and_shows_in_the_status(app, standin):
    app.configure(standin.executable, standin.model)
    standin.configure(fail="no_gpu")
    result = app.cli("start", check=False)
    status = app.status()
    assert (result.returncode, status["state"]) == (1, "failed")
    assert status["error"]["title"] in result.stderr
    assert status["error"]["hint"] in result.stderr
    assert len(standin.launches()) == 1


def test_an_engine_that_answers_without_its_key_is_stopped(app, standin):
    app.configure(standin.executable, standin.model)
    standin.configure(ignore_api_key=True)
    with pytest.raises(TrayError) as raised:
        app.client.start()
    assert raised.value.problem.code == "engine_unprotected"
    assert not alive(standin.launches()[0]["pid"])


def test_an_open_port_is_not_ready_and_a_load_can_be_stopped(app, standin):
    app.configure(standin.executable, standin.model)
    standin.configure(hang="load")
    start = subprocess.Popen(
        app.command("start"), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    app.wait_for(lambda s: s.load and "oading" in s.load.phase)
    (launch,) = standin.launches()
    socket.create_connection(("127.0.0.1", int(launch["argv"][launch["argv"].index("--port") + 1]))).close()
    assert app.client.status().state == "starting"
    app.client.stop()
    assert "stopped the engine before it was ready" in start.communicate(timeout=60)[1]
    assert start.returncode == 1
    assert not alive(launch["pid"])


def test_a_flood_of_output_is_drained_and_the_log_stays_bounded(app, standin):
    app.configure(standin.executable, standin.model)
    standin.configure(flood_stderr_bytes=16 * 2**20)
    app.client.start()
    logs = list(app.paths.logs.glob("engine.log*"))
    assert len(logs) == 2
    assert sum(log.stat().st_size for log in logs) < 11 * 2**20


def test_a_serving_engine_comes_back_asleep_but_not_after_quit(serving):
    wait_until((serving.paths.state / "resume.json").exists)
    serving.kill_runner()
    serving.client.token()
    assert serving.client.status().state == "sleeping"
    serving.client.quit()
    serving.client.token()
    assert serving.client.status().state == "stopped"


@posix_only
def test_a_shutdown_stops_the_engine_cleanly_and_it_comes_back_asleep(serving, standin):
    runner = serving.client.status().runner_pid
    psutil.Process(runner).terminate()
    wait_until(lambda: not alive(runner))
    assert [stop["how"] for stop in standin.stops()] == ["SIGTERM"]
    serving.client.token()
    assert serving.client.status().state == "sleeping"
