import itertools
import json
import typing
import zipfile

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QLineEdit, QWidget

from engine_runner.agents.omp.launch import Turn
from engine_runner.flows import check
from engine_runner.flows.check import steps
from engine_runner.protocol.codes import PageName
from engine_runner.storage.settings import Settings
from gui.theme import DARK, LIGHT, colours
from tests.support.tour import install_an_agent
from tests.support.windows import type_into


def test_every_page_opens_by_keyboard_has_names_and_shows_text_as_text(windows):
    window = windows.shell.open_window()
    for _ in range(window.navigation.count() - 1):
        QTest.keyClick(window.navigation, Qt.Key.Key_Down)
        windows.settle()
    assert len(window.pages) == window.navigation.count()
    for name in typing.get_args(PageName):
        window.open_page(name)
        windows.settle()
    for widget in window.findChildren(QWidget):
        if isinstance(widget, QLabel) and widget.text():
            assert widget.textFormat() == Qt.TextFormat.PlainText
        ours = not widget.objectName().startswith("qt_") and not isinstance(widget.parent(), QLineEdit)
        if ours and widget.window() is window and widget.focusPolicy() & Qt.FocusPolicy.TabFocus:
            assert widget.accessibleName() or (isinstance(widget, QAbstractButton) and widget.text()), widget
    assert [page.trouble.problem for page in window.pages.values()] == [None] * len(window.pages)


def test_the_window_remembers_its_size_and_the_appearance(windows, app, open_windows):
    window = windows.shell.open_window()
    windows.shell.set_appearance("dark")
    assert colours() is DARK
    window.resize(window.minimumWidth(), 555)
    window.close()
    windows.until(lambda: not windows.shell.windows)
    assert windows.shell.open_window().height() == 555
    windows.until(lambda: '"dark"' in (app.paths.state / "windows.json").read_text())
    windows.shell.set_appearance("light")
    assert colours() is LIGHT


def test_every_setting_has_its_place_and_a_wrong_value_is_refused(windows, app):
    page = windows.page("settings")
    port = page.fields["port"]
    windows.until(lambda: port.editor.text() == str(app.port))
    type_into(port.editor, "99999")
    windows.until(lambda: "1 to 65535" in port.error.text())
    assert port.editor.text() == str(app.port)
    assert set(Settings.__struct_fields__) - set(page.fields) == {
        "engine",
        "model",
        "profile",
        "lane",
        "thinking",
    }


def test_an_edited_profile_is_estimated_copied_and_applied(app, standin, fake_nvml, open_windows):
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    windows = open_windows()
    page = windows.page("profiles")
    windows.until(lambda: page.fit.fit and page.fit.fit.verdict == "fits")
    assert "--max-context 114688" in page.command.toPlainText()
    for context, verdicts in ((262144, ("steps_down", "too_large")), (65536, ("fits",))):
        type_into(windows.field("Context"), f"{context // 1024}k")
        windows.until(
            lambda c=context, v=verdicts: page.fit.fit.context_tokens == c and page.fit.fit.verdict in v
        )
    windows.page("logs")
    windows.page("profiles")
    windows.settle()
    assert windows.field("Context").text() == "65,536"
    windows.click("Apply and start")
    windows.until(lambda: windows.shell.link.snapshot.state == "ready")
    assert (windows.shell.link.snapshot.profile, app.client.status().context_tokens) == ("my-wsl-4090", 65536)

    windows.until(lambda: "--max-context 65536" in page.command.toPlainText())
    windows.click("Advanced")
    type_into(page.extra, "--host 0.0.0.0")
    windows.click("Save")
    windows.see("--host")
    assert "0.0.0.0" not in app.cli("profiles", "show").stdout


