"""Every trouble that set-up can meet ends in a way forward."""

import contextlib
import socket
import sys
from pathlib import Path

import keyring
import keyring.backends.fail
import pytest
from keyring.errors import KeyringLocked
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from engine_runner.catalogue.script_install import script_layout
from engine_runner.storage.settings_file import SettingsFile
from gui.basics import Glyph
from tests.fake_nvml import card
from tests.library.loopback_catalogue import LoopbackCatalogue
from tests.standin import install_standin, write_model
from tests.support.cards import CARDS, NINFER_LANES


@pytest.fixture
def catalogue(app, fake_nvml, tmp_path):
    app.env.update(fake_nvml.env)
    with contextlib.closing(LoopbackCatalogue(app.paths, tmp_path, NINFER_LANES)) as served:
        yield served


def to_the_download(windows):
    windows.click("Continue")
    windows.click("Download and set up")


def chosen(windows):
    options = windows.until(lambda: getattr(windows.shell.windows["wizard"].step, "options", None))
    return next(key for key, option in options.items() if option.isChecked())


def marks(widget):
    return [glyph.accessibleName() for glyph in widget.findChildren(Glyph) if glyph.isVisible()]


def test_each_choice_says_what_it_gives_and_stays_under_the_pointer(app, fake_nvml, open_windows):
    app.env.update(fake_nvml.env)
    windows = open_windows()
    wizard = windows.shell.windows["wizard"]
    windows.see("runs Qwen models very fast on NVIDIA RTX cards")
    windows.click("Continue")
    assert chosen(windows) == "iq3s-24gb"
    windows.see("256k context")
    windows.see("for four agents or sub-agents")  # of one that is not chosen

    def places():
        windows.pump()
        return [option.mapTo(wizard, QPoint()) for option in wizard.step.options.values()]

    before = places()
    held = QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_Return, Qt.KeyboardModifier.NoModifier, autorep=True)
    for key, option in wizard.step.options.items():
        row = option.parentWidget()
        QTest.mouseClick(row, Qt.MouseButton.LeftButton, pos=row.rect().bottomRight() - QPoint(3, 3))
        assert (chosen(windows), places()) == (key, before)
        assert option.accessibleDescription()
    windows.click("Starter")
    QApplication.sendEvent(wizard.focusWidget(), held)
    windows.settle()
    assert chosen(windows) == "starter"


@pytest.mark.everything
def test_a_try_that_failed_gets_no_tick(app, catalogue, open_windows):
    engine = catalogue.standins["release-27b"]
    engine.configure(hang="load", pinned_host_limit_mib=100)
    windows = open_windows()
    to_the_download(windows)
    wizard = windows.shell.windows["wizard"]
    windows.until(lambda: engine.launches() and windows.shell.link.snapshot.engine_pid)
    assert "pass" in marks(wizard.step)
    engine.configure_next({"hang": "load"})
    engine.configure(hang=None)
    windows.see("Try 1 did not start")
    windows.pump()
    assert marks(wizard.step).count("warning") == 1
    assert not any("Making the token" in text for text in windows.texts())  # nor any other tick of that try


@pytest.mark.everything
def test_an_agent_that_could_not_be_installed_is_not_called_all_set(app, catalogue, open_windows):
    app.env["HTTPS_PROXY"] = catalogue.server.url  # a proxy that refuses
    windows = open_windows()
    to_the_download(windows)
    windows.see("It works")
    windows.click("Continue")
    windows.click("Install and connect")
    windows.click("Connect without installing")
    windows.see("Oh My Pi is still to be installed")
    windows.click("Finish")
    windows.until(lambda: "wizard" not in windows.shell.windows)


def test_with_no_driver_the_starter_is_preselected(open_windows):
    windows = open_windows()
    windows.see("install its driver")
    windows.click("Continue")
    assert chosen(windows) == "starter"
    windows.see("too small for real coding")
    windows.click(windows.see("other set-ups cannot run here"))
    windows.see("NVIDIA card")
    windows.button("Download and set up")


@pytest.mark.parametrize(
    ("machine", "said"),
    [
        ({"driver": "470.10"}, "Install version 580 or newer"),
        ({"cards": [CARDS["4060"] | {"total_bytes": 6144 * 2**20}]}, "NInfer needs an 8 GB card"),
    ],
)
def test_an_old_driver_or_a_small_card_gets_llama_cpp(app, fake_nvml, open_windows, machine, said):
    fake_nvml.configure(**machine)
    app.env.update(fake_nvml.env)
    windows = open_windows()
    windows.see(said)
    windows.click("Continue")
    assert chosen(windows) in ("llama-cpp", "starter")
    windows.button("Download and set up")


