"""Real Oh My Pi tells the gateway who it is, and keeps its prompt's start from one day to the next."""

import json
import os
import re
import sys

import pytest

from engine_runner.flows.connect import apply_connect, preview_connect
from engine_runner.protocol.agents import ConnectChoices
from tests.agents.real_omp import QUICK, Conversation, generations
from tests.support.chats import rows_of

# These zones are 26 hours apart, so it is always another date in the second.
EARLIER = "Etc/GMT+12"
LATER = "Etc/GMT-14"
SAVED = QUICK[1:]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs TZ or a pseudo-terminal")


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