def test_connect_shows_the_diff_notices_a_change_and_undoes(windows, app, scratch_home):
    models = scratch_home / ".omp" / "agent" / "models.yml"
    models.parent.mkdir(parents=True)
    models.write_text("# mine\n")
    windows.page("connect")
    windows.see("Not installed")
    windows.pump()
    tops = sorted(button.y() for button in windows.visible(QAbstractButton) if button.text() == "Connect…")
    assert len(tops) == 6
    assert (
        max(below - above for above, below in itertools.pairwise(tops))
        < 2 * windows.button("Install").height()
    )
    windows.click("Connect… Oh My Pi")
    windows.see("This adds your model")
    models.write_text("# mine, edited meanwhile\n")
    windows.click("Connect")
    windows.see("changed")
    assert "ninfer" not in models.read_text()
    windows.click("Connect")
    windows.button("Options… Oh My Pi")
    windows.click("Disconnect")
    windows.button("Connect… Oh My Pi")
    assert models.read_text() == "# mine, edited meanwhile\n"

    windows.page("clients")
    windows.click("Copy token")
    windows.until(lambda: windows.clipboard().startswith("nt-"))
    assert windows.clipboard() == app.client.token()
    assert len(QApplication.clipboard().mimeData().formats()) > 1  # the mark that keeps it out of histories


def test_a_check_shows_each_verdict_and_saves_a_receipt(serving, open_windows, monkeypatch, tmp_path):
    """Oh My Pi is replaced by one that always says Paris."""
    turn = Turn(0, "Paris", frozenset({"ninfer"}), "", 9, "")
    for module, name in ((check, "omp_version"), (steps, "local_launch")):
        monkeypatch.setattr(module, name, lambda *_: None)
    monkeypatch.setattr(steps, "run_turn", lambda *_: turn)
    install_an_agent(serving, tmp_path)
    windows = open_windows()
    windows.page("connect")
    windows.click("Check…")
    windows.click("Run")
    for text in ("named the capital of France", "did not read the file with a tool", "A check failed."):
        windows.see(text)
    windows.click("Save receipt…")
    receipt = tmp_path / "receipt.json"
    windows.choose_file(receipt)
    windows.until(receipt.exists)
    assert json.loads(receipt.read_text())["passed"] is False
    windows.click("Copy report")
    assert "- Failed: " in windows.clipboard()
    assert str(tmp_path) not in windows.clipboard()


def test_logs_follow_and_can_be_searched(windows):
    page = windows.page("logs")
    windows.click("Start")
    windows.until(lambda: "listening on" in page.view.toPlainText())
    QTest.keyClicks(page.search, "LISTENING")
    windows.click("Copy")
    assert len(windows.clipboard().splitlines()) == 1


def test_the_doctor_examines_and_saves_a_bundle(windows, tmp_path):
    page = windows.page("doctor")
    windows.until(lambda: page.summary.text() not in ("", "Checking…"))
    windows.see("Keyring")
    windows.click("Save a support bundle…")
    windows.choose_file(tmp_path / "bundle.zip")
    windows.see("Saved bundle.zip")
    assert zipfile.ZipFile(tmp_path / "bundle.zip").namelist()


def test_a_profile_gets_the_largest_context_a_name_and_its_own_values_back(
    app, standin, fake_nvml, open_windows
):
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    windows = open_windows()
    page = windows.page("profiles")
    windows.until(lambda: page.fit.fit)
    type_into(context := windows.field("Context"), "plenty")
    windows.until(lambda: "plenty" in context.parent().error.text())
    windows.click("Largest that fits")
    windows.until(lambda: page.fit.fit.context_tokens > 114688 and page.fit.fit.verdict == "fits")
    assert page.options.slider.value() * 1024 == page.fit.fit.context_tokens
    windows.click("Rename…")
    type_into(windows.field("Name"), "Long: <b>days</b>")
    windows.until(lambda: page.picker.currentText() == "Long: <b>days</b>")
    windows.click("Reset…")
    windows.click("Reset")
    windows.until(lambda: windows.field("Context").text() == "114,688")
