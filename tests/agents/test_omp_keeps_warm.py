"""Real Oh My Pi tells the gateway who it is, and keeps its prompt's start from one day to the next."""

import json
import os
import re
import sys

import pytest

from engine_runner.flows.connect import apply_connect, preview_connect
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.history import ReadHistory
from tests.agents.real_omp import QUICK, Conversation, Terminal, generations
from tests.standin import install_standin
from tests.support.chats import rows_of
from tests.support.waiting import wait_until

# These zones are 26 hours apart, so it is always another date in the second.
EARLIER = "Etc/GMT+12"
LATER = "Etc/GMT-14"
SAVED = QUICK[1:]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs TZ or a pseudo-terminal")


@pytest.fixture
def standin(tmp_path):
    return install_standin(tmp_path / "standin", "all")


@pytest.fixture
def serving(app, standin):
    app.configure(standin.executable, standin.model, "agent-mtp")
    app.client.start()
    return app


def connect(app, **choices):
    apply_connect(app.client, preview_connect(app.client, ConnectChoices(keep_warm=True, **choices)))


def history(request):
    return request["body"].get("messages") or request["body"]["input"]


def dates_in(request):
    return re.findall(r"Today: (\d{4}-\d\d-\d\d)", json.dumps(history(request)))


def on_day(omp, zone, *arguments):
    return Conversation([omp.executable, *SAVED, *arguments], omp.project, {**os.environ, "TZ": zone})


@posix_only
@pytest.mark.parametrize("stateful", [False, pytest.param(True, marks=pytest.mark.everything)])
def test_a_conversation_resumed_on_another_date_only_grows_and_learns_the_date(
    omp, serving, standin, stateful
):
    connect(serving, stateful=stateful)
    for zone, arguments in ((EARLIER, ()), (LATER, ["-c"]), (LATER, ["-c"])):
        with on_day(omp, zone, *arguments) as conversation:
            assert conversation.say("Say pong").text == "pong"
    first, second, third = generations(standin)
    assert history(second)[: len(history(first))] == history(first)
    assert history(third)[: len(history(second))] == history(second)
    old, new = dates_in(second)
    assert (dates_in(first), dates_in(third), old < new) == ([old], [old, new], True)

    rows = rows_of(serving, 3, "omp")
    assert rows[1].cached_tokens >= rows[0].prompt_tokens * 0.95
    assert len({row.conversation for row in rows}) == 1
    assert {(row.kind, row.project) for row in rows} == {("main", str(omp.project))}


@pytest.mark.everything
def test_a_chain_of_responses_is_warm_when_it_is_resumed_on_an_august_build(omp, app, tmp_path):
    engine = install_standin(tmp_path / "august", "august", decode_tok_s=5000)
    app.configure(engine.executable, engine.model, "wsl-4090")
    app.client.start()
    connect(app, stateful=True)
    for arguments in ((), ["-c"]):
        with on_day(omp, EARLIER, *arguments) as conversation:
            assert [conversation.say(f"Say {word}").text for word in ("ping", "pong")] == ["ping", "pong"]
    first, *later = rows_of(app, 4, "omp")
    assert [(row.cold_cause, row.cached_tokens >= first.prompt_tokens) for row in later] == [(None, True)] * 3
    assert ["previous_response_id" in each["body"] for each in generations(engine)] == [False, True] * 2
    assert "warm_up" not in {row.kind for row in app.client.call(ReadHistory()).rows}


@posix_only
@pytest.mark.everything
def test_the_start_that_a_summary_makes_is_kept_too(omp, serving, standin):
    connect(serving)
    (omp.project / ".omp").mkdir()
    (omp.project / ".omp" / "config.yml").write_text("compaction: {keepRecentTokens: 100}")
    with on_day(omp, EARLIER) as conversation:
        for _ in range(3):
            conversation.say("plum " * 500 + "Say pong")
        conversation.command("compact")
        conversation.say("Say ping")
    with on_day(omp, LATER, "-c") as conversation:
        conversation.say("Say ping")
        *_, before, after = generations(standin)
        conversation.say("plum " * 500 + "Say pong")
        conversation.command("compact")
        conversation.say("Say ping")
    assert history(after)[: len(history(before))] == history(before)
    old, new = dates_in(after)
    assert (old < new, set(dates_in(generations(standin)[-1]))) == (True, {new})


@posix_only
@pytest.mark.everything
@pytest.mark.parametrize("stateful", [False, True])
def test_midnight_in_an_open_session_is_told_once_and_survives_a_resume(omp, serving, standin, stateful):
    connect(serving, stateful=stateful)
    midnight = omp.project / "midnight.js"
    midnight.write_text(
        f"export default (omp) => omp.on('turn_end', () => {{ process.env.TZ = '{LATER}' }});"
    )
    with on_day(omp, EARLIER, "--extension", str(midnight)) as conversation:
        assert [conversation.say(f"Say {word}").text for word in ("ping", "pong")] == ["ping", "pong"]
    with on_day(omp, LATER, "-c") as conversation:
        conversation.say("Say ping")
    first, second, third = generations(standin)
    (old,) = dates_in(first)
    new = dates_in(second)[-1]
    assert (old < new, dates_in(second), dates_in(third)) == (
        True,
        [new] if stateful else [old, new],
        [old, new],
    )
    assert history(third)[: len(history(first))] == history(first)
    assert stateful or history(third)[: len(history(second))] == history(second)


@posix_only
@pytest.mark.everything
def test_a_title_a_sub_agent_and_a_new_session_with_the_same_words_are_told_apart(omp, serving, standin):
    connect(serving)
    task = {"i": "Asking", "context": "None", "tasks": [{"agent": "task", "task": "Count the PLUMS"}]}
    finish = {"result": {"data": "Seven"}}
    standin.configure(script={"Delegate": [{"call": ["task", task]}], "PLUMS": [{"call": ["yield", finish]}]})
    words = "Delegate the parser's comments to a helper"

    def conversations(kind):
        return {row.conversation for row in rows_of(serving, 1, "omp") if row.kind == kind}

    with Terminal([omp.executable, "--no-lsp", words], omp.project, os.environ):
        wait_until(lambda: conversations("sub_agent") and conversations("side"))
    omp.run("-p", "--no-lsp", words)
    wait_until(lambda: len(conversations("main")) == 2)
    assert conversations("main").isdisjoint(conversations("sub_agent"))
    assert {row.project for row in rows_of(serving, 1, "omp")} == {str(omp.project)}


@pytest.mark.everything
def test_a_first_turn_finds_its_head_read_while_the_user_thought(omp, serving):
    connect(serving)
    serving.client.sleep()
    with Conversation([omp.executable, "--no-lsp"], omp.project) as conversation:
        wait_until(lambda: any(row.kind == "warm_up" for row in serving.client.call(ReadHistory()).rows))
        assert conversation.say("Say pong").text == "pong"
    (turn,) = rows_of(serving, 1, "omp")
    assert turn.cached_tokens >= 0.95 * turn.prompt_tokens