def test_with_two_cards_it_asks_which(app, catalogue, fake_nvml, open_windows):
    fake_nvml.configure(
        cards=[card(0), CARDS["3090"] | {"uuid": card(1)["uuid"], "total_bytes": 24000 * 2**20}]
    )
    windows = open_windows()
    windows.see("Which card should run the model?")
    windows.click(windows.see("RTX 3090, "))
    windows.see("Graphics card: NVIDIA GeForce RTX 3090")
    to_the_download(windows)
    windows.see("It works")
    assert catalogue.standins["release-27b"].launches()[0]["env"]["CUDA_VISIBLE_DEVICES"] == fake_nvml.uuid(1)


def test_two_small_cards_are_offered_together_and_serve_the_context_that_was_shown(
    app, catalogue, fake_nvml, open_windows
):
    small = {"name": "NVIDIA GeForce RTX 5060 Ti", "total_bytes": 16311 * 2**20, "used_bytes": 400 * 2**20}
    fake_nvml.configure(cards=[card(number, compute_capability=[12, 0], **small) for number in (0, 1)])
    catalogue.publish("iq3s-16gb")
    engine = catalogue.publish("iq3s-24gb")
    engine.configure(vram_total_mib=16311, vram_other_mib=800, weights_gib=10.95)
    windows = open_windows()
    windows.click(windows.see("Two cards together"))
    windows.see("Card memory: 31.9 GiB")
    windows.click("Continue")
    windows.see("262,144 tokens, over 2 cards")
    windows.click("Download and set up")
    windows.see("It works")
    (launch,) = engine.launches()
    assert launch["env"]["CUDA_VISIBLE_DEVICES"] == f"{fake_nvml.uuid(0)},{fake_nvml.uuid(1)}"
    assert windows.shell.link.snapshot.context_tokens == 262_144


def test_too_little_disk_offers_another_folder(app, catalogue, open_windows, tmp_path):
    lanes = app.paths.lanes.read_text()
    size = catalogue.server.files["/qwen3.8-27b-v3.ninfer"]
    app.paths.lanes.write_text(lanes.replace(f"bytes: {len(size)}", f"bytes: {2**49}"))
    windows = open_windows()
    windows.see("too little disk space")
    to_the_download(windows)
    windows.click("Choose another folder…")
    app.paths.lanes.write_text(lanes)  # as if that folder were on a larger drive
    (tmp_path / "large drive").mkdir()
    windows.choose_file(tmp_path / "large drive")
    windows.see("It works")
    assert (tmp_path / "large drive") in Path(SettingsFile(app.paths).read().model).parents


@pytest.mark.parametrize(("fault", "said"), [("drop_network", "127.0.0.1"), ("spoil_hashes", "SHA-256")])
def test_a_failed_download_can_be_tried_again(app, catalogue, open_windows, fault, said):
    getattr(catalogue, fault)()
    windows = open_windows()
    to_the_download(windows)
    windows.button("Try again")
    windows.see(said)
    windows.button("Choose another set-up")
    assert marks(windows.shell.windows["wizard"]).count("fail") == 2  # the step's, and its banner's
    assert not SettingsFile(app.paths).read().configured
    catalogue.fix()
    windows.click("Try again")
    windows.see("It works")


def test_a_download_pauses_resumes_and_outlives_its_window_and_its_runner(app, catalogue, open_windows):
    catalogue.hold_midway()
    windows = open_windows()
    to_the_download(windows)

    def downloading():
        jobs = [job for job in windows.shell.link.snapshot.jobs if job.state == "running"]
        return any(item.done for job in jobs for item in job.progress)

    windows.until(downloading)
    windows.button("Pause")
    wizard = windows.shell.windows["wizard"]
    QTest.keyClick(wizard.focusWidget() or wizard, Qt.Key.Key_Return)
    assert not wizard.forward.isEnabled()
    assert wizard.focusWidget() in (wizard, None)
    windows.click("Pause")
    windows.click("Resume")
    windows.until(downloading)
    windows.shell.windows["wizard"].close()
    windows.until(lambda: "wizard" not in windows.shell.windows)
    runner = windows.shell.link.snapshot.runner_pid
    app.kill_runner()
    windows.pick("Start the background service")
    windows.until(lambda: windows.shell.link.snapshot.runner_pid != runner and downloading())
    windows.shell.open_wizard()
    windows.button("Pause")
    catalogue.fix()
    windows.see("It works")


def test_a_busy_port_offers_another(app, catalogue, open_windows):
    with socket.create_server(("127.0.0.1", app.port)):
        windows = open_windows()
        to_the_download(windows)
        windows.see(f"Port {app.port} is in use")
        windows.click(windows.see("Use port "))
        windows.see("It works")
    assert SettingsFile(app.paths).read().port != app.port


