"""The conversation is read back in while the user thinks, through the real runner."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from engine_runner.protocol.conversations import AgentOpened, ListConversations
from engine_runner.protocol.history import WARM_CLIENT
from engine_runner.protocol.lifecycle import AnswerNow
from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES, WARM
from engine_runner.turns.warm_policy import IDLE_SECONDS
from tests.standin import install_standin
from tests.support.chats import Chat, rows_of, side_request
from tests.support.turns import failure
from tests.support.waiting import wait_until


def is_warm(app, chat, turns):
    chat.turn()
    row = rows_of(app, turns)[-1]
    return row.cached_tokens > 0.9 * row.prompt_tokens and row.cold_cause is None


def generations(standin):
    return [request for request in standin.requests() if request["method"] == "POST"]


def stays_quiet(standin):
    before = len(generations(standin))
    time.sleep(IDLE_SECONDS + 0.7)
    return len(generations(standin)) == before


@pytest.mark.parametrize(
    ("route", "what"), [(CHAT, "side"), (MESSAGES, "cancel"), (RESPONSES, "restart"), (CHAT, "crash")]
)
def test_it_is_warm_again_and_no_file_holds_the_prompt(serving, standin, route, what):
    with serving.http() as http:
        (chat := Chat(http, "MARIGOLD", route)).turn()
        {
            "side": lambda: side_request(http),
            "cancel": chat.cancelled_turn,
            "restart": serving.client.restart,
            "crash": lambda: psutil.Process(standin.launches()[0]["pid"]).kill(),
        }[what]()
        (warm_up,) = rows_of(serving, 1, WARM_CLIENT)
        assert (warm_up.kind, warm_up.outcome) == ("warm_up", "done")
        assert is_warm(serving, chat, 3 if what in ("side", "cancel") else 2)
    serving.client.quit()
    files = [file for file in serving.paths.home.rglob("*") if file.is_file()]
    assert [file for file in files if b"MARIGOLD" in file.read_bytes()] == []


def test_it_never_wakes_the_engine_unasked_fights_a_rival_or_undoes_a_cold_restart(serving, standin):
    with serving.http() as http:
        (chat := Chat(http, "one")).turn()
        side_request(http)
        serving.cli("sleep")
        assert (stays_quiet(standin), len(standin.launches())) == (True, 1)
        serving.cli("restart", "--cold")
        assert stays_quiet(standin)
        chat.turn()
        Chat(http, "two").turn()
        assert stays_quiet(standin)


def test_a_hint_wakes_a_sleeping_engine_but_not_a_paused_or_stopped_one(serving, standin):
    with serving.http() as http:
        http.headers["x-ninfer-tray-session"] = "one"
        (chat := Chat(http, "one")).turn()
        assert http.post(WARM, content=b"[").json()["error"]["code"] == "bad_body"
        for command in ("pause", "stop"):
            serving.cli(command)
            state = serving.client.status().state
            assert http.post(WARM, json={"session": "one"}).status_code == 204
            assert http.post(CHAT, json=chat.body() | {"ninfer_tray": {"opening": True}}).status_code == 204
            assert (serving.client.status().state, len(standin.launches())) == (state, 1)
        serving.cli("sleep")
        http.post(WARM, json={"session": "one"})
        assert rows_of(serving, 1, WARM_CLIENT)[0].outcome == "done"
        assert is_warm(serving, chat, 2)


def test_what_ninfer_all_restores_is_not_warmed_and_what_a_crash_lost_is(app, tmp_path):
    engine = install_standin(tmp_path / "all", "all")
    app.configure(engine.executable, engine.model, "agent-dflash2")
    app.client.start()
    with app.http() as http:
        (chat := Chat(http, "one")).turn()
        Chat(http, "a title as long as it", tools=()).turn()
        app.client.restart()
        assert stays_quiet(engine)
        chat.turn()
        psutil.Process(engine.launches()[-1]["pid"]).kill()
        assert rows_of(app, 1, WARM_CLIENT)[0].outcome == "done"
        assert is_warm(app, chat, 4)

        chat.http.post(CHAT, json=chat.body(), headers={"User-Agent": "opencode/1"})
    app.client.call(AgentOpened("opencode"))
    assert len(rows_of(app, 2, WARM_CLIENT)) == 2
    assert [each["role"] for each in generations(engine)[-1]["body"]["messages"]] == ["system", "user"]


def test_a_real_request_joins_its_own_warm_up_and_cancels_any_other(serving, standin):
    def warming():
        wait_until(lambda: generations(standin)[-1]["body"]["max_tokens"] == 1)
        assert serving.wait_for(lambda s: s.activity.requests).activity.requests[0].kind == "warm_up"

    with serving.http() as http:
        (chat := Chat(http, "one")).turn()
        side_request(http)
        standin.configure(silent_prefill_seconds=600)
        warming()
        standin.configure(silent_prefill_seconds=1.5)
        side_request(http, "another")
        warming()
        standin.configure(silent_prefill_seconds=0)
        assert is_warm(serving, chat, 4)
    assert [row.outcome for row in rows_of(serving, 2, WARM_CLIENT)] == ["cancelled", "done"]


def test_a_prompt_that_crashed_the_engine_is_not_replayed(serving, standin):
    with serving.http() as http:
        (chat := Chat(http, "one")).turn()
        standin.configure_latest(crash="before_output")
        standin.configure_next({"crash": "before_output"})
        assert http.post(CHAT, json=chat.body(), headers={"User-Agent": "agent/1"}).status_code == 502
    serving.wait_for(lambda snapshot: snapshot.state == "ready")
    assert stays_quiet(standin)


def test_with_two_lanes_a_long_conversation_is_kept_from_side_requests(app, standin):
    app.configure(standin.executable, standin.model, "kit-3090")
    app.client.start()
    with app.http() as http:
        (chat := Chat(http, "one", size=60_000)).turn()
        rows_of(app, 1, WARM_CLIENT)
        side_request(http)
        assert is_warm(app, chat, 3)


def test_ninfer_all_stays_warm_through_sleep_pause_and_restart_unless_that_is_cold(app, tmp_path):
    engine = install_standin(tmp_path / "all", "all")
    app.configure(engine.executable, engine.model, "agent-dflash2", keep_warm=False)
    assert app.client.start().notices == ()
    with app.http() as http:
        (chat := Chat(http, "one")).turn()
        assert app.client.sleep().state == "sleeping"
        assert is_warm(app, chat, 2)
        app.cli("pause")
        assert [event["auto_resume"] for event in engine.events("suspend")] == [True, False]
        time.sleep(2.5)  # over two health checks, which a held suspend answers with 503
        app.cli("resume")
        assert (is_warm(app, chat, 3), len(engine.launches())) == (True, 1)

        engine.configure(stop_seconds=1)
        app.client.restart()
        assert is_warm(app, chat, 4)
        app.client.restart(cold=True)
        assert not is_warm(app, chat, 5)
        app.client.sleep()
        assert (app.client.stop().engine_pid, len(engine.stops())) == (None, 2)
    listed = app.client.call(ListConversations())
    assert (listed.keeping, [saved.id for saved in listed.conversations]) == ("cache_file", ["cache"])
    app.cli("conversations", "delete", "--all")
    assert not list(app.paths.data.rglob("cache.bin"))


def test_answer_now_ends_the_thinking_and_the_engine_concludes_a_loop(app, tmp_path):
    script = {
        "Hello": [{"reasoning": [f" {n}" for n in range(5000)], "text": "Paris"}, {"loop": "Wait, no. "}]
    }
    engine = install_standin(tmp_path / "all", "all", script=script, decode_tok_s=100)
    app.configure(engine.executable, engine.model, "agent-dflash2")
    app.client.start()
    assert failure(app.client.call, AnswerNow()).code == "not_thinking"
    with app.http() as http, ThreadPoolExecutor() as pool:
        body = Chat(http, "one").body() | {"max_tokens": 8000, "response_format": {"type": "json_object"}}
        reply = pool.submit(http.post, CHAT, json=body | {"stream": True})
        app.wait_for(lambda snapshot: any(each.thinking for each in snapshot.activity.requests))
        app.client.call(AnswerNow())
        assert (json.dumps("Paris") in reply.result().text, " 4999" in reply.result().text) == (True, False)
        engine.configure(decode_tok_s=20_000)
        assert "[DONE]" in http.post(CHAT, json=body | {"stream": True}).text
    assert rows_of(app, 2, "python-httpx")[-1].spoiled == "loop"
