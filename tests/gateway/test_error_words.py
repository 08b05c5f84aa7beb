"""What each agent is told after an error, and what the user is told when it stops."""

import json

import pytest

from engine_runner.gateway.dialects import dialect_of
from engine_runner.gateway.reading import read_request
from engine_runner.gateway.refusals import Refusal
from engine_runner.gateway.repairs import repair_error
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.codes import Code
from engine_runner.protocol.lifecycle import PauseEngine
from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.turns.conversations import Placement
from engine_runner.turns.telling import StoppedAgents
from engine_runner.turns.turn import Turn
from tests.gateway.histories import History, call, result, user
from tests.support.chats import ROUTES, Chat, rows_of

LLAMA_FULL = (
    b'{"error":{"code":400,"message":"request (70053 tokens) exceeds the available context size '
    b'(65536 tokens), try increasing it",'
    b'"type":"exceed_context_size_error","n_prompt_tokens":70053,"n_ctx":65536}}'
)
LOST = b'{"error":{"code":"response_not_found","param":"response_id","message":"response \'r\' not found"}}'
BODY = json.dumps({"messages": [user("Hello.")]}).encode()


def reworded(route, error):
    return repair_error(read_request(route, {}, BODY), error).body


def test_a_lost_response_gets_the_code_that_clients_recover_from():
    assert json.loads(reworded(RESPONSES, LOST))["error"] == {
        "code": "previous_response_not_found",
        "param": "previous_response_id",
        "message": "response 'r' not found",
    }


def test_llama_servers_full_context_gets_the_same_words_and_code():
    error = json.loads(reworded(CHAT, LLAMA_FULL))["error"]
    assert error["message"] == "prompt is too long: 70053 tokens > 65536 maximum"
    assert error["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("route", "error"),
    [
        (f"{RESPONSES}/resp_1", LOST),
        (RESPONSES, b'{"error":{"code":"model_not_found","message":"model \'a\' not found"}}'),
        (CHAT, b'{"error":{"message":"temperature must be in [0,2]"}}'),
        (RESPONSES, b'{"error":"text"}'),
        (RESPONSES, b""),
    ],
)
def test_other_errors_pass_untouched(route, error):
    assert reworded(route, error) is error


def test_through_the_gateway(serving, standin):
    def refusal(route, body, client="agent/1"):
        answer = http.post(route, json=body, headers={"User-Agent": client})
        return answer.status_code, answer.json()["error"]["message"]

    context = serving.client.status().context_tokens
    with serving.http() as http:
        for route in ROUTES:
            status, message = refusal(route, Chat(http, "long", route, size=4 * context).body())
            assert status == 400
            assert message.startswith("prompt is too long: ")
            assert message.endswith(f" tokens > {context} maximum")
        assert all("context_full" in row.repairs for row in rows_of(serving, 3))

        searching = Chat(http, "search", MESSAGES).body() | {"tools": [{"type": "web_search_20250305"}]}
        assert "Turn off web search" in refusal(MESSAGES, searching)[1]

        serving.configure(standin.executable, standin.model, repairs_off=["cut_call"])
        cut = History("cut_call", RESPONSES, [call(RESPONSES, "{"), result(RESPONSES)]).body(
            "qwen3.8-27b", ""
        )
        before = len(standin.requests(RESPONSES))
        assert "must encode a JSON object. The engine cannot take something" in refusal(RESPONSES, cut)[1]
        assert len(standin.requests(RESPONSES)) == before + 1

        serving.client.call(PauseEngine())
        clients = ("codex_exec/0.1", "opencode/1", "pi", "pilot/2", "agent/1")
        assert [refusal(RESPONSES, cut, client)[0] for client in clients] == [400, 400, 409, 409, 409]


