"""Warming never makes a turn slower, and does make it faster. On a simulated clock."""

import asyncio
import gc
import random
import weakref

import pytest

from engine_runner.protocol.request import WARM
from engine_runner.turns.warm_policy import MOST_KEPT_BYTES
from tests.turns.simulation import ONE_CANCEL, Desk, Talk, replace_relay, simulate

COLD, WARM_SECONDS = 13.6, 0.5
SET_UPS = [("august", 1), ("august", 2), ("all", 1), ("all", 2)]
STEPS = (
    ["turn"] * 6
    + ["title"] * 3
    + ["kept answer", "dropped answer", "short answer", "prompt", "aside", "same aside", "restart"]
)


@pytest.fixture(autouse=True)
def simulated_engine(monkeypatch):
    replace_relay(monkeypatch)


async def waits_in_sequence(seed, *, keep_warm):
    dice = random.Random(seed)
    desk = Desk(*SET_UPS[seed % len(SET_UPS)], keep_warm=keep_warm)
    talks = [
        Talk(
            desk,
            name,
            dice.choice([2000, 9000, 14_000]),
            has_id=dice.random() < 0.7,
            sends_thinking=dice.random() < 0.7,
        )
        for name in "abc"[: dice.randint(1, 3)]
    ]
    waits, talk, side_requests = [], talks[0], set()
    for _ in range(12):
        talk = dice.choice([talk, talk, *talks])
        step = dice.choice(STEPS)
        if step == "turn" and dice.random() < 0.5:
            await asyncio.sleep(dice.uniform(0, 3))
            await talk.type()
        await asyncio.sleep(dice.choice([0.01, 0.2, dice.uniform(1, 4), dice.uniform(1, 9), 20]))
        if step == "restart":
            await asyncio.sleep(30)
            desk.engine.restart()
            continue
        waited = await {
            "turn": talk.turn,
            "title": talk.title,
            "aside": talk.aside,
            "same aside": lambda talk=talk: talk.aside(again=True),
            "kept answer": talk.cancelled_answer,
            "dropped answer": lambda talk=talk: talk.cancelled_answer(keeps_part=False),
            "short answer": lambda talk=talk: talk.cancelled_answer(reply_tokens=200),
            "prompt": lambda talk=talk: talk.cancelled_prompt(0.02),
        }[step]()
        # No rule can foresee a side request that is repeated word for word, so only other steps count.
        side_request = (step == "title", talk.name, len(talk.messages))
        if not (step in ("title", "same aside") and side_request in side_requests):
            waits.append((f"{step} in {talk.name}", waited or 0))
        if step in ("title", "aside", "same aside"):
            side_requests.add(side_request)
    return waits


@pytest.mark.parametrize("seeds", [range(24), pytest.param(range(24, 300), marks=pytest.mark.everything)])
def test_no_turn_waits_longer_with_warming_than_without_beyond_one_cancel(seeds):
    worse, totals = [], [0, 0]
    for seed in seeds:
        on, off = (simulate(waits_in_sequence(seed, keep_warm=each)) for each in (True, False))
        for at, ((step, warmed), (_, unwarmed)) in enumerate(zip(on, off, strict=True)):
            totals = [totals[0] + warmed, totals[1] + unwarmed]
            if warmed > unwarmed + ONE_CANCEL + 0.02:
                worse.append((seed, at, step, round(warmed, 2), round(unwarmed, 2)))
    print(f"Waited {totals[0]:.0f} s with warming, and {totals[1]:.0f} s without")
    assert worse == []
    assert totals[0] < 0.9 * totals[1]


def scenario(test):
    """Runs an async test on the simulated clock."""

    def run():
        simulate(test())

    return run


@scenario
async def test_a_turn_does_not_wait_for_a_warm_up_of_an_answer_that_it_dropped():
    talk = Talk(desk := Desk(), "a")
    await talk.turn()
    await talk.cancelled_answer(keeps_part=False)
    await asyncio.sleep(2 + 1.5 + 1)
    assert len(desk.warm_ups) == 1
    assert COLD < await talk.turn() < COLD + 0.5
    await talk.cancelled_answer(keeps_part=False)
    await asyncio.sleep(30)
    assert await talk.turn() > COLD
    assert desk.reports[-1].cold_cause == "history_changed"


@scenario
async def test_a_side_request_that_is_told_to_try_again_keeps_its_cache_until_it_has():
    talk = Talk(Desk(), "a")
    await talk.turn()
    await talk.aside(spoiled_with="thinking_loop")
    await asyncio.sleep(8)
    assert await talk.aside(again=True) < WARM_SECONDS
    await asyncio.sleep(20)
    assert await talk.turn() < WARM_SECONDS


@scenario
async def test_the_cause_is_named_when_an_agent_rebuilds_its_prompt():
    talk = Talk(desk := Desk(), "a")
    await talk.turn()
    talk.messages[-1] = {"role": "assistant", "content": "Done."}
    assert await talk.turn() > COLD
    talk.messages[1] = {"role": "user", "content": "Today is another day."}
    assert await talk.turn() > COLD
    assert [report.cold_cause for report in desk.reports] == ["new", "rebuilt", "rebuilt"]


@scenario
async def test_a_turn_does_not_wait_for_the_rest_of_a_cancelled_answer():
    talk = Talk(Desk(), "a")
    await talk.cancelled_answer()
    await asyncio.sleep(0.2)
    assert COLD < await talk.turn() < COLD + 0.5


