"""A picture of every page, light and dark, to look at. Not part of the suite.

    python -m tests.beds desktop python -m pytest tests/screenshots.py
    python -m tests.beds wine -m pytest tests/screenshots.py

They go to `build/screenshots`. TRAY_TEST_SCREEN=1920x1080 sets the screen, and QT_SCALE_FACTOR=2 gives 200%.
Only `starter-*` show a real engine.
"""

import contextlib
import os
import sys
import time
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PySide6.QtWidgets import QDialog, QScrollArea

from engine_runner.protocol.codes import PageName
from gui.preferences import Preferences
from tests.beds.cache import USER_ENVIRONMENT
from tests.library.loopback_catalogue import LoopbackCatalogue
from tests.support.cards import CARDS, NINFER_LANES
from tests.support.screen import Screen
from tests.support.turns import CHAT, question
from tests.support.windows import Windows

FOLDER = Path("build", "screenshots", f"{sys.platform}-{os.environ.get('QT_SCALE_FACTOR', 1)}x")
TOPICS = ("a lighthouse", "the history of Paris", "how a compiler works", "a journey by train", "bread")


@pytest.fixture(scope="session")
def qapp_args():
    if sys.platform == "linux":
        os.environ["DISPLAY"] = USER_ENVIRONMENT["DISPLAY"]
    return ["ninfer-tray"]


@pytest.fixture
def windows_of(qapp):
    with contextlib.ExitStack() as stack:
        yield lambda app: stack.enter_context(contextlib.closing(Windows(qapp, app.client)))


def linger(windows, seconds):
    end = time.monotonic() + seconds
    windows.until(lambda: time.monotonic() > end)


def shoot(windows, window, name):
    FOLDER.mkdir(parents=True, exist_ok=True)
    linger(windows, 0.4)
    # A change of theme lays everything out again, and so hides faults of the first layout.
    assert window.grab().save(str(FOLDER / f"{name}-as-opened.png"))
    for appearance in ("dark", "light"):
        windows.shell.set_appearance(appearance)
        linger(windows, 0.4)
        assert window.grab().save(str(FOLDER / f"{name}-{appearance}.png"))
    cut_off = [a for a in windows.visible(QScrollArea) if a.widget().width() > a.viewport().width()]
    assert not cut_off, f"{name} is wider than its window"


def shoot_dialog(windows, button, name):
    windows.click(button)
    (dialog,) = windows.until(lambda: windows.visible(QDialog))
    windows.settle()
    shoot(windows, dialog, name)
    dialog.reject()


def talk(app, prompts, **fields):
    with app.http() as http:
        for prompt in prompts:
            http.post(CHAT, json=question(app, prompt, **fields)).raise_for_status()
            time.sleep(1.5)


@pytest.mark.parametrize("appearance", ["light", "dark"])
def test_a_fresh_start(app, standin, fake_nvml, desktop, tmp_path, appearance):
    def capture(name):
        time.sleep(1)
        desktop.screenshot(FOLDER.absolute() / f"fresh-{name}-{appearance}.png")

    FOLDER.mkdir(parents=True, exist_ok=True)
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    Preferences(app.paths).set_appearance(appearance)
    with contextlib.closing(Screen(app, desktop, tmp_path)) as screen:
        screen.see("Sleeping")
        capture("window")
        settings = app.paths.settings
        settings.write_text(settings.read_text().replace("sleep_minutes: null", "sleep_minutes: 30 min"))
        screen.see("30 min")
        screen.click("Connect")
        screen.click("Replace token…")
        screen.button("Cancel")
        capture("question")


def test_every_page_with_the_standin(app, fake_nvml, tmp_path, windows_of):
    fake_nvml.configure(cards=[CARDS["4090"]])
    app.env.update(fake_nvml.env)
    with contextlib.closing(LoopbackCatalogue(app.paths, tmp_path, NINFER_LANES)) as catalogue:
        engine = catalogue.standins["release-27b"]
        engine.configure(decode_tok_s=120)
        windows = windows_of(app)
        wizard = windows.until(lambda: windows.shell.windows.get("wizard"))
        catalogue.hold_midway()
        for step, button in (("computer", "Continue"), ("lane", "Download and set up")):
            windows.button(button)
            shoot(windows, wizard, f"wizard-{step}")
            windows.click(button)
        windows.see("Downloading")
        shoot(windows, wizard, "wizard-download")
        catalogue.fix()
        windows.see("It works")
        shoot(windows, wizard, "wizard-start")
        windows.click("Continue")
        windows.see("coding agent")
        windows.settle()
        shoot(windows, wizard, "wizard-agent")
        window = windows.shell.open_window()
        wizard.close()

    usual = window.size()
    with ThreadPoolExecutor() as pool:
        talking = pool.submit(talk, app, ["Write 200 tokens", "Write 600 tokens"])
        linger(windows, 5)
        shoot(windows, window, "performance")
        windows.shell.open_compact()
        shoot(windows, windows.shell.windows["compact"], "compact")
        windows.shell.windows["compact"].close()
        windows.until(talking.done)
    shoot_dialog(windows, "Benchmark", "bench")
    dialogs = {"connect": "Check…", "machines": "Add…"}
    for name in typing.get_args(PageName)[1:]:
        window.open_page(name)
        windows.settle()
        shoot(windows, window, name)
        if name in dialogs:
            shoot_dialog(windows, dialogs[name], f"{name}-dialog")

    window.resize(window.minimumSize())
    for name in typing.get_args(PageName):
        window.open_page(name)
        shoot(windows, window, f"smallest-{name}")
    window.resize(usual)
    window.open_page("performance")
    engine.configure(fail="old_driver")
    windows.click("Restart")
    windows.until(lambda: windows.shell.link.snapshot.error)
    shoot(windows, window, "failed")


def test_the_panel_with_the_real_starter(app, llama_server, starter_model, windows_of):
    app.configure(llama_server, starter_model, "starter")
    windows = windows_of(app)
    window = windows.shell.open_window()
    shoot(windows, window, "starter-empty")
    windows.click("Start")
    windows.until(lambda: windows.shell.link.snapshot.state == "ready")
    prompts = [f"Write a long story about {topic}. " * 40 for topic in TOPICS * 2]
    with ThreadPoolExecutor() as pool:
        talking = pool.submit(talk, app, prompts, max_tokens=160, ignore_eos=True)
        linger(windows, 52)
        windows.until(lambda: not windows.shell.link.snapshot.decode_tok_s)
        windows.until(lambda: windows.shell.link.snapshot.decode_tok_s)
        shoot(windows, window, "starter-performance")
        windows.until(talking.done, 300)
    window.open_page("history")
    windows.settle()
    shoot(windows, window, "starter-history")
