"""A pool of servers behind one address: its figures, its conversations, and its failures."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest

from engine_runner.gateway.delivery import TokenCounts
from engine_runner.monitor.reply_figures import ReplyMeter, usage_from_reply
from engine_runner.protocol.history import ReadHistory
from engine_runner.protocol.machines import AddMachine, MachineSpec, UseMachine
from engine_runner.protocol.turn_report import Pace, TurnReport
from tests.support.turns import CHAT, answer
from tests.support.waiting import wait_until

MODEL = {"id": "qwen", "owned_by": "openai", "max_input_tokens": 65536, "max_output_tokens": 4096}
USAGE = {"completion_tokens": 12, "prompt_tokens": 900, "prompt_tokens_details": {"cached_tokens": 500}}


class Pool(BaseHTTPRequestHandler):
    """As LiteLLM is: it has no counters, and lists its model even while every turn fails."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        found = self.path == "/v1/models"
        self.begin(200 if found else 404, "application/json")
        self.wfile.write(json.dumps({"data": [MODEL]} if found else {"detail": "Not Found"}).encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.sessions.append(self.headers.get("x-session-id"))
        if self.server.status != 200:
            self.begin(self.server.status, "application/json")
            self.wfile.write(b'{"error": {"message": "litellm.InternalServerError: Connection error."}}')
            return
        self.begin(200, "text/event-stream")
        for number in range(12):
            self.event({"choices": [{"index": 0, "delta": {"content": f" w{number}"}}]})
            self.server.may_go_on.wait()
            time.sleep(0.02)
        self.event({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
        self.event({"choices": [{"index": 0, "delta": {}}], "usage": USAGE})
        self.server.may_end.wait()
        self.wfile.write(b"data: [DONE]\n\n")

    def begin(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())


@pytest.fixture
def pool(app, make_server):
    server = make_server(handler=Pool)
    server.status = 200
    server.sessions = []
    server.may_go_on = threading.Event()
    server.may_go_on.set()
    server.may_end = threading.Event()
    server.may_end.set()
    app.client.call(AddMachine(MachineSpec(name="pool", url=server.url), None))
    app.client.call(UseMachine("pool"))
    yield server
    server.may_end.set()
    server.may_go_on.set()


def body(*texts, **fields):
    roles = ("user", "assistant")
    messages = [{"role": roles[place % 2], "content": text} for place, text in enumerate(texts)]
    return {"model": "qwen", "messages": messages, "stream": True, **fields}


def test_a_pool_has_its_context_its_figures_and_an_id_for_each_conversation(app, pool):
    status = app.client.status()
    assert (status.context_tokens, status.served.max_output_tokens, status.notices) == (65536, 4096, ())

    pool.may_go_on.clear()
    with app.http() as http:
        with http.stream("POST", CHAT, json=body("One")) as reply:
            during = app.wait_for(lambda now: now.activity and now.activity.phase == "decode")
            assert (during.activity.running, len(during.activity.requests)) == (1, 1)
            pool.may_go_on.set()
            reply.read()
        (row,) = wait_until(lambda: app.client.call(ReadHistory()).rows)
        assert (row.prompt_tokens, row.cached_tokens, row.output_tokens) == (900, 500, 12)
        assert None not in (row.first_token_seconds, row.prefill_tok_s, row.decode_tok_s)
        assert app.wait_for(lambda now: now.activity.cache_reuse).activity.cache_reuse == pytest.approx(
            5 / 9, 0.01
        )

        http.post(CHAT, json=body("One", "A reply", "Two"))
        http.post(CHAT, json=body("Another conversation"))
        http.post(CHAT, json=body("A third"), headers={"X-Session-Id": "the-clients-own"})
        http.post(CHAT, json=body("Named", ninfer_tray={"session": "abc"}))
    app.client.quit()
    with app.http() as http:
        http.post(CHAT, json=body("Named, and summarised", ninfer_tray={"session": "abc"}))
    first, second, other, own, named, named_later = pool.sessions
    assert (first, named, own) == (second, named_later, "the-clients-own")
    assert len({first, other, named, None}) == 4


def test_a_client_that_hangs_up_at_the_usage_has_had_a_whole_reply(app, pool):
    pool.may_end.clear()
    with app.http() as http:
        for last_word in ('"usage"', " w0"):
            with http.stream("POST", CHAT, json=body("One")) as reply:
                next(line for line in reply.iter_lines() if last_word in line)
            pool.may_go_on.clear()
    rows = wait_until(
        lambda: len(found := app.client.call(ReadHistory(descending=False)).rows) == 2 and found
    )
    assert [(row.outcome, row.cached_tokens) for row in rows] == [("done", 500), ("cancelled", None)]


def test_a_pool_whose_turns_all_fail_is_not_shown_as_ready(app, pool):
    def state_after(*statuses):
        with app.http() as http:
            for pool.status in statuses:
                assert http.post(CHAT, json=body("Hello")).status_code == pool.status
        app.wait_for(lambda now: now.activity and not now.activity.requests)
        return app.client.status().state

    assert state_after(400, 400, 400, 500, 500, 200, 500) == "ready"
    assert state_after(500, 429) == "failed"
    assert "keep failing: the last one got HTTP 429" in app.client.status().error.title
    assert state_after(200) == "ready"
    assert state_after(500, 500, 500) == "failed"
    assert app.client.start().state == "ready"


def test_our_own_engine_gets_no_session_id(serving, standin):
    answer(serving)
    assert "x-session-id" not in standin.requests(CHAT)[0]["headers"]


@pytest.mark.parametrize(
    "usage",
    [
        USAGE,
        {"input_tokens": 900, "input_tokens_details": {"cached_tokens": 500}, "output_tokens": 12},
        {"input_tokens": 400, "cache_read_input_tokens": 500, "output_tokens": 12},
    ],
    ids=["chat", "responses", "messages"],
)
def test_counts_are_read_from_each_api(usage):
    assert TokenCounts.in_tail(json.dumps({"usage": usage}).encode()) == TokenCounts(900, 12, 500)


def report(pace, number=1, **fields):
    return TurnReport(number=number, client="omp", route=CHAT, size=1, began=100, pace=pace, **fields)


def test_rates_count_tokens_and_not_events():
    counts = {"prompt_tokens": 3000, "cached_tokens": 1000, "output_tokens": 303}
    ended = report(Pace(100.5, 102.5, 104.5, events=101, first_events=1), ended=104.5, **counts)
    usage = usage_from_reply(ended)
    assert (usage.first_token_seconds, usage.prefill_tok_s, usage.decode_tok_s) == (2.5, 1000, 150)

    meter = ReplyMeter()
    for second in (1, 2):
        before_any_reply = meter.read(second, [report(Pace(0, 1, second, 40 * second, 1))])
    meter.finish(ended)
    meter.read(110, [])
    for second in (1, 2):
        live = meter.read(110 + second, [report(Pace(110, 111, 110 + second, 40 * second, 1), number=2)])
    assert (before_any_reply.decode_tok_s, live.decode_tok_s) == (None, 120)


def test_a_reply_that_the_server_held_back_has_no_rates():
    counts = {"prompt_tokens": 3000, "cached_tokens": 0, "output_tokens": 800}
    usage = usage_from_reply(report(Pace(100, 120, 120.1, events=4, first_events=1), **counts))
    assert (usage.prefill_tok_s, usage.decode_tok_s, usage.first_token_seconds) == (None, None, 20)
