"""Conversations across restarts, through the real runner."""

import json
import sys
from itertools import pairwise

import psutil
import pytest

from engine_runner.client import TrayError
from engine_runner.flows.connect import apply_connect, preview_connect
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.conversations import DeleteConversations, ListConversations, PreviewChange
from engine_runner.protocol.history import ReadHistory
from engine_runner.protocol.lifecycle import ChangeSettings
from tests.agents.real_omp import QUICK, Conversation, generations
from tests.beds.hybrid import write_hybrid
from tests.standin import install_standin
from tests.support.chats import Chat, rows_of, side_request
from tests.support.turns import say
from tests.support.waiting import wait_until


@pytest.fixture
def durable(tmp_path):
    return install_standin(tmp_path / "durable", family="durable")


def reuse(app, turns):
    """For each turn after the first, the share of the earlier prompt that the engine did not read again."""

    def recorded():
        rows = [row for row in app.client.call(ReadHistory()).rows if row.client == "omp"]
        return len(rows) == turns and rows[::-1]

    rows = wait_until(recorded)
    return [later.cached_tokens / earlier.prompt_tokens for earlier, later in pairwise(rows)]


def converse_across_a_restart_and_a_sleep(app, omp, *flags):
    app.env.update(omp.env)
    apply_connect(app.client, preview_connect(app.client, ConnectChoices()))
    app.client.start()
    with Conversation([omp.executable, *QUICK, "--no-title", *flags], omp.project) as conversation:
        assert conversation.say("What is the capital of France?").error == ""
        assert app.client.restart().last_save.saved == 1
        assert conversation.say("And of Italy?").error == ""
        asleep = app.client.sleep().last_save
        assert (asleep.saved + asleep.unchanged, asleep.refused) == (1, 0)
        assert conversation.say("And of Spain?").error == ""
    return reuse(app, 3)


@pytest.mark.everything
def test_oh_my_pi_stays_warm_on_llama_server(app, omp, llama_server, starter_model):
    app.configure(llama_server, starter_model, "starter")
    app.env["NINFER_OPTIONS"] = '{"n-predict": 8, "threads": 1}'
    shares = converse_across_a_restart_and_a_sleep(app, omp, "--system-prompt", "Be brief.")
    assert min(shares) >= 0.95

    (saved,) = app.client.call(ListConversations()).conversations
    assert (saved.kind, saved.warm, saved.tokens > 100) == ("slots", True, True)
    app.client.call(DeleteConversations((saved.id,)))
    app.client.stop()
    assert app.client.call(ListConversations()).conversations == ()


@pytest.mark.everything
@pytest.mark.skipif(sys.platform == "darwin", reason="the starter keeps the engine's own cache there")
def test_the_starter_takes_the_quick_cache_unless_a_saved_conversation_has_the_old(
    app, llama_server, starter_model
):
    def has_quick_cache(status):
        return "--flash-attn off --cache-type-k q8_0 --cache-type-v f32" in " ".join(
            psutil.Process(status.engine_pid).cmdline()
        )

    app.configure(llama_server, starter_model, "starter")
    app.env["NINFER_OPTIONS"] = '{"threads": 1, "flash-attn": null}'  # the engine's own layout
    assert not has_quick_cache(app.client.start())
    with app.http() as http:
        chat = Chat(http, "one")
        chat.system, chat.limit = "The crate left the harbour on time. " * 40, 4
        chat.turn()
        app.env["NINFER_OPTIONS"] = '{"threads": 1}'
        assert not has_quick_cache(app.client.restart())
        chat.turn()
    first, second = rows_of(app, 2)
    assert second.cached_tokens >= 0.95 * first.prompt_tokens

    app.client.stop()
    (saved,) = app.client.call(ListConversations()).conversations
    app.client.call(DeleteConversations((saved.id,)))
    assert has_quick_cache(app.client.start())


@pytest.mark.everything
def test_oh_my_pi_stays_warm_and_chained_on_a_durable_build(app, omp, durable):
    app.configure(durable.executable, durable.model, "durable-3090")
    assert min(converse_across_a_restart_and_a_sleep(app, omp)) >= 0.95
    chained = [(r["status"], "previous_response_id" in r["body"]) for r in generations(durable)]
    assert chained == [(200, False), (200, True), (200, True)]


