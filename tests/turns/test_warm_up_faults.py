"""What must not happen to a warm-up, or to the prompt that is kept for one. Through the real runner."""

from engine_runner.protocol.history import WARM_CLIENT
from engine_runner.protocol.request import CHAT
from tests.support.chats import Chat, rows_of, side_request
from tests.support.waiting import wait_until


def test_the_watchdog_ends_an_engine_that_hangs_in_a_warm_up(app, standin):
    app.configure(standin.executable, standin.model, stall_seconds=2)
    app.client.start()
    with app.http() as http:
        (chat := Chat(http, "one", size=4200)).turn()
        side_request(http)
        standin.configure_latest(hang="generation")
        wait_until(lambda: standin.requests(CHAT)[-1]["body"]["max_tokens"] == 1)
        chat.turn()
    assert len(standin.launches()) == 2
    assert rows_of(app, 1, WARM_CLIENT)[0].outcome == "failed"


def test_a_request_that_a_pause_refuses_leaves_the_kept_prompt_alone(serving):
    with serving.http() as http:
        (chat := Chat(http, "one")).turn()
        serving.cli("pause")
        assert http.post(CHAT, json=chat.body(), headers={"User-Agent": "agent/1"}).status_code == 409
        serving.cli("resume")
        assert rows_of(serving, 1, WARM_CLIENT)[0].outcome == "done"
        chat.turn()
    last = rows_of(serving, 3)[-1]
    assert last.cached_tokens > 0.9 * last.prompt_tokens