def test_codex_is_led_to_compact_and_no_agent_compacts_for_ever(serving):
    def answer(client, session="a", **chat):
        headers = {"User-Agent": client, "thread-id": session, "x-session-id": session}
        body = Chat(http, "long", RESPONSES, **{"size": 4 * context} | chat).body()
        return http.post(RESPONSES, json=body, headers=headers).text

    context = serving.client.status().context_tokens
    with serving.http() as http:
        empty = json.loads(answer("codex_exec/1").partition("data: ")[2])["response"]
        assert (empty["output"], empty["end_turn"]) == ([], False)
        assert empty["usage"]["total_tokens"] > context
        assert "context_length_exceeded" in answer("codex_exec/1", "summary", tools=())
        assert "context_length_exceeded" in answer("codex_exec/1")
        answer("codex_exec/1", size=100)
        assert "end_turn" in answer("codex_exec/1")
        codes = [json.loads(answer("opencode/1"))["error"]["code"] for _ in range(5)]
    assert codes == [*["context_length_exceeded"] * 3, "does_not_fit", "context_length_exceeded"]


def test_only_an_error_that_is_worth_another_try_asks_for_one():
    crashed = Refusal(502, Code.ENGINE_LOST, "It stopped.")
    for_good = Refusal(502, Code.ENGINE_LOST, "It stopped.", final=True)
    assert b"It stopped. Please retry your request." in crashed.event(dialect_of("omp"))
    assert crashed.event(dialect_of("QwenCode")) == b""
    assert b"retry" not in for_good.event(dialect_of("QwenCode"))
    assert b'"code":"invalid_prompt"' in for_good.event(dialect_of("codex_exec"))
    assert [for_good.response(dialect_of(name)).status for name in ("omp", "codex", "curl")] == [
        409,
        400,
        502,
    ]


@pytest.mark.everything
def test_an_agent_that_a_pause_has_stopped_shows_in_the_snapshot(serving):
    serving.client.call(PauseEngine())
    with serving.http() as http:
        http.post(
            RESPONSES, json=Chat(http, "codex", RESPONSES).body(), headers={"User-Agent": "codex_exec/1"}
        )
    told = serving.wait_for(lambda now: Code.AGENT_GAVE_UP in [each.code for each in now.notices]).notices[-1]
    assert (told.title, told.level) == ("Codex has stopped after an error.", "warning")
    assert told.hint.startswith("The engine was paused.")


class Desk:
    """`StoppedAgents` with a clock that the test moves."""

    def __init__(self):
        self.feed = SnapshotFeed(Snapshot(state="ready"))
        self.agents = StoppedAgents(self.feed, self._call_later)
        self._timers = []

    def _call_later(self, seconds, callback):
        desk = self

        class Timer:
            def cancel(self):
                desk._timers = [each for each in desk._timers if each[1] is not callback]

        self._timers.append((seconds, callback))
        return Timer()

    def turn(self, client="codex_exec/1", session="a", kind="main", **ending):
        request = read_request(
            CHAT, {"User-Agent": client, "session-id": session, "thread-id": session}, BODY
        )
        turn = Turn(request, placement=Placement(kind=kind), **ending)
        self.agents.turn_began(turn)
        self.agents.turn_ended(turn)

    def told_after(self, seconds):
        due = [callback for after, callback in self._timers if after <= seconds]
        self._timers = [each for each in self._timers if each[0] > seconds]
        for callback in due:
            callback()
        return [f"{notice.title} {notice.hint}" for notice in self.feed.snapshot.notices]


def test_the_tray_tells_of_an_agent_that_stays_away_and_takes_it_back():
    desk = Desk()
    desk.turn(status=400, error_code="context_length_exceeded", repairs=("context_full",))
    desk.turn(session="another", status=200)
    (told,) = desk.told_after(15)
    assert told.startswith("Codex has stopped after an error.")
    assert "/compact" in told
    desk.turn(status=200)
    assert desk.told_after(600) == []
    desk.turn(status=200, error_code=Code.ENGINE_LOST)
    assert desk.told_after(59) == []
    assert "The engine stopped in the middle" in desk.told_after(60)[0]


def test_it_says_nothing_of_one_that_goes_on_or_of_what_is_no_agents_turn():
    desk = Desk()
    desk.turn(status=200, error_code=Code.ENGINE_LOST)
    desk.turn(status=200)
    desk.turn(session="b", status=409, error_code=Code.REQUEST_CANCELLED)
    desk.turn(session="c", kind="side", status=400, error_code="invalid_request_error")
    desk.turn("curl/8", status=409, error_code=Code.ENGINE_PAUSED)
    assert desk.told_after(600) == []
