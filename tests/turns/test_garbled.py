"""The restart after garbled replies: what it must leave alone."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from engine_runner.protocol.conversations import ListConversations
from tests.standin import install_standin
from tests.support.chats import Chat, rows_of
from tests.support.waiting import wait_until

GARBLED = {"Hello": [{"reasoning": "!" * 40}] * 3}


@pytest.mark.parametrize("command", ["stop", "pause"])
def test_a_stop_or_a_pause_during_the_third_stands(serving, standin, command):
    standin.configure(script=GARBLED, decode_tok_s=20_000)
    with serving.http() as http, ThreadPoolExecutor() as pool:
        chat = Chat(http, "one")
        chat.turn()
        chat.turn()
        standin.configure(hang="generation")
        third = pool.submit(chat.turn)
        serving.wait_for(lambda snapshot: snapshot.open_requests)
        stopping = pool.submit(serving.cli, command)
        serving.wait_for(lambda snapshot: snapshot.state == "stopping")
        standin.configure(hang=None)
        third.result()
        stopping.result()
    assert [(row.spoiled, "cold_restart" in (row.repairs or ())) for row in rows_of(serving, 3)] == [
        ("loop", False)
    ] * 3
    status = serving.client.status()
    assert (status.state, bool(status.pause), len(standin.launches())) == ("stopped", command == "pause", 1)


def test_what_was_saved_before_the_first_is_kept(app, tmp_path):
    engine = install_standin(tmp_path / "all", "all", decode_tok_s=20_000)
    app.configure(engine.executable, engine.model, "agent-dflash2", keep_warm=False)
    app.client.start()
    with app.http() as http:
        (sound := Chat(http, "sound")).turn()
        app.client.restart()
        saved = app.client.call(ListConversations()).conversations
        engine.configure(script={"Hello, ill": GARBLED["Hello"]})
        ill = Chat(http, "ill")
        for _ in range(3):
            ill.turn()
        wait_until(lambda: len(engine.launches()) == 3)
        sound.turn()
    assert app.client.call(ListConversations()).conversations == saved != ()
    last = rows_of(app, 5)[-1]
    assert last.cached_tokens > 0.9 * last.prompt_tokens
