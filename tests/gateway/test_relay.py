from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.waiting import wait_until

MODEL = "qwen3.8-27b"


def chat(prompt, **more):
    return {"model": MODEL, "messages": [{"role": "user", "content": prompt}], **more}


def generations(standin):
    return standin.requests("/v1/chat/completions")


def test_all_three_apis_and_token_counting(serving, standin):
    with serving.http() as http:
        assert http.get("/v1/models").json()["data"][0]["id"] == MODEL
        answer = http.post("/v1/chat/completions", json=chat("Say pong")).json()
        assert answer["choices"][0]["message"]["content"] == "pong"

        stored = http.post("/v1/responses", json={"model": MODEL, "input": "Say pong", "store": True}).json()
        assert http.get(f"/v1/responses/{stored['id']}").json()["output"] == stored["output"]
        assert http.delete(f"/v1/responses/{stored['id']}").status_code == 200
        assert http.post("/v1/responses/input_tokens", json={"model": MODEL, "input": "x"}).json()[
            "input_tokens"
        ]

        message = http.post("/v1/messages?beta=true", json=chat("Say pong", max_tokens=99, stream=True))
        assert message.headers["content-type"].startswith("text/event-stream")
        assert "event: message_stop" in message.text
        assert http.post("/v1/messages/count_tokens", json=chat("x")).json()["input_tokens"]

        refused = http.post("/v1/chat/completions", json=chat("x") | {"model": "other"})
        assert (refused.status_code, refused.json()["error"]["code"]) == (404, "model_not_found")
    assert {request["headers"]["connection"] for request in standin.requests()} == {"close"}


def test_a_large_prompt_arrives_unchanged(serving, standin):
    request = chat(
        "Say pong", metadata={"padding": "é" * 2**20}, preserve_thinking=True, reasoning_effort="low"
    )
    with serving.http() as http:
        assert http.post("/v1/chat/completions", json=request).status_code == 200
    assert generations(standin)[0]["body"] == request


def test_output_is_passed_on_while_it_is_made_and_a_disconnect_cancels_it(serving, standin):
    standin.configure(decode_tok_s=10)
    request = chat("Write 5000 tokens", stream=True)
    with serving.http() as http, http.stream("POST", "/v1/chat/completions", json=request) as reply:
        pieces = reply.iter_raw()
        assert all(next(pieces) for _ in range(3))
        assert serving.client.status().open_requests == 1
    wait_until(lambda: any(request["cancelled"] for request in generations(standin)))
    serving.wait_for(lambda s: s.open_requests == 0)


def test_a_disconnect_during_a_silent_prefill_cancels_it(serving, standin):
    standin.configure(silent_prefill_seconds=200)
    with serving.http() as http, pytest.raises(httpx.ReadTimeout):
        http.post("/v1/chat/completions", json=chat("Say pong"), timeout=2)
    wait_until(lambda: any(request["cancelled"] for request in generations(standin)))


def test_a_crash_mid_stream_cannot_pass_as_a_whole_answer(serving, standin):
    standin.configure(crash="mid_stream")
    received = []
    request = chat("Write 200 tokens", stream=True)
    with (
        serving.http() as http,
        http.stream("POST", "/v1/chat/completions", json=request) as reply,
        pytest.raises(httpx.TransportError),
    ):
        received.extend(reply.iter_text())
    assert "engine_lost" in "".join(received)
    assert "[DONE]" not in "".join(received)


def test_a_stopped_engine_is_refused_at_once_with_the_remedy(app, standin):
    app.configure(standin.executable, standin.model)
    with app.http() as http:
        reply = http.post("/v1/chat/completions", json=chat("Say pong"))
    assert (reply.status_code, reply.json()["error"]["code"]) == (409, "engine_stopped")
    assert "ninfer-tray start" in reply.json()["error"]["message"]
    assert standin.launches() == []


def test_a_request_wakes_a_sleeping_engine_but_listing_models_does_not(serving, standin):
    serving.cli("sleep")
    with serving.http() as http:
        assert http.get("/v1/models").json()["data"][0]["max_model_len"] == 114688
        assert (serving.client.status().state, len(standin.launches())) == ("sleeping", 1)
        assert http.post("/v1/chat/completions", json=chat("Say pong")).status_code == 200
    assert (serving.client.status().state, len(standin.launches())) == ("ready", 2)


def test_a_restart_finishes_the_running_turn_and_holds_the_next(serving, standin):
    standin.configure(decode_tok_s=100)
    with serving.http() as http, ThreadPoolExecutor() as pool:
        running = pool.submit(http.post, "/v1/chat/completions", json=chat("Write 300 tokens", stream=True))
        wait_until(standin.commits)
        restart = pool.submit(serving.client.restart)
        wait_until(lambda: restart.done() or serving.client.status().state != "ready")
        held = http.post("/v1/chat/completions", json=chat("Say pong"))
    assert running.result().text.endswith("data: [DONE]\n\n")
    assert held.status_code == 200
    assert [request["pid"] for request in generations(standin)] == [run["pid"] for run in standin.launches()]