@scenario
async def test_a_client_that_does_not_send_its_thinking_back_is_warm():
    talk = Talk(Desk(), "a", sends_thinking=False)
    await talk.turn()
    assert max([await talk.turn(), await talk.turn()]) < WARM_SECONDS


@scenario
async def test_a_turn_waits_for_its_own_warm_up_and_that_time_is_noted():
    talk = Talk(desk := Desk(), "a")
    await talk.turn()
    await talk.title()
    await asyncio.sleep(1.5 + 10)
    assert await talk.turn() == pytest.approx(COLD - 10, abs=0.5)
    assert desk.reports[-1].warming_seconds == pytest.approx(COLD - 10, abs=0.5)


@scenario
async def test_a_title_after_two_conversations_have_alternated_costs_nothing():
    first, second = Talk(desk := Desk(), "a"), Talk(desk, "b")
    for talk in (first, second, first):
        await talk.turn()
    await first.title()
    await asyncio.sleep(20)
    assert await first.turn() < WARM_SECONDS


@scenario
async def test_one_slot_is_given_to_the_conversation_that_the_user_types_in():
    first, second = Talk(desk := Desk(), "a"), Talk(desk, "b")
    await first.turn()
    await second.turn()
    await asyncio.sleep(60)
    assert desk.warm_ups == []
    for talk in (first, second, first):
        for _ in range(4):
            await talk.type()
            await asyncio.sleep(5)
        assert await talk.turn() < WARM_SECONDS
    assert len(desk.warm_ups) == 3


@scenario
async def test_a_cache_of_many_is_not_warmed_for_what_it_never_lost():
    first, second = Talk(desk := Desk("all"), "a"), Talk(desk, "b")
    for step in (first.turn, second.turn, first.title, first.type, first.cancelled_answer, second.type):
        await step()
        await asyncio.sleep(20)
    assert (desk.warm_ups, await second.turn() < WARM_SECONDS) == ([], True)


@scenario
async def test_the_engines_figures_teach_how_much_its_cache_holds():
    first, second = Talk(desk := Desk("all", host_mib=1500), "a"), Talk(desk, "b")
    for talk in (first, second, first):
        await talk.type()
        await asyncio.sleep(20)
        assert await talk.turn() > COLD
    assert (desk.reports[-1].cold_cause, desk.reports[-1].cold_detail) == (
        "evicted",
        "another conversation from agent",
    )
    await second.turn()
    await first.type()
    await asyncio.sleep(20)
    assert await first.turn() < WARM_SECONDS


@scenario
async def test_after_a_crash_each_conversation_in_use_is_warmed():
    first, second = Talk(desk := Desk("all"), "a"), Talk(desk, "b")
    await first.turn()
    await second.turn()
    desk.engine.restart()
    await asyncio.sleep(40)
    assert max([await first.turn(), await second.turn()]) < WARM_SECONDS


@scenario
async def test_an_agent_that_opens_has_its_head_read_except_on_august():
    for family, warm_ups in (("all", 1), ("august", 0)):
        talk = Talk(desk := Desk(family), "a")
        await talk.open()
        await asyncio.sleep(20)
        assert (len(desk.warm_ups), desk.engine.wakes) == (warm_ups, 1)
        assert (await talk.turn() < WARM_SECONDS) == bool(warm_ups)


@scenario
async def test_a_resumed_conversation_is_read_as_it_opens_on_august_too():
    talk = Talk(Desk(), "a")
    await talk.turn()
    talk.desk = Desk()
    await talk.open()
    await asyncio.sleep(20)
    assert await talk.turn() < WARM_SECONDS


@scenario
async def test_another_agent_that_opens_gets_the_head_that_it_sent_last():
    talk = Talk(desk := Desk("all"), "a")
    await desk.post(
        talk.fields(messages=[*talk.messages, {"role": "user", "content": "Hi"}]), client="opencode"
    )
    await asyncio.sleep(3600)
    desk.engine.restart()
    await desk.post({"agent": "opencode"}, WARM)
    await asyncio.sleep(14)
    assert await Talk(desk, "b", head="a").turn() < WARM_SECONDS


@scenario
async def test_with_warming_off_a_hint_does_nothing():
    talk = Talk(desk := Desk("all", keep_warm=False), "a")
    await talk.open()
    await talk.type()
    await asyncio.sleep(20)
    assert (desk.engine.jobs, desk.engine.wakes) == ([], 0)


@scenario
async def test_a_turn_and_its_body_are_freed_without_a_search_for_garbage():
    desk, turns = Desk(keep_warm=False), []
    desk.open_turns.listen(lambda _: turns.extend(map(weakref.ref, desk.open_turns)))
    gc.disable()
    try:
        await Talk(desk, "a").turn()
        assert [turn() for turn in turns] == [None]
    finally:
        gc.enable()


@scenario
async def test_the_kept_prompts_stay_within_their_bound():
    desk = Desk("all")
    for number in range(20):
        await Talk(desk, str(number), 300_000).turn()
    sizes = [each.request.size for each in desk.pipeline.warmer._kept.prompts]
    assert MOST_KEPT_BYTES - sizes[0] < sum(sizes) <= MOST_KEPT_BYTES
