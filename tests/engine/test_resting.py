"""Giving the GPU back: idle sleep and pauses."""

import asyncio
import sys
import time
from pathlib import Path

import psutil
import pytest
import typer

from engine_runner.cli.lifecycle import read_duration
from engine_runner.engine.routines import CardWait, Routines
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.snapshot import Pause, Snapshot
from engine_runner.system.programs import RunningPrograms, plain_name
from tests.engine.scripted import DONE, OPENING, SILENCE, WORD
from tests.support.waiting import alive


@pytest.fixture
def games(monkeypatch):
    running = set()
    monkeypatch.setattr(RunningPrograms, "among", lambda _, listed: frozenset(running) & set(listed))
    return running


@pytest.fixture
def tick(rig):
    routines = Routines(
        rig.supervisor,
        lambda: rig.settings,
        CardWait(rig.supervisor, SnapshotFeed(Snapshot(state="stopped")), lambda: None),
        0,
    )

    async def tick(wall_time=0):
        await routines.tick(wall_time)
        await rig.until(lambda: rig.supervisor.state.phase in ("down", "ready"))
        return rig.supervisor.state.name

    return tick


async def test_idle_time_counts_from_the_last_turn_and_listing_models_is_none(rig, tick):
    rig.configure(idle_sleep_minutes=2)
    finish = asyncio.Event()
    rig.scripts = [[OPENING, WORD, finish, DONE]]
    async with rig.open() as reply:
        await rig.pass_time(130)
        assert await tick() == "ready"
        finish.set()
        assert (await reply.read()).endswith(DONE)
    await rig.pass_time(70)
    assert await tick() == "ready"
    await rig.ask("", "/v1/models", "GET")
    await rig.pass_time(55)
    assert await tick() == "sleeping"
    assert (await rig.ask())[0] == 200


async def test_a_timed_pause_refuses_requests_and_ends_by_the_wall_clock(rig, tick):
    await rig.engine.pause(Pause(until=3600))
    status, body = await rig.ask()
    assert (status, b"engine_paused" in body, b"ninfer-tray resume" in body) == (409, True, True)
    assert [await tick(3599), await tick(3601)] == ["stopped", "ready"]


async def test_a_pause_waits_only_briefly_for_a_running_turn(rig):
    rig.scripts = [[OPENING, SILENCE]]
    asking = asyncio.create_task(rig.ask())
    await rig.until(lambda: rig.deliveries)
    pausing = asyncio.create_task(rig.engine.pause(Pause()))
    await rig.pass_time(1)
    assert rig.supervisor.state.phase == "draining"
    await rig.pass_time(21)
    await pausing
    assert (await asking)[0] == 409


async def test_a_listed_program_pauses_until_it_ends_or_the_user_overrules(rig, tick, games):
    rig.configure(pause_for_programs=("chess", "go"))
    await rig.engine.sleep()
    games.update({"chess", "editor"})
    assert (await tick(), rig.supervisor.state.pause) == ("stopped", Pause(program="chess"))
    games.symmetric_difference_update({"chess", "go"})
    assert (await tick(), rig.supervisor.state.pause) == ("stopped", Pause(program="go"))
    games.clear()
    assert await tick() == "sleeping"

    games.add("chess")
    await tick()
    await rig.engine.start()
    assert await tick() == "ready"


async def test_a_program_neither_starts_a_stopped_engine_nor_ends_the_users_pause(rig, tick, games):
    rig.configure(pause_for_programs=("chess",))
    for command in (rig.engine.pause(Pause()), rig.engine.stop()):
        await command
        games.add("chess")
        await tick()
        games.clear()
        assert await tick() == "stopped"


async def test_the_engine_is_checked_as_soon_as_the_machine_wakes(rig, tick):
    rig.health = 503
    await tick(3600)
    assert rig.supervisor.state.woke or len(rig.processes) == 2
    await rig.until(lambda: len(rig.processes) == 2)


def test_programs_are_found_by_name_or_path_in_any_case():
    name = psutil.Process().name()
    spellings = {name.upper(), f"{plain_name(name)}.exe", str(Path(sys.prefix, name))}
    assert RunningPrograms().among([*spellings, "no-such-game", ""]) == spellings


@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
def test_under_wsl_the_programs_of_windows_count(tmp_path, monkeypatch):
    tasklist = tmp_path / "tasklist.exe"
    tasklist.write_text("""#!/bin/sh\nprintf '"Big, Game.exe","4242","Console","1","9,000 K"\\r\\n'\n""")
    tasklist.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("engine_runner.system.programs.inside_wsl", lambda: True)
    assert RunningPrograms().among(["big, game", "other"]) == {"big, game"}


def test_durations():
    assert [read_duration(text) for text in ("90", "1h30m", " 1,5 Hours", "5400s")] == [5400] * 4
    for text in ("", "0", "-5m", "soon", "8d", "1h 2x", "nan", "٣"):
        with pytest.raises(typer.BadParameter):
            read_duration(text)


def test_a_pause_frees_the_gpu_and_outlasts_the_runner(serving, standin):
    assert "paused until" in serving.cli("pause", "2h").stdout
    assert not alive(standin.launches()[0]["pid"])
    serving.kill_runner()
    serving.client.token()
    status = serving.client.status()
    assert (status.state, status.pause.until) == ("stopped", pytest.approx(time.time() + 7200, abs=300))
    assert "Resumed. The engine is sleeping." in serving.cli("resume").stdout
