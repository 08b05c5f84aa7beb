"""A game has filled the card: the engine waits for it, and comes back by itself."""

import time

import pytest

from engine_runner.protocol.history import ReadHappenings
from engine_runner.protocol.lifecycle import PauseEngine
from tests.fake_nvml import GIB
from tests.support.turns import ask, failure
from tests.support.waiting import wait_until

A_FEW_LOOKS_SECONDS = 3


class Game:
    def __init__(self, fake_nvml, standin):
        self._fake_nvml, self._standin = fake_nvml, standin
        self.end()

    def begin(self):
        self._hold(18, [{"pid": 5000001, "name": "game.exe", "used_bytes": 17 * GIB, "graphics": True}])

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
