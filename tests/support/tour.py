"""Every step, page and dialog of the app, each as it first opens, on a day with something of everything."""

import contextlib
import os
import typing
from concurrent.futures import ThreadPoolExecutor

from PySide6.QtWidgets import QDialog

from engine_runner.protocol.codes import PageName
from engine_runner.protocol.library import AddModel
from engine_runner.protocol.lifecycle import PauseEngine
from tests.library.loopback_catalogue import LoopbackCatalogue
from tests.standin import write_model
from tests.support.cards import NINFER_LANES
from tests.support.chats import Chat, side_request
from tests.support.turns import CHAT, question

_DIALOGS = {
    "performance": ("Benchmark",),
    "history": ("Clear",),
    "library": ("Add an address…",),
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
        yield from _the_wizard(windows, catalogue)
    install_an_agent(app, folder)
    app.client.run(AddModel(str(write_model(folder / "second.ninfer", model_id="qwen3.6-35b-a3b"))))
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
