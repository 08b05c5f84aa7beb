"""Projects and sub-agents share the engine. The real pipeline, on a simulated clock."""

import asyncio
import itertools

import pytest
from msgspec import structs

from engine_runner.turns.share_policy import LONGEST_HOLD_SECONDS, SHARE_SECONDS
from tests.turns.simulation import POOL, Desk, Talk, now, replace_relay
from tests.turns.test_never_worse import WARM_SECONDS, scenario


@pytest.fixture(autouse=True)
def simulated_engine(monkeypatch):
    replace_relay(monkeypatch)


def desk_with(family, slots):
    desk = Desk(family, slots, keep_warm=False)
    desk.engine.served = structs.replace(desk.engine.served, pool_tokens=POOL)
    return desk


async def tool_loop(talk, steps, *, tool_seconds=0.3):
    """The wait for each step's first token."""
    waits = []
    for step in range(steps):
        waits.append(await talk.turn(calls_tool=step < steps - 1))
        await asyncio.sleep(tool_seconds)
    return waits


async def started(work):
    task = asyncio.create_task(work)
    await asyncio.sleep(0.1)
    return task


def waits(desk):
    """For each turn that waits, the project that it waits for."""
    projects = {each.number: each.project for each in (*desk.reports, *desk.open_turns.reports())}
    return [projects.get(turn.behind) for turn in desk.open_turns if turn.waiting_for == "turn"]


def cold_turns(desk):
    return sum(job.cached == 0 for job in desk.engine.jobs)


@scenario
async def test_the_second_project_waits_at_the_gateway_and_says_for_whom():
    desk = desk_with("all", 1)
    first = await started(Talk(desk, "shop").turn())
    second = await started(Talk(desk, "blog").turn())
    assert (waits(desk), len(desk.engine.jobs)) == (["shop"], 1)
    await first
    await asyncio.sleep(0.1)
    assert (waits(desk), len(desk.engine.jobs)) == ([], 2)
    await second


@scenario
async def test_two_at_once_means_two_for_as_long_as_the_pool_holds_both():
    for family, tokens, expected in (
        ("all", 30_000, []),
        ("august", 30_000, []),
        ("all", 60_000, ["shop"]),
    ):
        desk = desk_with(family, 2)
        both = [await started(Talk(desk, name, tokens).turn()) for name in ("shop", "blog")]
        assert (waits(desk), len(desk.engine.jobs)) == (expected, 2 - len(expected))
        await asyncio.gather(*both)


@scenario
async def test_the_engines_count_of_a_conversation_replaces_the_guess_from_its_bytes():
    desk = desk_with("all", 2)
    talks = [Talk(desk, name, 50_000) for name in ("shop", "blog")]
    for expected in (["shop"], []):
        both = [await started(talk.turn()) for talk in talks]
        assert waits(desk) == expected
        await asyncio.gather(*both)


@scenario
async def test_a_question_goes_before_another_projects_many_sub_agents():
    desk = desk_with("all", 1)
    helpers = [Talk(desk, f"helper {n}", 9000, project="shop", kind="sub_agent") for n in range(8)]
    tasks = [await started(talk.turn()) for talk in (*helpers, Talk(desk, "blog", 9000))]
    await asyncio.gather(*tasks)
    assert [report.project for report in desk.reports] == ["shop", "blog", *["shop"] * 7]


@scenario
async def test_small_requests_do_not_keep_a_long_one_out_for_ever():
    desk = desk_with("all", 4)
    small = [Talk(desk, name, 2000) for name in "abc"]

    async def chatter(talk):
        while True:
            await talk.turn(reply_tokens=1000)

    tasks = [await started(chatter(talk)) for talk in small]
    await asyncio.sleep(3)
    async with asyncio.timeout(SHARE_SECONDS + 70):
        await Talk(desk, "long", 105_000).turn()
    for task in tasks:
        task.cancel()


@scenario
async def test_sub_agents_on_one_slot_do_not_evict_each_other_at_each_step():
    desk = desk_with("august", 1)
    helpers = [Talk(desk, f"helper {n}", project="shop", kind="sub_agent") for n in range(3)]
    await asyncio.gather(*(tool_loop(talk, 10) for talk in helpers))
    assert (len(desk.engine.jobs), cold_turns(desk)) == (30, 3)


