"""Every step, page and dialog of the app, each as it first opens, on a day with something of everything."""

import contextlib
import os
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PySide6.QtWidgets import QDialog

from engine_runner.protocol.codes import PageName
from engine_runner.protocol.library import AddModel
from engine_runner.protocol.lifecycle import PauseEngine
from tests.library.loopback_catalogue import LoopbackCatalogue
from tests.library.test_browse import write_gguf
from tests.standin import write_model
from tests.support.cards import NINFER_LANES, show_as_on_the_card
from tests.support.chats import Chat, side_request
from tests.support.turns import CHAT, question

_DIALOGS = {
    "performance": ("Benchmark",),
    "history": ("Clear",),
    "library": ("Add an address…", "Find models"),
    "engines": ("Install…",),
    "profiles": ("Rename…", "Import…"),
    "connect": ("Connect… Oh My Pi", "Connect… Codex", "Check… Oh My Pi"),
    "clients": ("Replace token…",),
    "settings": ("Add a program…", "Repairs"),
    "machines": ("Add…",),
}


def tour(app, fake_nvml, folder, open_windows):
    """Yields a name and the window to look at."""
    app.env.update(fake_nvml.env)
    with contextlib.closing(LoopbackCatalogue(app.paths, folder, NINFER_LANES)) as catalogue:
        engine, windows = catalogue.standins["release-27b"], open_windows()
        engine.configure(vram_total_mib=24564, vram_other_mib=2000)  # so that it steps down
        fake_nvml.change(used_bytes=1600 * 2**20)
        yield from _the_wizard(windows, catalogue)
    show_as_on_the_card(fake_nvml, app.client.status().engine_pid, game_mib=1600, engine_mib=21_900)
    install_an_agent(app, folder)
    _gather_models(app, folder)
    _hold_a_conversation(app)
    window = windows.shell.windows["main"]
    yield from _during_a_turn(windows, app)
    for page in typing.get_args(PageName):
        window.open_page(page)
        windows.settle()
        yield page, window
        for number, button in enumerate(_DIALOGS.get(page, ())):
            yield from _dialog(windows, button, f"{page}-dialog-{number}")
    window.open_page("profiles")
    windows.click("Advanced")
    windows.settle()
    yield "profiles-advanced", window
    windows.click("Help")
    windows.until(lambda: windows.shell.windows["help"].page)
    yield "help", windows.shell.windows["help"]
    windows.shell.windows["help"].close()
    window.open_page("performance")
    app.client.call(PauseEngine(seconds=3600))
    windows.button("Resume")
    yield "paused", window
    engine.configure(fail="old_driver")
    windows.click("Resume")
    windows.until(lambda: windows.shell.link.snapshot.state == "ready")
    windows.click("Restart")
    windows.until(lambda: windows.shell.link.snapshot.error)
    yield "failed", window
    yield from _dialog(windows, windows.see("Details", "1 more", "2 more"), "failed-details")


def _the_wizard(windows, catalogue):
    wizard = windows.until(lambda: windows.shell.windows.get("wizard"))
    catalogue.hold_midway()
    for step, button in (("computer", "Continue"), ("set-up", "Download and set up")):
        windows.button(button)
        yield f"wizard-{step}", wizard
        windows.click(button)
    windows.see("Downloading")
    yield "wizard-download", wizard
    catalogue.fix()
    windows.see("It works")
    yield "wizard-start", wizard
    windows.click("Continue")
    windows.see("coding agent")
    windows.settle()
    yield "wizard-agent", wizard
    windows.shell.open_window()
    wizard.close()


def install_an_agent(app, folder):
    """Found, and never run."""
    (programs := folder / "programs").mkdir()
    for name in ("omp", "omp.exe"):
        (programs / name).touch(0o755)
    app.env["PATH"] = os.pathsep.join((str(programs), app.env["PATH"]))


def _gather_models(app, folder):
    """A second model, one whose file has gone, and two that LM Studio has."""
    gone = write_model(folder / "an external drive" / "older.ninfer")
    for file in (write_model(folder / "second.ninfer", model_id="qwen3.6-35b-a3b"), gone):
        app.client.run(AddModel(str(file)))
    gone.unlink()
    for name in ("Qwen3.5-9B-Q4_K_M", "Devstral-Small-Q5_K_M"):
        write_gguf(Path.home() / ".lmstudio" / "models" / "maker" / name / f"{name}.gguf")


def _hold_a_conversation(app):
    with app.http() as http:
        chat = Chat(http, "an agent", model=app.client.status().model_id)
        chat.turn()
        chat.turn()
        side_request(http)
        chat.tools = ("write", "read")
        chat.turn()


def _during_a_turn(windows, app):
    with ThreadPoolExecutor() as pool, app.http() as http:
        pool.submit(http.post, CHAT, json=question(app, "Write 50000 tokens", max_tokens=50_000))
        try:
            windows.button("Cancel")
            windows.until(lambda: windows.shell.link.snapshot.decode_tok_s)
            yield "writing", windows.shell.windows["main"]
            windows.shell.open_compact()
            yield "compact", windows.shell.windows["compact"]
            windows.shell.windows["compact"].close()
        finally:
            windows.click("Cancel")
            windows.until(lambda: not windows.shell.link.snapshot.open_requests)


def _dialog(windows, button, name):
    windows.click(button)
    (dialog,) = windows.until(lambda: windows.visible(QDialog))
    windows.settle()
    assert not dialog.accessibleDescription(), "an error came instead"
    yield name, dialog
    dialog.reject()