def test_a_locked_keyring_offers_a_file(catalogue, open_windows, monkeypatch):
    class Locked(keyring.backends.fail.Keyring):
        def set_password(self, *_):
            raise KeyringLocked("it is locked")

    monkeypatch.setattr(keyring.core, "_keyring_backend", Locked())
    windows = open_windows()
    to_the_download(windows)
    windows.see("Unlock it")
    windows.click("Keep the token in a file")
    windows.see("It works")


def test_by_keyboard_alone_with_no_keyring_and_back_loses_nothing(app, catalogue, open_windows):
    windows = open_windows()
    wizard = windows.shell.windows["wizard"]
    for text in ("Continue", "Download and set up"):
        windows.button(text)
        QTest.keyClick(wizard.focusWidget() or wizard, Qt.Key.Key_Return)
    windows.see("It works")
    windows.click("Back")
    assert chosen(windows) == "release-27b"
    requests = len(catalogue.server.requests)
    windows.click("Set up")
    windows.see("It works")
    assert len(catalogue.server.requests) == requests
    windows.click("Continue")
    windows.see("kept in a file that only you can read")
    windows.button("Install and connect")


def test_a_failed_first_start_offers_the_next_lane_and_reuses_the_model(
    app, fake_nvml, open_windows, tmp_path
):
    app.env.update(fake_nvml.env)
    lanes = (*NINFER_LANES, "durable-4090")
    with contextlib.closing(LoopbackCatalogue(app.paths, tmp_path, lanes, min_ram_gib=0)) as catalogue:
        catalogue.standins["durable-4090"].configure(fail="wrong_gpu")
        windows = open_windows()
        windows.click("Continue")
        windows.click("Remembers across restarts, RTX 4090")
        windows.click("Download and set up")
        windows.click(windows.see("Try The official model file"))
        windows.see("It works")
    assert len(list(app.paths.data.rglob("*.ninfer"))) == 1


def test_an_engine_that_is_gone_offers_the_next_lane_and_a_long_first_start_is_explained(
    app, catalogue, open_windows
):
    catalogue.publish("durable-4090", min_ram_gib=0)
    del catalogue.server.files["/durable-4090-standin-1.tar.gz"]
    catalogue.standins["release-27b"].configure(hang="load")
    windows = open_windows()
    windows.click("Continue")
    windows.click("Remembers across restarts, RTX 4090")
    windows.click("Download and set up")
    windows.see("HTTP 404")
    windows.see("It uses the same model.")
    assert not list(app.paths.data.rglob("*.ninfer*"))
    windows.click("Try The official model file")
    windows.see("up to six minutes")
    catalogue.standins["release-27b"].configure(hang=None)
    windows.see("It works")


def test_a_card_that_is_gone_must_be_replaced_first(app, catalogue, open_windows):
    SettingsFile(app.paths).change({"gpu": card(7)["uuid"]})
    windows = open_windows()
    windows.see("is not in this machine")
    assert not windows.shell.windows["wizard"].forward.isEnabled()
    windows.click(windows.see("RTX 4090, "))
    windows.button("Continue")
    assert SettingsFile(app.paths).read().gpu == card(0)["uuid"]


def test_own_files_and_a_step_down_that_is_explained(app, fake_nvml, open_windows, standin):
    app.env.update(fake_nvml.env)
    standin.configure(vram_total_mib=24564, vram_other_mib=4000)
    windows = open_windows()
    windows.click("Continue")
    windows.click("My own engine and model")
    for kind, path in (("engine", standin.executable), ("model", standin.model)):
        windows.click(f"Choose the {kind}…")
        windows.choose_file(path)
        windows.see(str(path))
    windows.click("Set up")
    windows.see("3.10 becomes 3.1")  # it is a build of August
    windows.click("Cancel")
    windows.button("Set up")
    assert not SettingsFile(app.paths).read().configured
    windows.click("Set up")
    windows.click("Set it up")
    windows.see("It works")
    served = windows.shell.link.snapshot.context_tokens
    assert served < 114688
    assert sum(f"{served:,}" in text for text in windows.texts()) >= 2


@pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")
def test_an_install_by_the_script_is_taken_only_when_chosen_and_accepted(app, catalogue, open_windows):
    install_standin((Path.home() / script_layout().engine).parent)
    (model := Path.home() / script_layout().model).parent.mkdir(parents=True)
    write_model(model, 2)
    windows = open_windows()
    windows.button("Use its older engine")
    windows.click("Continue")
    assert chosen(windows) == "release-27b"
    windows.click("Back")
    windows.click("Use its older engine")
    windows.until(lambda: chosen(windows) == "wsl-4090")
    windows.click("Download and set up")
    windows.see("Set it up all the same?")
    windows.click("Cancel")
    assert not catalogue.server.requests

    # The profile ends it before the starter is fetched.
    unattended = app.cli("setup", "--yes", "--profile", "none-such", check=False).stderr
    assert "`ninfer-tray setup --lane wsl-4090` takes it over" in unattended
