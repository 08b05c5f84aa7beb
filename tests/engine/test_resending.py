"""What a client sees when the engine dies under its request."""

import asyncio

import aiohttp
import pytest

from tests.engine.scripted import DIE, DONE, OPENING, SILENCE, WORD

ANSWER = OPENING + WORD + DONE
UNAVAILABLE = b'data: {"error":{"code":"service_unavailable"}}\n\n'
EMPTY_BLOCK = (
    b'data: {"content_block":{"thinking":"","type":"thinking"},"index":0,"type":"content_block_start"}\n\n'
)
EMPTY_ITEM = (
    b'data: {"item":{"content":[],"id":"rs_1","status":"in_progress","summary":[],"type":"reasoning"},'
    b'"output_index":0,"sequence_number":2,"type":"response.output_item.added"}\n\n'
)
EMPTY_PART = (
    b'data: {"content_index":0,"item_id":"rs_1","output_index":0,"part":{"text":"","type":"reasoning_text"},'
    b'"sequence_number":3,"type":"response.content_part.added"}\n\n'
)


async def cut_off(rig):
    received = b""
    async with rig.open() as reply:
        try:
            while piece := await reply.content.readany():
                received += piece
                rig.got_output.set()
        except aiohttp.ClientPayloadError:
            return received
    pytest.fail(f"it ended like a whole answer: {received}")


@pytest.mark.parametrize(
    "script",
    [
        [DIE],
        [OPENING, DIE],
        [OPENING, WORD[:20], DIE],
        [(503, "service_unavailable")],
        [OPENING, UNAVAILABLE],
        [EMPTY_BLOCK, DIE],
        [EMPTY_ITEM, DIE],
        [EMPTY_ITEM, EMPTY_PART, DIE],
    ],
)
async def test_a_request_with_no_output_yet_is_sent_again_unseen(rig, script):
    rig.scripts = [script]
    assert await rig.ask() == (200, ANSWER)
    assert (len(rig.processes), rig.deliveries) == (2, [b'"Say pong"'] * 2)


async def test_it_is_sent_again_only_once(rig):
    rig.scripts = [[OPENING, DIE]] * 3
    status, body = await rig.ask()
    assert (status, b"engine_lost" in body, len(rig.deliveries)) == (502, True, 2)
    assert b"crashed the engine twice" in body


async def test_a_request_that_twice_leaves_the_engine_unable_to_generate_is_named_too(rig):
    rig.scripts = [[(503, "service_unavailable")]] * 2
    status, body = await rig.ask()
    assert (status, b"crashed the engine twice" in body, b"no longer generate" in body) == (502, True, True)


async def test_an_answer_clears_a_request_of_its_crashes(rig):
    rig.scripts = [[DIE]] * 2
    assert [(await rig.ask())[0] for _ in range(2)] == [502, 200]
    rig.scripts = [[DIE]]
    assert await rig.ask() == (200, ANSWER)


async def test_a_request_that_breaks_off_twice_with_no_crash_is_not_blamed(rig):
    rig.scripts = [[OPENING]] * 2
    status, body = await rig.ask()
    assert (status, b"Please retry your request." in body, len(rig.processes)) == (502, True, 1)


async def test_a_stream_that_only_opens_is_sent_again_without_a_restart(rig):
    rig.scripts = [[OPENING]]
    assert await rig.ask() == (200, ANSWER)
    assert len(rig.processes) == 1


@pytest.mark.parametrize("ending", [[DIE], [WORD[:20], DIE], [], [WORD[:20]]])
async def test_a_stream_without_its_final_event_ends_in_an_error(rig, ending):
    rig.got_output = asyncio.Event()
    rig.scripts = [[OPENING, WORD, rig.got_output, *ending]]
    received = await cut_off(rig)
    assert received.startswith(OPENING + WORD + b"event: error\n")
    assert (b"engine_lost" in received, len(rig.deliveries)) == (True, 1)


async def test_a_whole_answer_stands_though_the_engine_dies_right_after_it(rig):
    rig.scripts = [[ANSWER, DIE]]
    assert await rig.ask() == (200, ANSWER)
    assert len(rig.deliveries) == 1


@pytest.mark.parametrize(
    "refusal",
    [(429, "server_overloaded"), (500, "numerical_failure"), (400, "x")],
)
async def test_a_full_queue_or_one_bad_request_is_passed_on_and_restarts_nothing(rig, refusal):
    rig.scripts = [[refusal]] * 8
    assert {(await rig.ask())[0] for _ in range(8)} == {refusal[0]}
    assert (len(rig.processes), len(rig.deliveries)) == (1, 8)


async def test_an_engine_that_fails_every_request_is_restarted(rig):
    rig.scripts = [[(500, "internal_error")]] * 6  # the last is for the watchdog's own request
    assert [(await rig.ask(f"prompt {number}"))[0] for number in range(5)] == [500, 500, 500, 500, 200]
    assert len(rig.processes) == 2


async def test_a_forced_restart_resends_and_a_forced_stop_refuses(rig):
    rig.scripts = [[OPENING, SILENCE]] * 2
    asking = asyncio.create_task(rig.ask())
    await rig.until(lambda: rig.deliveries)
    await rig.engine.restart(force=True)
    await rig.until(lambda: len(rig.deliveries) == 2)
    asking.cancel()

    rig.scripts = [[OPENING, SILENCE]]
    asking = asyncio.create_task(rig.ask())
    await rig.until(lambda: len(rig.deliveries) == 3)
    await rig.engine.stop(force=True)
    status, body = await asking
    assert (status, b"engine_stopped" in body) == (409, True)


async def test_crashes_between_answered_turns_are_no_crash_loop(rig):
    for _ in range(7):
        rig.scripts = [[DIE]]
        assert await rig.ask() == (200, ANSWER)


async def test_a_request_that_only_expired_in_the_queue_is_sent_again_a_few_times(rig):
    expired = [OPENING, b'data: {"error":{"code":"request_queue_timeout","message":"expired"}}\n\n']
    rig.scripts = [expired, [(503, "request_queue_timeout")], [ANSWER]]
    assert await rig.ask() == (200, ANSWER)
    rig.scripts = [[(503, "request_queue_timeout")]] * 20
    assert ((await rig.ask())[0], len(rig.deliveries), len(rig.processes)) == (503, 3 + 6, 1)


async def test_requests_that_fail_where_a_plain_one_works_restart_nothing(rig):
    rig.scripts = [[(500, "internal_error")]] * 5
    assert [(await rig.ask(f"prompt {number}"))[0] for number in range(6)] == [500] * 5 + [200]
    assert len(rig.processes) == 1
