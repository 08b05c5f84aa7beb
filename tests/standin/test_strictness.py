"""A lenient stand-in would let the product's mistakes pass, so its refusals are tested too."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import time

import psutil
import pytest

from tests.standin import install_standin, write_model
from tests.support.ports import reserved_port

KEY = "k" * 32
MTP = ("--spec", "mtp", "--draft-tokens", "3")
IDENTITY = [word for name in ("binary", "artifact", "config") for word in (f"--{name}-sha256", "a" * 64)]
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return outcome


def refusal(engine, *arguments):
    command = [engine.executable, engine.model, "--port", str(reserved_port()), *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)
    assert done.returncode == 1
    return done.stderr


class Running:
    def __init__(self, engine, arguments):
        self.engine, self.port = engine, reserved_port()
        self.log = engine.folder / f"stderr-{self.port}.log"
        command = [engine.executable, engine.model, "--port", str(self.port), "--api-key", KEY, *arguments]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.connections = []
        self.await_log("weights")

    def await_log(self, text):
        eventually(lambda: text in self.log.read_text(encoding="utf-8") or self.process.poll() is not None)
        assert text in self.log.read_text(encoding="utf-8")

    def send(self, path, body=None, key=KEY):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        self.connections.append(connection)
        payload = body and json.dumps({"model": "qwen3.8-27b", **body} if "input" in body else body)
        connection.request("POST" if body else "GET", path, payload, {"Authorization": f"Bearer {key}"})
        return connection

    def call(self, path, body=None, key=KEY):
        connection = self.send(path, body, key)
        response = connection.getresponse()
        content = response.read()
        connection.close()
        return response.status, json.loads(content or "null")

    def respond(self, text, **fields):
        return self.call("/v1/responses", {"input": text, **fields})

    def kill(self):
        for connection in self.connections:
            connection.close()
        if self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children(recursive=True):
                child.kill()
            self.process.kill()
        self.process.wait()


@pytest.fixture
def start():
    started = []

    def start(engine, *arguments, ready=True):
        started.append(Running(engine, arguments))
        if ready:
            started[-1].await_log("listening on http://")
        return started[-1]

    yield start
    for running in started:
        running.kill()


@pytest.mark.parametrize(
    ("family", "arguments", "cause"),
    [
        ("august", "--help", "[error] ninfer-serve: unknown argument: --help\nusage: "),
        ("august", "--kv-dtype rk4v4", "invalid kv-dtype: rk4v4"),
        ("august", "--max-context 4096 --kv-capacity 8192", "kv_capacity is outside the usable range"),
        ("classic", "--max-context=4096", "unknown argument: --max-context=4096"),
        ("r3090", "--host-kv-mib 1", "unknown argument: --host-kv-mib"),
        ("all", "--vision-residency overlay", "requires --vision"),
        ("durable", "--session-checkpoint-dir store", "requires an API key"),
        ("toml", "--kv-capacity 8192", "unknown argument: --kv-capacity"),
        ("toml", "--stats-interval 5m", "ms/s duration"),
    ],
)
def test_refuses_a_bad_command_line(tmp_path, family, arguments, cause):
    assert cause in refusal(install_standin(tmp_path, family), *arguments.split())


@pytest.mark.parametrize(
    ("family", "model", "cause"),
    [
        ("august", {"version": 3}, "artifact magic is not NInfer v1 or v2"),
        ("august", {"truncated": True}, "extends beyond the file"),
        ("all", {"version": 2}, "NInfer v2 artifact is not supported"),
        ("toml", {"version": 3, "components": ["text"]}, "missing component mtp"),
    ],
)
def test_refuses_a_model_that_does_not_suit(tmp_path, family, model, cause):
    engine = install_standin(tmp_path, family)
    write_model(engine.model, **model)
    assert cause in refusal(engine, *MTP)


def test_reservation_is_the_calculators_and_the_shortfall_is_exact(tmp_path, start):
    engine = install_standin(tmp_path, "r3090", vram_total_mib=24576)
    arguments = "--max-context", "262144", "--kv-dtype", "int8", "--device-state-slots", "0"
    needed, free = map(int, re.search(r"requires (\d+) .* only (\d+)", refusal(engine, *arguments)).groups())
    assert needed == 9_197_389_568
    engine.configure(vram_total_mib=24576 + (needed - free) / 2**20)
    assert start(engine, *arguments).call("/health") == (200, {"status": "ok"})


def test_a_fault_for_the_next_launch_spares_the_one_after(tmp_path, start):
    engine = install_standin(tmp_path, "all")
    engine.configure_next({"pinned_host_limit_mib": 4096})
    assert "pinning the hybrid prefix cache Host tier failed after 4096 of 8192 MiB" in refusal(engine)
    assert start(engine).call("/v1/models")[1]["data"][0]["max_model_len"] == 8192


def test_binds_before_it_loads(tmp_path, start):
    august = start(install_standin(tmp_path / "august", hang="load"), ready=False)
    waiting = august.send("/health")
    later = start(install_standin(tmp_path / "all", "all", hang="load"), ready=False)
    assert later.call("/health", key="wrong")[1]["error"]["code"] == "model_loading"
    assert not august.engine.requests()
    august.engine.configure(hang=None)
    assert waiting.getresponse().status == 200


def test_august_refuses_what_later_builds_accept(tmp_path, start):
    running = start(install_standin(tmp_path))
    answers = [
        running.call("/v1/models", key="wrong"),
        running.respond("Hi", prompt_cache_key="key"),
        running.respond("Hi", reasoning={"effort": "high"}),
        running.respond("Hi", previous_response_id="resp_lost"),
        running.respond("Hi", model="other"),
        running.respond("word " * 8000),
    ]
    assert [(status, body["error"]["code"]) for status, body in answers] == [
        (401, "invalid_api_key"),
        (400, "parameter_not_supported"),
        (400, "reasoning_effort_not_supported"),
        (404, "response_not_found"),
        (404, "model_not_found"),
        (400, "context_length_exceeded"),
    ]
    assert running.call("/metrics") == (404, None)
    running.engine.configure(engine_fault=True)
    assert (running.call("/health")[0], running.respond("Hi")[0]) == (200, 503)


def test_a_tool_turn_repeats_what_the_tool_returned(tmp_path, start):
    running = start(install_standin(tmp_path))
    asked = running.respond("Read marker.txt", tools=[{"type": "function", "name": "read"}])[1]
    call = asked["output"][-1]
    assert (call["name"], json.loads(call["arguments"])) == ("read", {"path": "marker.txt"})
    returned = {"type": "function_call_output", "call_id": call["call_id"], "output": "MARKER"}
    answered = running.respond([returned], previous_response_id=asked["id"])[1]
    assert "MARKER" in answered["output"][-1]["content"][0]["text"]


def test_the_queue_is_bounded_and_a_disconnect_frees_the_lane(tmp_path, start):
    engine = install_standin(tmp_path, hang="generation")
    running = start(engine, "--max-pending-requests", "1")
    first = running.send("/v1/responses", {"input": "Hi", "stream": True})
    stream = first.getresponse()
    assert stream.readline() == b"event: response.created\n"
    second = running.send("/v1/responses", {"input": "Say pong"})
    running.await_log("[req 2]")
    assert running.respond("Hi")[0] == 429
    stream.close()
    first.close()
    running.await_log("[req 1] error client disconnected")
    engine.configure(hang=None)
    assert json.load(second.getresponse())["output"][-1]["content"][0]["text"] == "pong"
    assert eventually(lambda: engine.requests()[0]["cancelled"])


def test_telemetry_adds_up_to_the_tokens_committed(tmp_path, start):
    engine, log = install_standin(tmp_path, decode_tok_s=2000), tmp_path / "requests.jsonl"
    running = start(engine, *MTP, "--log-stats-interval-ms", "20", "--request-log-jsonl", log)
    assert running.respond("Write 200 tokens")[1]["usage"]["output_tokens"] == 200
    assert sum(commit["tokens"] for commit in engine.commits()) == 200
    assert {commit["tokens"] for commit in engine.commits()} == {1, 2, 3, 4}
    assert eventually(lambda: sum(map(int, re.findall(r'"committed_decode":(\d+)', log.read_text()))) == 199)
    assert KEY not in log.read_text()


@posix_only
def test_sigterm_closes_the_port_and_finishes_the_running_request(tmp_path, start):
    running = start(install_standin(tmp_path, hang="generation"))
    stream = running.send("/v1/responses", {"input": "Hi", "stream": True}).getresponse()
    running.process.terminate()

    def port_is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", running.port))

    eventually(port_is_closed)
    running.engine.configure(hang=None)
    assert b"event: response.completed" in stream.read()
    assert running.process.wait(60) == 0


@posix_only
def test_one_sigint_only_asks_for_confirmation(tmp_path, start):
    running = start(install_standin(tmp_path, "all"))
    running.process.send_signal(signal.SIGINT)
    running.await_log("again")
    assert running.call("/health")[0] == 200


def test_a_saved_session_survives_a_restart_until_the_build_changes(tmp_path, start):
    engine = install_standin(tmp_path, "durable")
    durable = *IDENTITY, "--session-checkpoint-dir", tmp_path / "store"
    running = start(engine, *durable)
    planted = running.respond("Remember the nonce 493817-205361.", prompt_cache_key="example")[1]
    digest = "667534e35adee9faa33493ea07bdbf65dbe75da1b7c8ab29df7f7f88a7c834b3"
    assert running.call("/v1/ninfer/checkpoints", {"session_sha256": digest})[1]["committed"]
    running.kill()

    chain = {"prompt_cache_key": "example", "previous_response_id": planted["id"]}
    recalled = start(engine, *durable).respond("What was it?", **chain)[1]
    assert recalled["output"][-1]["content"][0]["text"] == "493817-205361"
    assert recalled["usage"]["input_tokens_details"]["cached_tokens"] > 0
    lost = start(engine, *durable, "--kv-dtype", "int8").respond("What was it?", **chain)[1]
    assert lost["error"]["code"] == "previous_response_not_found"
    assert engine.events("receipt")[-1]["reason"] == "fingerprint_mismatch"
