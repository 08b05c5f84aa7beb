"""Many conversations on the real llama-server's one slot, with a hybrid model."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine_runner.protocol.conversations import DeleteConversations, ListConversations
from engine_runner.protocol.history import WARM_CLIENT
from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES, WARM
from tests.beds.hybrid import write_hybrid
from tests.beds.puppet import STRICT_TEMPLATE
from tests.support.chats import Chat, rows_of, side_request
from tests.support.waiting import wait_until

HEAD = "The crate left the harbour on time. " * 120


@pytest.fixture(scope="module")
def hybrid_model(starter_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "hybrid.gguf"
    return write_hybrid(starter_model, path, template=STRICT_TEMPLATE.read_text())


@pytest.fixture
def http(app, llama_server, hybrid_model):
    app.configure(llama_server, hybrid_model, "llama-cpp")
    app.env["NINFER_OPTIONS"] = '{"threads": 1, "ctx-size": 8192}'
    app.client.start()
    with app.http() as http:
        yield http


def chat_on(http, name, route=CHAT, *, words=100):
    """All have the same head, and then go their own ways."""
    chat = Chat(http, name, route)
    chat.system, chat.limit = HEAD, 4
    chat.messages[0]["content"] += f" The {name} sailed at dawn." * words
    return chat


def shares(app, count):
    return [row.cached_tokens / row.prompt_tokens for row in rows_of(app, count)]


def saved(app):
    return app.client.call(ListConversations()).conversations


@pytest.mark.everything
def test_three_conversations_in_turn_on_three_apis_through_a_restart_and_a_new_one(app, http):
    chats = [
        chat_on(http, name, route) for name, route in (("fox", CHAT), ("owl", MESSAGES), ("elk", RESPONSES))
    ]
    for chat in chats * 2:
        chat.turn()
    side_request(http)
    app.client.quit()
    app.client.start()
    for chat in chats:
        chat.turn()
    for route in (CHAT, MESSAGES, RESPONSES):
        chat_on(http, "newt", route, words=0).turn()
    found = shares(app, 13)
    print("Reused:", [f"{share:.1%}" for share in found])
    assert min(found[3:6] + found[7:]) >= 0.95
    assert len([each for each in saved(app) if not each.id.startswith("head")]) == 5


@pytest.mark.everything
def test_a_restored_slot_answers_as_a_fresh_one_does(app, http):
    def first_token_odds(chat, **fields):
        body = chat.body() | {"logprobs": True, "temperature": 0} | fields
        return http.post(CHAT, json=body, headers={"User-Agent": "agent/1"}).json()["choices"][0]["logprobs"]

    short, long = chat_on(http, "fox", words=20), chat_on(http, "owl", words=0)
    long.turn()
    long.messages[2]["content"] = "The owl sailed at dawn. " * 100
    long.turn()
    short.turn()
    # Its file is restored over checkpoints of the short one, and then it goes back to before its end.
    long.turn()
    long.messages[2]["content"] += "Or not."
    restored, fresh = first_token_odds(long), first_token_odds(long, cache_prompt=False)
    assert restored["content"][0]["logprob"] == pytest.approx(fresh["content"][0]["logprob"], abs=1e-3)


@pytest.mark.everything
def test_typing_restores_a_conversation_and_a_deleted_one_stays_deleted(app, http):
    def turn(chat, session):
        http.headers["x-ninfer-tray-session"] = session
        chat.turn()

    fox, owl = chat_on(http, "fox"), chat_on(http, "owl")
    turn(fox, "fox")
    turn(owl, "owl")
    ids = {row.conversation for row in rows_of(app, 2)}
    assert http.post(WARM, json={"session": "fox"}).status_code == 204
    wait_until(lambda: ids <= {each.id[:12] for each in saved(app)})
    turn(fox, "fox")
    assert shares(app, 3)[-1] >= 0.95

    foxes = rows_of(app, 3)[-1].conversation
    app.client.call(DeleteConversations((foxes,)))
    turn(owl, "owl")
    app.client.stop()
    assert {each.id[:12] for each in saved(app)} & ids == ids - {foxes}
    assert not [
        file for file in app.paths.home.rglob("*") if file.is_file() and b"harbour" in file.read_bytes()
    ]


@pytest.mark.everything
def test_turns_that_overlap_are_restored_too(app, http):
    chats = [chat_on(http, name) for name in ("fox", "owl", "elk")]
    with ThreadPoolExecutor() as pool:
        for _ in range(2):
            list(pool.map(Chat.turn, chats))
    assert min(shares(app, 6)[3:]) >= 0.95


@pytest.mark.everything
def test_with_two_slots_three_conversations_keep_their_own_files(app, http):
    app.env["NINFER_OPTIONS"] = '{"threads": 1, "ctx-size": 16384, "parallel": 2}'
    assert app.client.restart().served.concurrency == 2
    chats = [chat_on(http, name) for name in ("fox", "owl", "elk")]
    for chat in chats * 2:
        chat.turn()
    app.client.restart()
    for chat in chats:
        chat.turn()
    assert min(shares(app, 9)[3:]) >= 0.95


@pytest.mark.everything
def test_a_slot_of_an_earlier_release_is_restored_and_then_replaced(app, http):
    (chat := chat_on(http, "fox")).turn()
    app.client.quit()
    (file,) = [each for each in (app.paths.data / "slots").glob("*.bin") if "head" not in each.name]
    released = file.with_name(f"{file.name[:12]}-0.bin")
    for suffix in (".bin", ".crc32"):
        shutil.move(file.with_suffix(suffix), released.with_suffix(suffix))
    app.client.start()
    chat.turn()
    app.client.stop()
    assert (shares(app, 2)[-1] >= 0.95, released.exists(), len(saved(app))) == (True, False, 2)


@pytest.mark.everything
def test_a_one_off_request_is_not_saved_in_anothers_time(app, http):
    for name in ("fox", "owl"):
        body = {
            "messages": [{"role": "user", "content": f"The {name} sailed at dawn. " * 200}],
            "max_tokens": 1,
        }
        assert http.post(CHAT, json=body, headers={"User-Agent": "agent/1"}).status_code == 200
    rows_of(app, 2)
    assert saved(app) == ()
    assert WARM_CLIENT not in app.cli("history", "--json").stdout
