"""A game has filled the card: the engine waits for it, and comes back by itself."""

import time

import pytest

from engine_runner.protocol.history import ReadHappenings
from engine_runner.protocol.lifecycle import PauseEngine
from tests.fake_nvml import GIB
from tests.standin import install_standin
from tests.support.turns import ask, failure
from tests.support.waiting import wait_until

A_FEW_LOOKS_SECONDS = 3


class Game:
    def __init__(self, fake_nvml, standin):
        self._fake_nvml, self._standin = fake_nvml, standin
        self.end()

    def begin(self, gib=17):
        self._hold(gib + 1, [{"pid": 5000001, "name": "game.exe", "used_bytes": gib * GIB, "graphics": True}])

    def end(self):
        self._hold(1, [])

    def _hold(self, gib, processes):
        self._standin.configure(vram_total_mib=24564, vram_other_mib=gib * 1024)
        self._fake_nvml.change(used_bytes=gib * GIB, processes=processes)


@pytest.fixture
def game(app, standin, fake_nvml):
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    return Game(fake_nvml, standin)


def test_a_pause_that_runs_out_into_a_game_waits_for_its_end(app, standin, game):
    app.client.start()
    app.client.call(PauseEngine(seconds=3600))
    game.begin()
    app.client.call(PauseEngine(seconds=0.5))
    app.wait_for(lambda now: now.waiting_for == "game.exe")
    time.sleep(A_FEW_LOOKS_SECONDS)
    assert "game.exe" in ask(app).text
    assert "game.exe" in app.cli("status").stdout
    game.end()
    wait_until(lambda: ask(app).status_code == 200, 15, pause=0.2)
    assert (len(standin.launches()), standin.events("refused")) == (2, [])
    assert app.client.status().waiting_for is None
    assert [each for each in app.client.call(ReadHappenings(0, 20)) if "game.exe" in each.title]


def test_a_start_that_failed_beside_a_game_is_repeated_when_it_ends(app, standin, game):
    game.begin()
    assert "game.exe" in failure(app.client.start).hint
    app.wait_for(lambda now: now.waiting_for == "game.exe")
    launches = len(standin.launches())
    time.sleep(A_FEW_LOOKS_SECONDS)
    assert len(standin.launches()) == launches
    game.end()
    assert app.wait_for(lambda now: now.state == "ready", 15).context_tokens == 114688


def under_windows(app, fake_nvml, standin, profile):
    """A game on a card that Windows drives, where the engine's allocations succeed whatever it holds."""
    app.env["WSL_DISTRO_NAME"] = "Ubuntu"
    standin.configure(overcommits=True)
    app.configure(standin.executable, standin.model, profile, keep_warm=False)
    return Game(fake_nvml, standin)


def test_under_windows_a_request_does_not_load_the_model_into_a_game(app, standin, fake_nvml):
    game = under_windows(app, fake_nvml, standin, "wsl-4090")
    app.client.sleep()
    game.begin(gib=14)
    refused = ask(app)
    assert (refused.status_code, "game.exe holds the card" in refused.text) == (409, True)
    assert "game.exe" in failure(app.client.start).title
    assert (app.client.status().waiting_for, standin.launches()) == ("game.exe", [])

    game.end()
    assert app.wait_for(lambda now: now.state == "ready").context_tokens == 114688

    game.begin(gib=2)
    beside = app.client.restart()
    assert 32768 <= beside.context_tokens < 114688
    assert "game.exe" in next(notice.hint for notice in beside.notices if notice.code == "stepped_down")
    game.end()
    assert app.client.restart().context_tokens == 114688
    assert (len(standin.launches()), standin.events("refused")) == (3, [])


def test_under_windows_a_suspended_engine_keeps_its_cache_and_waits_for_the_game(app, fake_nvml, tmp_path):
    standin = install_standin(tmp_path / "all", "all")
    game = under_windows(app, fake_nvml, standin, "agent-dflash2")
    engine_pid = app.client.start().engine_pid
    app.client.sleep()
    game.begin(gib=14)
    assert ask(app).status_code == 409
    assert (app.client.status().waiting_for, standin.events("resume")) == ("game.exe", [])
    game.end()
    assert app.wait_for(lambda now: now.state == "ready").engine_pid == engine_pid
    assert len(standin.events("resume")) == 1
