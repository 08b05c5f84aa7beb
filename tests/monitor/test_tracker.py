import pytest

from engine_runner.families.events import Finished, Prefilled, Started, Tick, Usage
from engine_runner.monitor.tracker import Tracker
from tests.monitor.simulation import WORDINGS, replay, simulate


@pytest.mark.parametrize("wording", WORDINGS)
@pytest.mark.parametrize(("seed", "tok_s"), [(1, 60), (2, 150), (3, 250), (4, 1400)])
def test_the_decode_rate_is_true_prompt_and_brief(wording, seed, tok_s):
    run = simulate(seed, tok_s=tok_s, seconds=6)
    live = [(now, reading) for now, reading in replay(run, wording) if reading.decode_tok_s]
    for _, reading in live:
        end, seconds = reading.activity.decode_window_end, reading.activity.decode_window_seconds
        start = round((end - seconds) * 4) / 4
        assert reading.decode_tok_s == pytest.approx(run.committed(start, end) / seconds, rel=0.01)
    assert run.first_token < live[0][0] <= run.first_token + 0.6
    assert live[0][1].decode_tok_s > 0.65 * tok_s  # no ramp
    assert run.last_token < live[-1][0] <= run.last_token + 1
    assert len(live) >= (live[-1][0] - live[0][0]) / 0.05  # no dip to zero
    assert 3 <= live[-1][1].activity.decode_window_seconds < 3.3


@pytest.mark.parametrize("wording", WORDINGS)
def test_a_request_shorter_than_a_tick_shows_its_own_rate(wording):
    run = simulate(5, seconds=0.1)
    true_rate = run.committed(0, run.last_token) / (run.last_token - run.first_token)
    rates = [reading.decode_tok_s for _, reading in replay(run, wording)]
    assert max(rates) == pytest.approx(true_rate, rel=0.01)
    assert rates[-1] == 0


@pytest.mark.parametrize("wording", WORDINGS)
def test_a_prompt_counted_in_chunks_reads_steadily(wording):
    run = simulate(6, prompt=20_000, prefill_tok_s=1000, chunk=1024, seconds=1)
    readings = list(replay(run, wording, likely_totals=(20_000,)))
    steady = [(now, reading) for now, reading in readings if run.began + 5 < now < run.first_token - 0.5]
    assert steady
    for now, reading in steady:
        assert reading.activity.phase == "prefill"
        assert reading.prefill_tok_s == pytest.approx(1000, rel=0.06)
        assert reading.activity.prefill.seconds_left == pytest.approx(run.first_token - now, abs=1)
        assert reading.activity.prefill.fraction == pytest.approx((now - run.began) / 20, abs=0.07)
    last = readings[-1][1]
    assert (last.prefill_tok_s, last.activity.prefill, last.activity.phase) == (0, None, "idle")


def prefilling(tracker, time, tokens):
    tracker.feed(Tick(time=time, seconds=1, prefill_tokens=tokens, running=1, prefilling=1))
    return tracker.read(time, likely_totals=(500, 3000)).activity.prefill


def test_the_likely_total_gives_way_when_the_cache_did_not_hold():
    tracker = Tracker(1)
    tracker.feed(Started(0, 1))
    assert tracker.read(0).prefill_tok_s is None
    assert prefilling(tracker, 1, 400).total_tokens == 500
    assert prefilling(tracker, 2, 400).total_tokens == 3000
    assert prefilling(tracker, 3, 4000).total_tokens is None


def test_the_engines_own_total_beats_the_guess():
    tracker = Tracker(1)
    tracker.feed(Started(0, 1))
    tracker.feed(Prefilled(time=1, done_tokens=400, total_tokens=800, exact=True))
    progress = prefilling(tracker, 1, 400)
    assert (progress.fraction, progress.seconds_left, progress.estimated) == (0.5, 1, False)


def test_requests_are_counted_before_the_first_tick_and_at_the_gateway():
    tracker = Tracker(2)
    for number in range(3):
        tracker.feed(Started(0, number))
    activity = tracker.read(0, at_gateway=5).activity
    assert (activity.running, activity.waiting) == (2, 3)


def test_an_idle_tick_that_was_overtaken_does_not_end_the_prefill():
    tracker = Tracker(1)
    tracker.feed(Started(1, 1))
    tracker.feed(Tick(time=1.01, seconds=0.2))
    assert tracker.read(2, at_gateway=1).activity.phase == "prefill"


def test_an_ending_that_is_logged_twice_counts_once():
    tracker = Tracker(1)
    tracker.feed(Started(1, 7))
    assert tracker.feed(Finished(2, 7, "cancelled", Usage(prompt_tokens=9))).started == 1
    assert tracker.feed(Finished(2, 7, "cancelled")) is None


def test_a_missed_ending_does_not_keep_the_monitor_awake():
    tracker = Tracker(1)
    tracker.feed(Started(0, 1))
    tracker.forget_lost(5)
    assert tracker.working
    tracker.forget_lost(20)
    assert not tracker.working


def test_a_stalled_engine_reads_zero():
    tracker = Tracker(1)
    for time in (0.25, 0.5):
        tracker.feed(Tick(time=time, seconds=0.25, decode_tokens=25, running=1))
    assert (tracker.read(0.6).decode_tok_s, tracker.read(2).decode_tok_s) == (100, 0)