@scenario
async def test_a_tool_loop_that_never_ends_hands_the_slot_over():
    desk = desk_with("august", 1)
    loops = [await started(tool_loop(Talk(desk, name, 5000), 50, tool_seconds=2.5)) for name in "ab"]
    longest = max(itertools.chain(*await asyncio.gather(*loops)))
    assert SHARE_SECONDS < longest < SHARE_SECONDS + 10
    assert cold_turns(desk) < now() / SHARE_SECONDS + 2


@scenario
async def test_no_turn_is_held_for_a_cache_until_its_client_would_give_up():
    desk = desk_with("august", 1)
    loops = [await started(tool_loop(Talk(desk, name, 5000), 30, tool_seconds=2.5)) for name in "abcdefg"]
    longest = max(itertools.chain(*await asyncio.gather(*loops)))
    assert LONGEST_HOLD_SECONDS < longest < LONGEST_HOLD_SECONDS + 30


@scenario
async def test_what_a_tool_call_starts_does_not_wait_for_that_tool():
    talk = Talk(desk := desk_with("august", 1), "shop")
    await talk.turn(calls_tool=True)
    assert await talk.title() < WARM_SECONDS
    await talk.turn(calls_tool=True)
    assert await Talk(desk, "helper", 500, project="shop", kind="sub_agent").turn() < WARM_SECONDS


@scenario
async def test_a_cache_of_many_conversations_holds_nobody_between_steps():
    desk = desk_with("all", 1)
    await Talk(desk, "shop").turn(calls_tool=True)
    assert await Talk(desk, "blog", 500).turn() < WARM_SECONDS


@scenario
async def test_a_sub_agent_follows_a_title_into_its_slot_and_leaves_its_parents_alone():
    desk = Desk("august", 2)
    parent = Talk(desk, "shop")
    await parent.turn(calls_tool=True)
    title = await started(parent.title())
    helper = await started(Talk(desk, "helper", 9000, project="shop", kind="sub_agent").turn())
    assert waits(desk) == ["shop"]
    await asyncio.gather(title, helper)
    assert await parent.turn() < WARM_SECONDS


def codex_title(desk):
    fields = {"model": "m", "messages": [{"role": "user", "content": "A title"}], "max_tokens": 20}
    says = {"x-codex-turn-metadata": '{"thread_source":"thread_title"}', "thread-id": "title"}
    return desk.post(fields, client="codex-tui", **says)


@scenario
async def test_codexs_title_waits_until_the_user_has_left_the_conversation_alone():
    talk = Talk(desk := Desk(), "shop")
    work = await started(tool_loop(talk, 5, tool_seconds=20))
    title = await started(codex_title(desk))
    assert max((await work)[1:]) < WARM_SECONDS
    assert not title.done()
    await title
    await asyncio.sleep(20)
    assert await talk.turn() < WARM_SECONDS


@scenario
async def test_a_title_that_comes_first_gets_the_project_of_the_turn_that_waits_for_it():
    talk = Talk(desk := Desk(), "shop")
    await asyncio.gather(await started(talk.title()), talk.turn())
    assert [(report.kind, report.project) for report in desk.reports] == [("side", "shop"), ("main", "shop")]


@scenario
async def test_a_title_that_evicts_nothing_is_not_held():
    for desk in (Desk("all"), Desk("august", 2), Desk(keep_warm=False)):
        await Talk(desk, "shop").turn()
        async with asyncio.timeout(1):
            await codex_title(desk)


@scenario
async def test_a_turn_whose_engine_went_while_it_waited_gets_the_next_one():
    desk = desk_with("all", 1)
    both = [await started(Talk(desk, name).turn()) for name in ("shop", "blog")]
    turns = list(desk.open_turns)
    desk.engine.restart()
    await asyncio.gather(*both)
    assert [turn.lease.launch for turn in turns] == [1, 2]


@scenario
async def test_a_turn_that_is_cancelled_while_it_waits_leaves_the_line():
    desk = desk_with("all", 1)
    first = await started(Talk(desk, "shop").turn())
    await Talk(desk, "blog").cancelled_prompt(1)
    await asyncio.gather(first, Talk(desk, "wiki").turn())
    assert [report.outcome for report in desk.reports] == ["cancelled", "done", "done"]
    assert len(desk.engine.jobs) == 2


@scenario
async def test_a_client_that_has_stopped_reading_holds_up_nobody():
    desk = desk_with("all", 1)
    first = await started(Talk(desk, "shop").turn(reply_tokens=4000))
    desk.engine.waiting = False
    second = await started(Talk(desk, "blog").turn())
    await asyncio.sleep(11)
    assert (first.done(), len(desk.engine.jobs)) == (False, 2)
    await asyncio.gather(first, second)
