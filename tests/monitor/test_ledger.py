from contextlib import ExitStack

import pytest

from engine_runner.families.events import Finished, Usage
from engine_runner.gateway.delivery import TokenCounts
from engine_runner.gateway.reading import client_name
from engine_runner.monitor.ledger import RequestLedger
from engine_runner.monitor.live_turns import Course
from engine_runner.protocol.request import CHAT, Request
from engine_runner.turns.turn import OpenTurns, Turn


class Relayed:
    """A turn as the pipeline would fill it in."""

    def __init__(self, time, agent, size):
        self.turn = Turn(
            Request(route=CHAT, client=client_name(agent), body=bytes(size)), began=time, sent=time
        )
        self.reply = b""
        self.listed = ExitStack()

    def output(self, piece):
        self.reply += piece


class Scene:
    def __init__(self):
        self.open, self._kept = OpenTurns(), []
        self.ledger = RequestLedger(self.open.reports)

    def arrive(self, time, agent="omp/18.2.3", size=4000):
        relayed = Relayed(time, agent, size)
        relayed.listed.enter_context(self.open.holding(relayed.turn, None))
        self._kept.append(relayed)
        return relayed

    def leave(self, relayed, time, outcome="done", status=200):
        turn = relayed.turn
        turn.ended, turn.outcome, turn.status = time, outcome, status
        turn.counts = TokenCounts.in_tail(relayed.reply)
        self.ledger.add_turn(self.open.report_of(turn), Course(turn.began, sent=turn.sent))
        relayed.listed.close()

    def report(self, started, time, outcome="done", **usage):
        self.ledger.add(Finished(time, round(started * 1000), outcome, Usage(**usage), started))


@pytest.fixture
def scene():
    return Scene()


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("omp/18.2.3", "omp"),
        ("OpenAI/Python 2.1", "OpenAI/Python"),
        ("", "unknown"),
        ("\x1b[2Jx\udcff", "[2Jx"),
    ],
)
def test_client_names(agent, name):
    assert client_name(agent) == name


def test_requests_that_end_out_of_order_keep_their_own_figures(scene):
    long, short, invalid = (
        scene.arrive(100, "long"),
        scene.arrive(101, "short"),
        scene.arrive(101.9, "invalid"),
    )
    scene.leave(invalid, 101.95, "refused", 400)
    scene.leave(short, 102)
    scene.leave(long, 102.01)
    scene.report(100.01, 102, output_tokens=200)
    scene.report(101.01, 102, output_tokens=100)
    records = scene.ledger.settle(110)
    assert [(r.client, r.output_tokens, r.outcome) for r in records] == [
        ("long", 200, "done"),
        ("short", 100, "done"),
        ("invalid", None, "refused"),
    ]
    assert all(record.overlapped for record in records)
    assert not scene.ledger.pending


def test_the_replys_own_count_tells_twins_apart(scene):
    twins = [scene.arrive(100, name) for name in "ab"]
    for relayed, count in zip(twins, (7, 9), strict=True):
        relayed.output(b"x" * 5000 + b'"usage":{"completion_')
        relayed.output(b'tokens":%d}}' % count)
        scene.leave(relayed, 101)
    scene.report(100.001, 101, output_tokens=9)
    scene.report(100.002, 101, output_tokens=7)
    assert {r.client: r.output_tokens for r in scene.ledger.settle(102)} == {"a": 7, "b": 9}


def test_waiting_for_a_wake_counts_as_queue_time(scene):
    scene.leave(scene.arrive(100), 112)
    scene.report(110, 112, queue_seconds=0, prefill_seconds=0.5, first_token_seconds=0.5, total_seconds=2)
    (record,) = scene.ledger.settle(113)
    assert (record.queue_seconds, record.first_token_seconds, record.total_seconds) == (10, 10.5, 12)


def test_a_silent_engine_leaves_the_replys_counts(scene):
    relayed = scene.arrive(100)
    relayed.output(b'{"usage": {"completion_tokens": 6, "prompt_tokens": 70}}')
    scene.leave(relayed, 101)
    assert scene.ledger.settle(102) == []
    (record,) = scene.ledger.settle(105)
    assert (record.prompt_tokens, record.output_tokens, record.decode_tok_s) == (70, 6, None)


@pytest.mark.parametrize(
    ("gateway", "status", "engine", "outcome"),
    [
        ("done", 200, "failed", "failed"),
        ("cancelled", 200, "done", "done"),
        ("cancelled", 200, "cancelled", "cancelled"),
        ("refused", 503, "failed", "refused"),
        ("refused", 500, "failed", "failed"),
        ("broken", 200, "cancelled", "failed"),
    ],
)
def test_outcomes(scene, gateway, status, engine, outcome):
    scene.leave(scene.arrive(100), 101, gateway, status)
    scene.report(100.1, 101, engine)
    assert [record.outcome for record in scene.ledger.settle(102)] == [outcome]


def test_a_request_that_bypassed_the_gateway_is_not_given_to_a_client(scene):
    relayed = scene.arrive(100.5)
    scene.report(100, 101, output_tokens=3)
    assert [(r.client, r.output_tokens) for r in scene.ledger.settle(101)] == [("ninfer-tray", 3)]
    assert (list(scene.open), scene.ledger.pending) == ([relayed.turn], True)


def test_quitting_records_what_was_open(scene):
    scene.arrive(100)
    assert [record.outcome for record in scene.ledger.settle(100, final=True)] == ["failed"]


def test_the_size_of_a_prompt_is_learned_from_the_clients_last(scene):
    relayed = scene.arrive(100, size=30_000)
    assert scene.ledger.likely_totals(1) == (7500,)
    scene.leave(relayed, 101)
    scene.report(100.1, 101, prompt_tokens=10_000)
    scene.ledger.settle(102)
    scene.arrive(103, size=33_000)
    assert scene.ledger.likely_totals(1) == (1000, 11_000)
