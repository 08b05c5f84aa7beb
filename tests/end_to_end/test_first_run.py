"""From an empty home to a first answer in Oh My Pi, with the real mouse and no typing."""

import contextlib

import psutil
import pytest

from engine_runner.storage.settings_file import SettingsFile
from tests.library.loopback_catalogue import LoopbackCatalogue
from tests.support.cards import CARDS, NINFER_LANES
from tests.support.waiting import wait_until


@pytest.fixture
def terminal(app, tmp_path):
    """Stands for the user's terminal, and notes what it was asked to run."""
    program = tmp_path / "terminal"
    program.write_text(f'#!/bin/sh\necho "$@" > "{tmp_path}/opened"\n')
    program.chmod(0o755)
    app.env["TERMINAL"] = str(program)
    return tmp_path / "opened"


def walk_through(screen, opened, last_clicks=("Connect", "Open Oh My Pi")):
    screen.click("Continue")
    screen.click("Download and set up")
    screen.see("It works", timeout=200)
    screen.see("Paris")
    assert float(screen.text_of("Measured here").split()[0]) > 0
    screen.click("Continue")
    screen.see("This adds your model to Oh My Pi")
    screen.see("The token is kept in the system keyring")
    for text in last_clicks:
        screen.click(text)
    wait_until(lambda: opened.exists() and "agents run" in opened.read_text())
    wait_until(lambda: not screen.desktop.windows("Set up NInfer Tray"))
    assert screen.clicks == 5


@pytest.mark.everything
@pytest.mark.parametrize("card", ["3090", "5090"])
def test_an_rtx_card_is_set_up_in_five_clicks(app, launch, terminal, omp, fake_nvml, tmp_path, card):
    fake_nvml.configure(cards=[CARDS[card]])
    app.env.update(omp.env | fake_nvml.env)
    with contextlib.closing(LoopbackCatalogue(app.paths, tmp_path, NINFER_LANES)) as catalogue:
        catalogue.standins["release-27b"].configure(decode_tok_s=20)
        walk_through(launch(), terminal)
    assert SettingsFile(app.paths).read().lane == "release-27b"
    assert "Paris" in omp.run("-p", "--no-session", "What is the capital of France?", env=app.env).stdout


@pytest.mark.network
def test_the_starter_is_really_downloaded_and_answers_in_five_clicks(app, launch, terminal, tmp_path):
    # Oh My Pi is only looked for here: with the network in reach, the real one is never run.
    (tmp_path / "omp").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "omp").chmod(0o755)
    app.env["PATH"] = f"{tmp_path}:/usr/bin:/bin"
    walk_through(launch(), terminal)
    engine = psutil.Process(app.client.status().engine_pid)
    assert engine.exe().startswith(str(app.paths.data))
