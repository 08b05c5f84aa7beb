import pytest
from msgspec import structs

from engine_runner.monitor import insights
from engine_runner.monitor.insights import QUIET_SECONDS, SHOWN_SECONDS, Advisor, CacheUse
from engine_runner.protocol.history import BENCH_CLIENT, RequestRecord
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.serving import Served

GIB = 2**30
SERVED = Served(family="august", model_id="m", model_name="M", context_tokens=100_000, max_output_tokens=8192)
FULL = Gpu(uuid="GPU-1", free_bytes=GIB // 4, engine_bytes=22 * GIB, split_derived=True, clock_mhz=2700)


def turn(time=100, prompt=20_000, cached=19_000, **changes):
    usual = {"client": "omp", "output_tokens": 300, "prefill_tok_s": 2000, "decode_tok_s": 150}
    return RequestRecord(
        time=time, outcome="done", prompt_tokens=prompt, cached_tokens=cached, **usual | changes
    )


def judged(*records):
    use = CacheUse()
    return [use.judged(structs.replace(record, conversation="c")) for record in records][-1]


def test_a_cold_turn_names_its_cost_and_its_cause():
    record = judged(
        turn(), turn(200, 21_000, 0, cold_cause="evicted", cold_detail="a side request from titler")
    )
    notice = insights.cold_turn(record)
    assert (record.lost_seconds, "10.0 s" in notice.title, "titler" in notice.hint) == (10, True, True)


@pytest.mark.parametrize(
    "record",
    [
        turn(200, 60_000, 20_000, cold_cause="evicted"),  # a long file was added, and the guess was wrong
        turn(200, 21_000, 0, prefill_tok_s=100_000),
        turn(200, 21_000, None),
    ],
)
def test_turns_that_are_not_worth_a_notice(record):
    assert insights.cold_turn(judged(turn(), record)) is None


def test_a_fault_is_told_once_it_recurs():
    loop = turn(spoiled="loop")
    assert insights.spoiled_again(loop, [loop, turn(spoiled="empty")]) is None
    assert "lower thinking level" in insights.spoiled_again(loop, [loop, turn(), loop]).hint


def test_a_queue_is_other_requests_and_not_a_wake():
    waited = turn(queue_seconds=49, overlapped=True)
    assert "49.0 s" in insights.queue_wait(waited, 1, ready=0).title
    assert insights.queue_wait(waited, 1, ready=140) is None
    assert insights.queue_wait(structs.replace(waited, kind="side"), 1, ready=0) is None
    assert insights.queue_wait(turn(queue_seconds=49), 1, ready=0) is None
    assert insights.queue_wait(turn(queue_seconds=0.4, overlapped=True), 1, ready=0) is None


def test_the_context_is_nearly_full_from_nine_tenths():
    assert "90,300 of 100,000" in insights.context_nearly_full(turn(prompt=90_000), 100_000).title
    assert insights.context_nearly_full(turn(prompt=89_000), 100_000) is None


def card(*reasons, **changes):
    return structs.replace(FULL, throttled_by=reasons, **changes)


def test_throttling_must_last_and_a_power_limit_must_bite():
    hot = card("heat", temperature_c=88)
    assert "88 °C" in insights.throttling([hot] * 5, 2700).title
    assert insights.throttling([hot] * 4, 2700) is None
    assert insights.throttling([hot, hot, card(), hot, hot], 2700) is None
    assert insights.throttling([card("power", clock_mhz=2400)] * 5, 2700) is None
    assert (
        "150 W" in insights.throttling([card("power", clock_mhz=900, power_limit_watts=150)] * 5, 2700).title
    )


PINNED = [turn(shared_bytes=8 * GIB, draft_acceptance=0.7)] * 5


def test_rising_shared_memory_with_falling_speed_warns_once():
    advisor, said = Advisor(), []
    for step in range(10):
        record = turn(
            shared_bytes=8 * GIB + step * GIB // 4, decode_tok_s=150 - 14 * step, draft_acceptance=0.7
        )
        said += advisor.after_request(10_000 + step, record, SERVED, FULL, PINNED)
    (notice,) = said
    assert "probably spilling" in notice.title
    assert "108.0 tok/s from the usual 150.0" in notice.title


@pytest.mark.parametrize(
    ("changes", "gpu"),
    [
        ({"shared_bytes": 8 * GIB}, FULL),  # only the pinned cache
        ({"decode_tok_s": 145}, FULL),
        ({"prompt": 90_000}, FULL),  # the normal slowdown of a long context
        ({"draft_acceptance": 0.3}, FULL),
        ({"overlapped": True}, FULL),
        ({"output_tokens": 5}, FULL),
        ({"profile": "another"}, FULL),
        ({}, card("heat")),
        ({}, card(free_bytes=4 * GIB)),
        ({"shared_bytes": None}, card(split_derived=False)),  # Linux never spills
    ],
)
def test_slowdowns_that_are_no_spill(changes, gpu):
    spilling = {"shared_bytes": 10 * GIB, "decode_tok_s": 40, "draft_acceptance": 0.7}
    assert insights.spill(turn(**spilling), PINNED, FULL)
    assert insights.spill(turn(**spilling | changes), PINNED, gpu) is None


def test_without_counters_a_spill_is_only_possible():
    assert (
        "may be spilling" in insights.spill(turn(decode_tok_s=90, draft_acceptance=0.7), PINNED, FULL).title
    )


def test_an_insight_is_withdrawn_and_not_said_again_for_a_while():
    advisor = Advisor()

    def say(now, **changes):
        return [
            n.code
            for n in advisor.after_request(
                now, turn(prompt=95_000, cached=94_000, **changes), SERVED, None, []
            )
        ]

    assert say(0, client=BENCH_CLIENT) == []
    assert (say(10), say(20)) == (["insight.context_full"], [])
    assert advisor.seconds_to_next_expiry(20) == SHOWN_SECONDS
    assert advisor.take_expired(19 + SHOWN_SECONDS) == set()
    assert advisor.take_expired(20 + SHOWN_SECONDS) == {"insight.context_full"}
    assert (say(1000), say(1000 + QUIET_SECONDS)) == ([], ["insight.context_full"])


def test_throttling_counts_only_under_the_engines_load():
    advisor = Advisor()
    assert not any(advisor.after_reading(now, card("heat"), busy=False) for now in range(10))
    assert sum(len(advisor.after_reading(now, card("heat"), busy=True)) for now in range(10, 30)) == 1
