import itertools
import typing

from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from engine_runner.protocol.errors import Problem
from engine_runner.protocol.operation import Job
from engine_runner.protocol.serving import LoadProgress
from engine_runner.protocol.snapshot import Notice, Snapshot
from gui.state_icons import Look, state_icon
from gui.summary import tooltip
from gui.tray import new_alerts
from tests.fake_nvml import card
from tests.support.waiting import alive


def test_each_state_has_a_shape_of_its_own(qapp):
    def silhouette(look):
        image = state_icon(look).pixmap(32, 32).toImage().convertToFormat(QImage.Format.Format_ARGB32)
        return {(x, y) for x in range(32) for y in range(32) if image.pixelColor(x, y).alpha() > 127}

    for one, other in itertools.combinations(typing.get_args(Look), 2):
        assert len(silhouette(one) ^ silhouette(other)) > 30, (one, other)


def test_an_engines_text_cannot_become_markup_in_the_tooltip():
    assert "<" not in tooltip(Snapshot(state="starting", load=LoadProgress("<b>x</b>")))


def test_only_what_needs_the_user_is_announced_and_only_once():
    ready = Snapshot(state="ready", notices=(Notice("fine", "All is well."),))
    assert new_alerts(Snapshot(state="starting"), ready) == []
    failed = Snapshot(
        state="failed",
        error=Problem("port_in_use", "Busy.", "Move."),
        jobs=(Job("1", "setup.apply", "Setting up", "failed", error=Problem("x", "Dropped.", "Retry.")),),
        notices=(Notice("omp_drifted", "Drifted.", level="warning"),),
    )
    assert [alert.page for alert in new_alerts(ready, failed)] == ["settings", None, "connect"]
    assert new_alerts(failed, failed) == []


def test_the_menu_starts_restarts_copies_stops_and_quits(windows, app, standin):
    windows.pick("Start")
    windows.until(lambda: "Ready" in windows.icon.toolTip())
    assert "No turn yet" in windows.icon.toolTip()
    windows.pick("Restart", windows.tray.menu.more)
    windows.until(lambda: len(standin.launches()) == 2 and "Ready" in windows.icon.toolTip())
    windows.pick("Copy OMP config")
    windows.until(lambda: "contextWindow: 114688" in QApplication.clipboard().text())
    assert app.client.token() not in QApplication.clipboard().text()
    windows.pick("Stop")
    windows.until(lambda: "Stopped" in windows.icon.toolTip())
    runner = windows.shell.link.snapshot.runner_pid
    windows.pick("Quit")
    windows.until(lambda: windows.quits)
    assert not alive(runner)


def test_quit_from_a_terminal_ends_the_tray_too(windows, app):
    app.client.quit()
    windows.until(lambda: windows.quits)


def test_a_dead_runner_is_reported_and_can_be_restarted(windows, app):
    windows.page("performance")
    app.kill_runner()
    windows.see("background service has ended")
    assert "No NVIDIA GPU found" not in windows.texts()
    assert not windows.quits
    windows.pick("Start the background service")
    windows.until(lambda: windows.shell.link.snapshot.state == "stopped")
    assert not any("service has ended" in text for text in windows.texts())


def test_a_click_on_a_notification_opens_the_remedy(windows, standin):
    standin.configure(fail="old_driver")
    for window in tuple(windows.shell.windows.values()):
        window.hide()
    windows.pick("Start")
    windows.until(lambda: windows.shell.link.snapshot.error)
    windows.icon.messageClicked.emit()
    assert windows.shell.windows["main"].pages["doctor"].isVisible()
    windows.see(windows.shell.link.snapshot.error.hint)


def test_contexts_and_cards_switch_from_the_menu(app, standin, fake_nvml, open_windows):
    fake_nvml.configure(cards=[card(0), card(1, name="R&D card")])
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    app.client.start()
    windows = open_windows()
    menu = windows.tray.menu
    windows.pick("RD card", menu.cards)
    windows.until(lambda: windows.shell.link.snapshot.gpu_uuid == fake_nvml.uuid(1))
    menu.aboutToShow.emit()
    windows.pick("64k tokens", menu.contexts)
    windows.until(
        lambda: windows.shell.link.snapshot.context_tokens == 65536 and "Ready" in windows.icon.toolTip()
    )
    assert standin.launches()[-1]["env"]["CUDA_VISIBLE_DEVICES"] == fake_nvml.uuid(1)
    assert not [action for action in menu.contexts.actions() if "3090" in action.text()]
    windows.pick("32k tokens", menu.contexts)
    windows.see("short for a coding agent")
    windows.click("Cancel")
    windows.settle()
    assert app.client.status().context_tokens == 65536


def test_the_window_warns_of_a_slip_in_the_settings_until_it_is_fixed(windows, app):
    windows.page("performance")
    good = app.paths.settings.read_text()
    app.paths.settings.write_text(good.replace("idle_sleep_minutes: null", "idle_sleep_minutes: 30 min"))
    windows.see("idle_sleep_minutes cannot be 30 min")
    windows.button("Open the file")
    app.paths.settings.write_text(good)
    windows.until(lambda: not any("30 min" in text for text in windows.texts()))