def test_the_capacity_is_pinned_until_it_no_longer_fits(app, durable):
    app.configure(durable.executable, durable.model, "durable-5090")
    durable.configure(vram_total_mib=34_500, vram_other_mib=500)
    app.client.start()
    first = say(app, "one")

    durable.configure(vram_other_mib=900)
    app.client.restart()
    capacities = [event["kv_capacity"] for event in durable.events("ready")]
    assert capacities[0] == capacities[1]
    second = say(app, "one", first["id"])
    assert second["usage"]["input_tokens_details"]["cached_tokens"] >= 0.95 * first["usage"]["input_tokens"]

    durable.configure(vram_other_mib=2000)
    notices = {notice.code: notice.title for notice in app.client.restart().notices}
    assert durable.events("ready")[-1]["kv_capacity"] < capacities[0]
    assert (
        notices["conversations_cold"]
        == "1 saved conversation will go cold with this change of the KV capacity."
    )
    (saved,) = app.client.call(ListConversations()).conversations
    assert (saved.warm, saved.differs_in) == (False, ("kv-capacity",))


def test_saves_are_counted_listed_warned_of_and_deleted(app, durable):
    app.configure(durable.executable, durable.model, "durable-3090")
    app.client.start()
    first = say(app, "one")
    say(app, "two")
    assert app.client.call(PreviewChange()) is None
    assert app.client.call(PreviewChange(options={"pending-timeout-ms": 5000})) is None
    warning = app.client.call(PreviewChange(options={"prefill-chunk": 512}))
    assert warning.title == "2 saved conversations will go cold with this change of prefill-chunk."
    assert "the engine" in app.client.call(PreviewChange(other_engine=True)).title

    # Once it has been idle, even a crash loses nothing.
    app.client.call(ChangeSettings({"idle_save_minutes": 0.001}))
    wait_until(lambda: not app.client.call(ListConversations()).unsaved)
    app.client.call(ChangeSettings({"idle_save_minutes": 0}))
    psutil.Process(durable.launches()[0]["pid"]).kill()
    assert say(app, "one", first["id"])["usage"]["input_tokens_details"]["cached_tokens"]

    say(app, "three")
    durable.configure(refuse_saves="quota")
    assert "0 saved, 1 on disk already, 1 refused (quota)" in app.cli("stop").stderr
    assert "conversations_refused" in [notice.code for notice in app.client.status().notices]

    listing = app.cli("conversations")
    assert ("not encrypted" in listing.stderr, listing.stdout.count(" warm")) == (True, 2)
    newest, older = json.loads(app.cli("conversations", "--json").stdout)["conversations"]
    with pytest.raises(TrayError, match="Nothing was deleted"):
        app.client.call(DeleteConversations((newest["id"], "../..")))
    assert "Deleted 1" in app.cli("conversations", "delete", newest["id"][:8].upper()).stdout
    assert [saved.id for saved in app.client.call(ListConversations()).conversations] == [older["id"]]


@pytest.mark.everything
def test_a_hybrid_model_stays_warm_on_llama_server(app, llama_server, starter_model, tmp_path):
    app.configure(llama_server, write_hybrid(starter_model, tmp_path / "hybrid.gguf"), "llama-cpp")
    app.env["NINFER_OPTIONS"] = '{"threads": 1}'
    app.client.start()
    with app.http() as http:
        chat = Chat(http, "one")
        chat.system, chat.limit = "The crate left the harbour on time. " * 300, 4
        chat.turn()
        app.client.restart()
        chat.turn()
        side_request(http)
        app.client.sleep()
        chat.turn()
    first, second, _, third = rows_of(app, 4)
    print(second.cached_tokens, second.prompt_tokens, third.cached_tokens, third.prompt_tokens)
    assert first.warming_seconds  # it waited while its head was read and saved
    assert min(row.cached_tokens / row.prompt_tokens for row in (second, third)) >= 0.95
