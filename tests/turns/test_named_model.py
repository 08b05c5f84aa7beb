"""A request that names an installed model gets that model or a clear error, never another's answer."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from engine_runner.protocol.history import WARM_CLIENT
from engine_runner.protocol.library import AddModel, ListModels, UseModel
from engine_runner.protocol.request import CHAT
from tests.standin import write_model
from tests.support.chats import Chat, rows_of
from tests.support.turns import failure, question
from tests.support.waiting import wait_until

FIRST, SECOND = "qwen3.8-27b", "qwen3.6-35b-a3b"


@pytest.fixture
def second(serving, tmp_path):
    path = write_model(tmp_path / "second.ninfer", model_id=SECOND)
    serving.client.run(AddModel(str(path)))
    return path


def ask(app, model):
    with app.http() as http:
        return http.post(CHAT, json=question(app, "Say pong", model=model))


def test_after_the_setting_changed_and_a_sleep(serving, second):
    serving.cli("config", "set", "model", second)
    assert serving.client.sleep().model_id == SECOND
    assert ask(serving, FIRST).json().get("model") == FIRST


def test_after_a_sleep_in_the_middle_of_a_switch(serving, standin, second):
    standin.configure(hang="generation")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(ask, serving, FIRST)
        serving.wait_for(lambda snapshot: snapshot.open_requests)
        switching = pool.submit(failure, serving.client.run, UseModel("second"))
        serving.wait_for(lambda snapshot: snapshot.state == "stopping")
        sleeping = pool.submit(serving.client.sleep)
        assert switching.result().code == "interrupted"
        standin.configure(hang=None)
        assert (running.result().status_code, sleeping.result().state) == (200, "sleeping")
    assert ask(serving, FIRST).json().get("model") == FIRST


def test_when_the_user_switches_while_it_waits_for_a_wake(serving, standin, second):
    serving.client.sleep()
    standin.configure_next({"hang": "load"})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask, serving, FIRST)
        wait_until(lambda: len(standin.launches()) == 2)
        serving.client.run(UseModel("second"))
        assert waiting.result().json().get("model") == FIRST


def test_when_its_file_has_gone(serving, standin, second):
    second.unlink()
    serving.client.call(ListModels())
    before_a_restart = ask(serving, SECOND)
    serving.client.quit()
    serving.client.start()
    for reply in (before_a_restart, ask(serving, SECOND)):
        assert (reply.status_code, reply.json()["error"]["code"]) == (409, "model_missing")
        assert "second.ninfer" in reply.json()["error"]["message"]
    assert standin.requests(CHAT) == []


def test_a_kept_prompt_is_warmed_only_into_its_own_model(serving, standin, second):
    with serving.http() as http:
        Chat(http, "MARIGOLD").turn()
    serving.cli("config", "set", "log_level", "debug")
    serving.client.run(UseModel("second"))
    wait_until(lambda: "is for another model" in serving.cli("logs", "--runner").stdout)
    serving.client.run(UseModel(FIRST))
    assert [row.model_id for row in rows_of(serving, 1, WARM_CLIENT)] == [FIRST]
    assert {request["body"]["model"] for request in standin.requests(CHAT)} == {FIRST}
