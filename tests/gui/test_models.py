"""The list of models: its rows and their menus, found models, and a file that has gone."""

import shutil
from pathlib import Path

from PySide6.QtCore import QPoint
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QDialog, QLabel

from engine_runner.protocol.library import ListModels
from engine_runner.protocol.setup import ApplySetup, SetupChoice
from engine_runner.storage.settings_file import SettingsFile
from gui.basics import OneLine
from tests.library.test_browse import write_gguf
from tests.standin import write_model


def row_of(windows, path):
    page = windows.shell.windows["main"].pages["library"]
    return windows.until(lambda: next((row for row in page.rows if row.model.path == str(path)), None))


def words_of(windows, path):
    return [label.text() for label in row_of(windows, path).findChildren(QLabel) if label.isVisible()]


def right_click(windows, path):
    row = row_of(windows, path)
    spot = QPoint(20, 10)
    QApplication.sendEvent(
        row, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, spot, row.mapToGlobal(spot))
    )
    assert row.menu.isVisible()
    row.menu.hide()
    return row.menu


def test_models_are_found_described_used_and_removed(app, standin, fake_nvml, open_windows, scratch_home):
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    folder = scratch_home / ".lmstudio/models/maker/repo"
    wanted, unwanted, gone = (
        write_gguf(folder / f"{name}-Q4_K_M.gguf") for name in ("Coder", "Poet", "Brief")
    )
    windows = open_windows()
    page = windows.page("library")
    windows.until(lambda: "Fits, with 112k of context" in words_of(windows, standin.model))
    facts = f"4-bit · 5 KiB · Uses tools · Thinks · Reads images · {standin.model.name}"
    assert {"qwen3.8-27b", "In use", facts} <= set(words_of(windows, standin.model))
    assert "Remove…" not in [item.text() for item in right_click(windows, standin.model).actions()]

    windows.click("Find models")
    windows.see("In LM Studio")
    assert len(windows.visible(QDialog)) == 1
    windows.click(unwanted.stem)
    gone.unlink()
    windows.click("Add 2 models")
    windows.see("1 of the 2 models could not be added.")
    windows.click("Close")
    windows.until(lambda: "Should fit, on another engine" in words_of(windows, wanted))
    assert any(text.startswith("4-bit (Q4_K_M)") and "No tools" in text for text in words_of(windows, wanted))
    assert len(page.rows) == 2

    windows.pick("Copy its path", right_click(windows, wanted))
    assert windows.clipboard() == str(wanted)
    windows.pick("Remove…", right_click(windows, wanted))
    windows.see("Your file stays")
    windows.click("Remove")
    windows.until(lambda: len(page.rows) == 1)
    assert wanted.exists()

    windows.click("Add a file…")
    windows.choose_file(other := write_model(scratch_home / "other.ninfer"))
    windows.click("Use other")
    windows.until(lambda: SettingsFile(app.paths).read().model == str(other))


def test_a_missing_file_is_downloaded_again_or_located(app, catalogue, open_windows, tmp_path):
    before = app.client.run(ApplySetup(SetupChoice(lane="release-27b"))).selection
    file = Path(before.model)
    moved = tmp_path / ("a folder with a long name " * 4).strip() / "moved.ninfer"
    moved.parent.mkdir()
    shutil.move(file, moved)
    windows = open_windows()
    window = windows.shell.open_window("performance")
    window.resize(window.minimumSize())
    windows.click("Start")
    windows.button("Open Models")
    windows.pump()
    (title,) = (line for line in window.status.findChildren(OneLine) if str(file) in line.text())
    assert "…" in title.shown_text()
    assert title.shown_text().endswith(".ninfer is missing.")

    windows.click("Open Models")
    windows.click("Download again")
    windows.until(lambda: windows.shell.link.snapshot.state == "ready")
    assert file.read_bytes() == moved.read_bytes()

    app.client.stop()
    file.unlink()
    window.pages["library"].reload()
    windows.click("Locate…")
    windows.choose_file(write_model(tmp_path / "another.ninfer", 3, model_id="qwen3.6-27b"))
    windows.see("another.ninfer is not the file")
    windows.click("Close")
    windows.click("Locate…")
    windows.choose_file(moved)
    windows.until(lambda: "In use" in words_of(windows, moved))
    (model,) = app.client.call(ListModels())
    assert (model.id, model.status, model.downloaded) == ("qwen3.8-27b-v3", "verified", False)
    after = SettingsFile(app.paths).read()
    assert (after.model, after.lane, after.profile) == (str(moved), before.lane, before.profile)
    assert app.client.status().state == "stopped"  # as the user left it
