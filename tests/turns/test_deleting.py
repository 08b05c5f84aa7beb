"""A deleted conversation stays deleted: from the runner's memory, the engine's, and every family's store."""

import pytest

from engine_runner.protocol.conversations import ListConversations
from engine_runner.protocol.history import WARM_CLIENT, ReadHistory
from tests.standin import install_standin
from tests.support.chats import Chat, rows_of
from tests.support.waiting import wait_until


def saved(app):
    return app.client.call(ListConversations()).conversations


@pytest.mark.everything
@pytest.mark.parametrize("by", ["--all", "id"])
def test_llama_server_does_not_save_it_again(app, llama_server, starter_model, by):
    app.configure(llama_server, starter_model, "starter")
    app.env["NINFER_OPTIONS"] = '{"threads": 1}'  # more would spin for each other on a busy machine
    model = app.client.start().model_id
    with app.http() as http:
        chat = Chat(http, "one", size=4200, tools=(), model=model)
        chat.system, chat.limit = "Extraordinarily responsible understanding. " * 100, 1
        chat.turn()
        app.client.restart()
        (long,) = saved(app)
        app.cli("conversations", "delete", "--all" if by == "--all" else long.id)
        unrelated = {"model": model, "messages": [{"role": "user", "content": "hi"}], "max_tokens": 1}
        assert http.post(chat.route, json=unrelated).status_code == 200
    app.client.stop()
    assert long.tokens > 300
    assert [each.tokens < 100 for each in saved(app)] == [True]


@pytest.mark.parametrize(("argument", "state"), [("cache", "ready"), ("--all", "sleeping")])
def test_ninfer_all_does_not_write_its_cache_again(app, tmp_path, argument, state):
    engine = install_standin(tmp_path / "all", "all")
    app.configure(engine.executable, engine.model, "agent-dflash2")
    app.client.start()
    with app.http() as http:
        (chat := Chat(http, "one")).turn()
        app.client.restart()
        if state == "sleeping":
            app.client.sleep()
        app.cli("conversations", "delete", argument)
        app.wait_for(lambda snapshot: snapshot.state == state)
        app.client.restart()
        chat.turn()
    assert rows_of(app, 2)[-1].cached_tokens == 0


def test_deleting_all_takes_what_the_engine_had_yet_to_save(app, tmp_path):
    engine = install_standin(tmp_path / "durable", "durable")
    app.configure(engine.executable, engine.model, "durable-4090")
    model = app.client.start().model_id
    with app.http() as http:
        body = {"model": model, "input": "Remember this. " * 400, "prompt_cache_key": "one"}
        assert http.post("/v1/responses", json=body).status_code == 200
    assert app.client.call(ListConversations()).unsaved == 1
    app.cli("conversations", "delete", "--all")
    wait_until(lambda: len(engine.launches()) == 2)
    app.client.stop()
    assert saved(app) == ()
    assert WARM_CLIENT not in {row.client for row in app.client.call(ReadHistory()).rows}
