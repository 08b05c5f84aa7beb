"""Keeping the computer awake through an unattended night, and saying so where nothing can."""

import asyncio
import contextlib
import sys
import threading

import pytest
from msgspec import structs
from wakepy import keep

from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.history import RequestRecord
from engine_runner.protocol.metrics import Activity, OpenRequest
from engine_runner.protocol.snapshot import Job, Snapshot
from engine_runner.runner import awake
from tests.support.turns import answer
from tests.support.waiting import wait_until

READY = Snapshot(state="ready", activity=Activity())
MINUTE = 60


def after_turn(began, kind="main"):
    record = RequestRecord(time=began, client="omp", outcome="done", kind=kind)
    return structs.replace(READY, activity=Activity(last_request=record))


def test_the_hold_spans_a_build_between_two_turns_and_ends_after_the_last():
    wakefulness = awake.Wakefulness()
    turn = OpenRequest(number=1, client="omp", began=0)
    wakefulness.observe(structs.replace(READY, activity=Activity(requests=(turn,))), 0)
    assert wakefulness.is_needed(0)
    wakefulness.observe(after_turn(0), 30)
    assert wakefulness.is_needed(12 * MINUTE)

    wakefulness.observe(after_turn(720), 12 * MINUTE)  # too short to be seen open
    wakefulness.observe(after_turn(720), 20 * MINUTE)  # only the card's figures have changed
    assert wakefulness.seconds_to_next_change(20 * MINUTE) == 7 * MINUTE
    assert wakefulness.is_needed(26 * MINUTE)
    assert not wakefulness.is_needed(27 * MINUTE)
    assert wakefulness.seconds_to_next_change(27 * MINUTE) is None


def test_a_warm_up_a_list_of_models_and_a_stopped_engine_keep_nothing_awake():
    wakefulness = awake.Wakefulness()
    wakefulness.observe(after_turn(0, "warm_up"), 0)
    wakefulness.observe(structs.replace(READY, open_requests=1), 1)
    assert not wakefulness.is_needed(1.5)
    wakefulness.observe(READY, 1.5)
    assert not wakefulness.is_needed(10)

    wakefulness.observe(after_turn(20), 20)
    wakefulness.observe(Snapshot(state="stopped"), 21)
    assert not wakefulness.is_needed(21)


async def test_the_system_is_asked_for_a_download_and_for_the_time_after_a_turn(monkeypatch):
    held = threading.Event()

    @contextlib.contextmanager
    def running(**_):
        held.set()
        yield
        held.clear()

    monkeypatch.setattr(awake, "SETTLE_SECONDS", 0.02)
    monkeypatch.setattr(keep, "running", running)
    feed = SnapshotFeed(READY)
    async with awake.keeping_awake(feed):
        for work, rest in (
            ({"jobs": (Job("1", "models.add", "Downloading", "running"),)}, {"jobs": ()}),
            ({"activity": after_turn(5).activity}, {"state": "stopped"}),
        ):
            feed.update(**work)
            await asyncio.to_thread(wait_until, held.is_set)
            feed.update(**rest)
            await asyncio.to_thread(wait_until, lambda: not held.is_set())
    assert feed.snapshot.notices == ()


@pytest.mark.skipif(sys.platform != "linux", reason="the system can always be asked")
def test_inside_wsl_the_user_is_told_that_the_computer_may_sleep(app, standin):
    app.env["WSL_DISTRO_NAME"] = "Ubuntu"
    app.configure(standin.executable, standin.model)
    app.client.start()
    answer(app)
    app.wait_for(lambda now: "cannot_stay_awake" in [notice.code for notice in now.notices])
    assert "cannot keep this computer awake" in app.cli("status").stdout + app.cli("status").stderr
