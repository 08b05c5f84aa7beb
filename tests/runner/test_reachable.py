"""After any bad luck, the runner can be reached or replaced, and only one engine runs."""

import contextlib
import json
import shutil
import socket
import sys

import psutil
import pytest

from engine_runner.client import transport
from engine_runner.client.transport import read_contact
from tests.support.turns import answer
from tests.support.waiting import alive, wait_until

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def test_a_silent_stranger_on_a_dead_runners_port_is_passed_by(serving):
    port = read_contact(serving.paths).port
    serving.kill_runner()
    with socket.create_server(("127.0.0.1", port)) as stranger:
        assert serving.cli("token").stdout.startswith("nt-")
        serving.cli("start")
        with stranger.accept()[0] as heard:
            assert read_contact(serving.paths).secret.encode() not in heard.recv(65536)
    assert "Paris" in answer(serving)


def test_a_frozen_runner_is_reported_and_quit_ends_it(serving, monkeypatch):
    monkeypatch.setattr(transport, "PATIENCE_SECONDS", 1)
    before = serving.client.status()
    psutil.Process(before.runner_pid).suspend()
    try:
        assert serving.client.status().error.code == "runner_frozen"
        assert "stopped answering" in serving.cli("doctor", check=False).stdout
    finally:
        serving.client.quit()
    wait_until(lambda: not alive(before.runner_pid) and not alive(before.engine_pid))


@posix_only
def test_with_its_state_folder_deleted_it_is_found_again(serving):
    before = serving.client.status()
    shutil.rmtree(serving.paths.run)
    shutil.rmtree(serving.paths.state, ignore_errors=True)
    assert serving.wait_for(lambda now: now.state == "ready").engine_pid == before.engine_pid
    serving.client.quit()
    assert not alive(before.engine_pid)


@posix_only
def test_an_engine_that_lost_its_guardian_and_its_runner_is_ended_by_the_next(serving):
    before = serving.client.status()
    wait_until((serving.paths.run / "engine.json").exists)
    runner = psutil.Process(before.runner_pid)
    runner.suspend()
    for guardian in runner.children():
        if guardian.pid != before.engine_pid:
            guardian.kill()
    serving.kill_runner()
    serving.client.start()
    assert not alive(before.engine_pid)


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limit of open files")
def test_more_idle_connections_than_open_files_do_no_harm(serving):
    before, own = serving.client.status(), psutil.Process()
    psutil.Process(before.runner_pid).rlimit(psutil.RLIMIT_NOFILE, (1024, 1024))
    most = own.rlimit(psutil.RLIMIT_NOFILE)[1]
    own.rlimit(psutil.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as held:
        for _ in range(1100):
            held.enter_context(socket.create_connection(("127.0.0.1", serving.port)))
        assert "Paris" in answer(serving)
        assert psutil.Process(before.runner_pid).num_fds() < 400
        after = json.loads(serving.cli("status", "--json").stdout)
    assert (after["engine_pid"], after["restarts"]) == (before.engine_pid, 0)
