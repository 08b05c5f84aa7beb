"""What each open turn is said to be doing, and where its time is said to have gone once it has ended."""

import pytest
from msgspec import structs

from engine_runner.families.events import Finished, Usage
from engine_runner.formats.progress import project_name
from engine_runner.monitor.ledger import RequestLedger
from engine_runner.monitor.live_turns import LiveTurns, with_requests
from engine_runner.monitor.tracker import Reading
from engine_runner.protocol.metrics import Activity, PrefillProgress
from engine_runner.protocol.request import CHAT
from engine_runner.protocol.serving import LoadProgress
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.protocol.turn_report import TurnReport

READY = Snapshot(state="ready")
LOADING = Snapshot(state="starting", load=LoadProgress("loading weights", 0.4))
HALF_READ = PrefillProgress(done_tokens=8192, total_tokens=17_712, seconds_left=5.6)


def turn(number, project, **facts):
    facts = {"began": 100, "kind": "main", "size": 4000} | facts
    return TurnReport(number=number, client="omp", route=CHAT, project=f"/work/{project}", **facts)


def engine(prefill=None, places=1, **figures):
    return Reading(activity=Activity(prefill=prefill), places=places, **figures)


@pytest.fixture
def live():
    return LiveTurns(lambda turn: turn.size // 4)


def sentences(live, turns, reading, state=READY, now=101):
    return [request.sentence for request in live.describe(now, turns, reading, state)]


def test_a_turn_is_shown_and_counted_while_the_model_loads(live):
    requests = live.describe(101, [turn(1, "blog", waiting_for="load")], Reading(), LOADING)
    activity = with_requests(None, requests, serves_others=False)
    assert (activity.running, activity.waiting, requests[0].sentence) == (0, 1, "Loading the model, 40%")


@pytest.mark.parametrize(
    ("second", "sentence"),
    [
        (turn(2, "blog", sent=100.6), "Waiting for shop-api"),
        (turn(2, "blog", waiting_for="turn"), "Waiting for shop-api"),
        (turn(2, "shop-api", waiting_for="turn"), "Waiting for another turn in shop-api"),
        (turn(2, "blog", waiting_for="other_model"), "Waiting for shop-api, which uses another model"),
    ],
)
def test_a_waiting_turn_names_the_project_ahead_of_it(live, second, sentence):
    first = turn(1, "shop-api", sent=100.5, cold_cause="tools_changed")
    assert sentences(live, [first, second], engine(HALF_READ)) == [
        "Reading 8,200 of 17,700 tokens, about 6 s (the tools changed)",
        sentence,
    ]


def test_the_engine_takes_turns_in_the_order_in_which_they_were_sent(live):
    turns = [turn(1, "a", sent=100.9), turn(2, "b", sent=100.2), turn(3, "c", sent=100.5)]
    assert sentences(live, turns, engine(HALF_READ, places=2)) == [
        "Waiting for b",
        *["Reading the prompt"] * 2,
    ]


def test_a_warm_up_that_reads_a_turns_beginning_is_shown_as_that_turn(live):
    first = turn(1, "shop-api", waiting_for="restore", cold_cause="new")
    turns = [first, turn(2, "", sent=100, kind="warm_up"), turn(3, "blog", waiting_for="turn")]
    assert sentences(live, turns, engine(HALF_READ)) == [
        "Reading 8,200 of 17,700 tokens, about 6 s (a new conversation)",
        "Waiting for shop-api",
    ]


def test_tokens_are_split_also_when_the_engine_holds_a_tool_call_back(live):
    thinking = turn(1, "blog", sent=100, first_output=101, thinking=True, thinking_characters=900)
    assert sentences(live, [thinking], engine(written_tokens=300), now=103) == ["Thinking, 300 tokens"]
    (request,) = live.describe(104, [thinking], engine(written_tokens=380, decode_tok_s=80), READY)
    assert (request.stage, request.thinking_tokens, request.answer_tokens) == ("answering", 300, 80)
    assert (request.tok_s, request.context_tokens) == (80, 1380)


def test_tokens_that_two_turns_share_are_called_estimates(live):
    turns = [turn(number, "blog", sent=100, first_output=101, answering=True) for number in (1, 2)]
    assert sentences(live, turns, engine(places=2, written_tokens=300)) == ["Answering, about 150 tokens"] * 2


def test_a_reply_that_is_no_stream_is_seen_to_be_written(live):
    silent = [turn(1, "blog", sent=100)]
    assert sentences(live, silent, engine(writers=1), now=100.2) == ["Reading the prompt"]
    assert sentences(live, silent, engine(writers=1), now=102) == ["Answering"]


@pytest.mark.parametrize(
    ("folder", "name"),
    [("C:\\src\\shop\\", "shop"), ("/", "/"), (None, "Oh My Pi"), ("/a/\x1b[2J\u202eb\x9b", "[2Jb")],
)
def test_a_projects_name_is_plain_text(folder, name):
    assert project_name(folder, "omp") == name


def recorded(live, ended, *finished):
    ledger = RequestLedger(list)
    ledger.add_turn(ended, live.finish(ended))
    for each in finished:
        ledger.add(each)
    return next(record for record in ledger.settle(1000) if record.client == "omp")


@pytest.mark.parametrize("place", [{"sent": 100.1}, {"waiting_for": "turn"}])
def test_a_turn_that_is_cancelled_in_a_queue_has_only_waited_and_takes_nobodys_figures(live, place):
    queued = turn(2, "blog", **place)
    live.describe(104, [turn(1, "shop-api", sent=100), queued], engine(), READY)
    of_another = Finished(106, 3, "done", Usage(output_tokens=9, decode_seconds=0.5), started=105.5)
    record = recorded(live, structs.replace(queued, ended=105, outcome="cancelled"), of_another)
    assert (record.outcome, record.queue_seconds, record.waited_for) == ("cancelled", 5, "shop-api")
    assert (record.prefill_seconds, record.decode_seconds) == (None, None)


def test_a_turn_that_is_sent_again_after_a_crash_tells_what_that_cost(live):
    live.describe(104, [turn(1, "blog", sent=100)], engine(), READY)
    live.describe(109, [turn(1, "blog", waiting_for="load")], Reading(), LOADING)
    ended = turn(1, "blog", sent=110, ended=117, outcome="done", first_output=115, last_thought=116.5)
    ended = structs.replace(ended, thinking_characters=300, answer_characters=100, answering=True)
    usage = Usage(output_tokens=100, queue_seconds=0, prefill_seconds=5, decode_seconds=2, total_seconds=7)
    record = recorded(live, ended, Finished(117, 1, "done", usage, started=110))
    assert (record.interrupted_seconds, record.queue_seconds, record.loading_seconds) == (4, 6, 6)
    assert (record.thinking_seconds, record.thinking_tokens) == (1.5, 75)
