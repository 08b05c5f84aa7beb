"""An engine's life, as it has gone wrong in similar apps. See docs/development/field-failures.md."""

import shlex
import shutil
import subprocess
import sys

import msgspec
import pytest

from engine_runner.client.transport import CONTACT_FILE
from engine_runner.flows.asking import first_reply
from engine_runner.protocol.control import Contact
from engine_runner.protocol.errors import TrayError
from tests.support.ports import reserved_port

PING = {"model": "qwen3.8-27b", "messages": [{"role": "user", "content": "Say pong"}]}


def test_a_healthy_looking_engine_that_refuses_everything_is_restarted_once(serving, standin):
    standin.configure(engine_fault=True)
    standin.configure_next({"engine_fault": False})
    with serving.http() as http:
        replies = [http.post("/v1/chat/completions", json=PING) for _ in range(3)]
    assert [reply.json()["choices"][0]["message"]["content"] for reply in replies] == ["pong"] * 3
    assert [request["status"] for request in standin.requests("/v1/chat/completions")] == [503, 200, 200, 200]
    assert {request["status"] for request in standin.requests("/health")} <= {200, None}
    assert len(standin.launches()) == 2


def test_garbage_does_not_pass_for_a_first_reply(serving, standin):
    assert "Paris" in first_reply(serving.client).text
    standin.configure(reply="!!!! 的的 ,,, the the")
    with pytest.raises(TrayError, match="too little free memory"):
        first_reply(serving.client)


def test_a_stale_record_that_names_another_process_leaves_it_alone(app, standin):
    app.configure(standin.executable, standin.model)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        app.paths.run.mkdir(parents=True, exist_ok=True)
        stale = Contact(bystander.pid, reserved_port(), "secret", "proof")
        (app.paths.run / CONTACT_FILE).write_bytes(msgspec.json.encode(stale))
        assert app.client.status().runner_pid is None
        app.client.quit()
        assert app.client.start().runner_pid != bystander.pid
        app.client.quit()
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_cuda_that_fails_after_a_resume_is_explained_and_shrinks_nothing(rig):
    start = rig(fail_message="cudaGetDeviceCount failed: cudaErrorUnknown: unknown error").start("wsl-4090")
    assert (start.refusals, start.value("--max-context")) == (0, "114688")
    assert "resumes from sleep" in start.problem.hint


def test_an_engine_that_has_vanished_is_named_with_the_repair(app, standin):
    app.configure(standin.executable, standin.model)
    app.client.start()
    app.client.stop()
    standin.executable.unlink()
    refused = app.cli("start", check=False)
    assert refused.returncode == 1
    assert str(standin.executable) in refused.stderr
    assert "ninfer-tray setup" in refused.stderr


def test_a_failed_pin_is_put_down_to_the_host_cache_and_not_to_ram_alone(rig):
    made = rig("r3090", pinned_host_limit_mib=1)
    problem = made.start("tuned-dflash2", step_down=False).problem
    assert "cudaMallocHost" in problem.details[0]
    assert "host cache" in problem.title
    assert "against a card" in problem.hint
    assert "host-context-mib" in problem.hint


@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
def test_step_down_ends_and_never_overlaps_two_attempts(app, standin, tmp_path):
    """The lock stands for the card's memory. A process that each attempt leaves behind goes on holding it."""
    standin.configure(fail="malloc")
    lock, attempts, engine = (
        shlex.quote(str(p)) for p in (tmp_path / "lock", tmp_path / "seen", standin.executable)
    )
    wrapper = tmp_path / "wrapper"
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" = --help ] && exec {engine} --help\nexec 9>{lock}\n'
        f"if flock -n 9; then echo alone; else echo overlapping; fi >>{attempts}\n"
        f'sleep 100 >/dev/null 2>&1 &\nexec {engine} "$@"\n'
    )
    wrapper.chmod(0o755)
    app.configure(wrapper, standin.model)
    assert "ran out of memory" in app.cli("start", check=False).stderr
    assert (tmp_path / "seen").read_text().split() == [
        "alone"
    ] * 4  # the profile, and the rungs with headroom
    assert app.client.status().state == "failed"
