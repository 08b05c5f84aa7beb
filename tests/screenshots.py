"""A picture of every page, light and dark, to look at. Not part of the suite.

    python -m tests.beds desktop python -m pytest tests/screenshots.py
    python -m tests.beds wine -m pytest tests/screenshots.py

They go to `build/screenshots`. TRAY_TEST_SCREEN=1920x1080 sets the screen, and QT_SCALE_FACTOR=2 gives 200%.
Only `starter-*` show a real engine.
"""

import contextlib
import functools
import os
import socket
import sys
import time
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import pytest

from engine_runner.library.model_sources import source_of
from engine_runner.library.stores import Stores
from engine_runner.protocol.codes import PageName
from engine_runner.storage.inventory import FileRecord, ModelRecord
from engine_runner.storage.settings_file import SettingsFile
from gui.preferences import Preferences
from tests.beds.cache import USER_ENVIRONMENT
from tests.support.chats import Chat
from tests.support.layout import layout_faults
from tests.support.screen import Screen
from tests.support.tour import tour
from tests.support.turns import CHAT, question
from tests.support.windows import Windows

pytestmark = pytest.mark.qt_log_ignore("DpiScaling|DpiAwareness", extend=True)  # which Wine lacks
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
    """Gives what is wrong with its layout."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    linger(windows, 0.3)
    assert window.grab().save(str(FOLDER / f"{name}.png"))
    return [f"{name}: {fault}" for fault in layout_faults(window)]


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
        desktop.open_tray_menu()
        capture("menu")
        desktop.press("Escape")
        settings = app.paths.settings
        settings.write_text(settings.read_text().replace("sleep_minutes: null", "sleep_minutes: 30 min"))
        screen.see("30 min")
        screen.click("Connect")
        screen.click("Other clients")
        screen.click("Replace token…")
        screen.button("Cancel")
        capture("question")


@pytest.mark.parametrize("appearance", ["light", "dark"])
def test_every_page_with_the_standin(app, fake_nvml, tmp_path, windows_of, appearance):
    Preferences(app.paths).set_appearance(appearance)
    windows = functools.cache(lambda: windows_of(app))
    faults = [
        fault
        for name, window in tour(app, fake_nvml, tmp_path, windows)
        for fault in shoot(windows(), window, f"{appearance}-{name}")
    ]
    assert not faults, "\n".join(faults)


def test_the_recommendation_for_a_stand_in_card(app, fake_nvml, windows_of):
    app.env.update(fake_nvml.env)
    SettingsFile(app.paths).change({"models_dir": str(Path("/models").absolute())})  # nothing is downloaded
    windows = windows_of(app)
    windows.shell.set_appearance("light")
    windows.click("Continue")
    windows.button("Download and set up")
    assert not shoot(windows, windows.shell.windows["wizard"], "recommendation")


def test_the_models_for_a_stand_in_card(app, standin, fake_nvml, windows_of, tmp_path):
    """Files of the catalogue's sizes, which hold only a header and take no room on the disk."""
    app.env.update(fake_nvml.env)
    stores = Stores(app.paths)
    files = {
        "qwen3.8-27b-v2": standin.model,
        "qwen3.8-27b-gguf": write_qwen_gguf(tmp_path / "Qwen3.8-27B-UD-Q4_K_M.gguf"),
        "qwen3.5-9b-gguf": write_qwen_gguf(tmp_path / "Qwen3.5-9B-Q4_K_M.gguf"),
    }
    for name, file in files.items():
        pin = stores.catalogue().models[name]
        os.truncate(file, pin.bytes)
        hashed = (FileRecord.of(file, pin.sha256 or ""),)
        stores.models.save(
            ModelRecord(id=name, files=hashed, source=source_of(pin), downloaded=True, pinned=True)
        )
    app.configure(standin.executable, standin.model)
    windows = windows_of(app)
    windows.shell.set_appearance("light")
    window = windows.shell.open_window("library")
    windows.see("Fits, with")
    assert not shoot(windows, window, "models")


def write_qwen_gguf(path):
    writer = gguf.GGUFWriter(path, "qwen35")
    writer.add_chat_template("{{ tools }}<think>")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("appearance", ["light", "dark"])
def test_the_pages_before_set_up_with_a_taken_port(app, windows_of, appearance):
    with socket.create_server(("127.0.0.1", app.port)):
        windows = windows_of(app)
        windows.shell.set_appearance(appearance)
        window = windows.shell.open_window()
        for page in typing.get_args(PageName):
            window.open_page(page, "port" if page == "settings" else "")
            windows.settle()
            assert not shoot(windows, window, f"{appearance}-empty-{page}")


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
    with app.http() as http:
        chat = Chat(http, "a helpful assistant", size=100, tools=(), model=app.client.status().model_id)
        for day in range(6):
            chat.system = f"Today is day {day // 5}. " + "Answer briefly, and say when you are unsure. " * 60
            chat.turn()
    window.open_page("activity")
    windows.settle()
    shoot(windows, window, "starter-activity")
