"""The watchdog, pure and then at work under a simulated clock."""

import asyncio

import pytest
from msgspec import structs

from engine_runner.engine.symptoms import Symptoms, after_check, cause_of_death, fault_of, prompt_seconds
from tests.engine.scripted import DONE, OPENING, SERVED, SILENCE, WORD

ANSWER = OPENING + WORD + DONE


def death(health="ok", waiting=(), every=5):
    """When the verdict comes, and its code."""
    symptoms = Symptoms()
    for seconds in range(every, 7200, every):
        symptoms = after_check(symptoms, every, health, list(waiting))
        if cause := cause_of_death(symptoms, 240):
            return seconds, cause.code
    return None


def test_each_kind_of_death_takes_its_time():
    assert death() is None
    assert death("failing") == death("closed") == (10, "engine_unhealthy")
    assert death("silent") == (60, "engine_frozen")
    assert death(waiting=[0]) == (240, "engine_stalled")


def test_the_deadline_grows_with_the_prompt_up_to_the_context():
    full = prompt_seconds(SERVED, 4 * 131072)
    assert death(waiting=[0, full]) == (765, "engine_stalled")
    assert prompt_seconds(SERVED, 10**8) == full
    assert prompt_seconds(structs.replace(SERVED, family="llama.cpp"), 6000) == 500


def test_requests_that_each_give_up_in_the_queue_add_up():
    symptoms = Symptoms()
    for waiting in [[0.0], []] * 48:
        symptoms = after_check(symptoms, 5, "ok", waiting)
    assert cause_of_death(symptoms, 240).code == "engine_stalled"


def test_a_night_of_suspend_is_not_a_stall():
    assert cause_of_death(after_check(Symptoms(), 8 * 3600, "silent", [0]), 240) is None


@pytest.mark.parametrize(
    ("reply", "status", "fault"),
    [
        (b'{"error":{"code":"service_unavailable"}}', 503, "engine"),
        (
            b'{"type":"error","error":{"type":"api_error","message":"inference engine is unavailable"}}',
            503,
            "engine",
        ),
        (b'{"type":"response.failed","response":{"error":{"code":"service_unavailable"}}}', None, "engine"),
        (b'{"error":{"code":"model_not_found","message":"inference engine is unavailable"}}', 404, "request"),
        (b'{"error":{"code":400,"message":"the request exceeds the context"}}', None, "request"),
        (b'{"error":{"code":"request_queue_timeout"}}', None, "busy"),
        (b'{"error":{"message":"inference request expired while waiting for admission"}}', None, "busy"),
        (b"<html>", 500, "unexplained"),
    ],
)
def test_whose_fault_an_error_is(reply, status, fault):
    assert fault_of(reply, status) == fault


async def begin(rig, *script):
    rig.scripts = [script]
    asking = asyncio.create_task(rig.ask())
    await rig.until(lambda: rig.deliveries)
    return asking


async def test_a_silent_prefill_of_190_seconds_is_waited_for_with_nothing_sent(rig):
    read = asyncio.Event()
    rig.scripts = [[OPENING, read, WORD, DONE]]
    headers = asyncio.ensure_future(rig.open())
    await rig.until(lambda: rig.deliveries)
    await rig.pass_time(190)
    assert not headers.done()  # Oh My Pi's idle timer would start with the opening event
    read.set()
    assert await (await headers).read() == ANSWER
    assert (len(rig.processes), len(rig.deliveries)) == (1, 1)


async def test_moving_counters_keep_a_silent_request_alive_and_still_ones_do_not(rig):
    asking = await begin(rig, OPENING, SILENCE)
    for _ in range(3):
        await rig.pass_time(150)
        rig.moves += 1
    assert len(rig.processes) == 1
    await rig.pass_time(260)
    assert await asking == (200, ANSWER)
    assert len(rig.processes) == 2


async def test_a_failing_health_check_restarts_an_idle_engine_without_generating(rig):
    rig.health = 503
    await rig.pass_time(15)
    await rig.until(lambda: len(rig.processes) == 2)
    assert (rig.supervisor.state.first_cause.code, rig.deliveries) == ("engine_unhealthy", [])


async def test_a_hung_request_does_not_hold_up_a_restart(rig):
    asking = await begin(rig, OPENING, SILENCE)
    restarting = asyncio.create_task(rig.engine.restart())
    await rig.pass_time(260)
    await restarting
    assert await asking == (200, ANSWER)
