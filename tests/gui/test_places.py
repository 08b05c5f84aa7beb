"""The pages and menu items for machines, saved conversations and pauses."""

from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialog

from engine_runner.protocol.conversations import ListConversations
from engine_runner.protocol.machines import ListMachines
from tests.machines.their_server import KEY, their_server
from tests.standin import install_standin
from tests.support.turns import answer, ask, say


def test_a_running_server_is_added_used_and_removed(windows, app, standin):
    page = windows.page("machines")
    with their_server(standin.executable, standin.model) as server:
        windows.click("Add…")
        (dialog,) = windows.until(lambda: windows.visible(QDialog))
        dialog.kind.setCurrentIndex(dialog.kind.findData("attached"))
        for name, text in (("Name", "box"), ("Address", "ftp://127.0.0.1"), ("Key", KEY)):
            QTest.keyClicks(windows.field(name), text)
        windows.click("Add")
        windows.see("ftp://127.0.0.1")
        windows.field("Address").setText(server.url)
        windows.click("Add")
        windows.click("Use")
        windows.until(lambda: windows.shell.link.snapshot.state == "ready")
        windows.button("Use local")
        assert answer(app)
        assert "Restart" not in [text.replace("&", "") for text in windows.texts()]

        windows.pick("This computer", windows.tray.menu.machines)
        windows.button("Use box")
        windows.pick("Remove…", page.rows["box"].menu)
        windows.click("Remove")
        windows.until(lambda: len(page.rows) == 1)
        assert [machine.name for machine in app.client.call(ListMachines())] == ["local"]
        assert server.poll() is None


def test_saved_conversations_are_listed_and_deleted(app, tmp_path, open_windows):
    engine = install_standin(tmp_path / "durable", family="durable")
    app.configure(engine.executable, engine.model, "durable-3090")
    app.client.start()
    for key in ("one", "two", "three"):
        say(app, key)
    windows = open_windows()
    page = windows.page("conversations")
    windows.see("not encrypted")
    windows.click("Stop")
    windows.see("3 saved, 0 refused")
    windows.settle()
    page.saved.selectRow(0)
    windows.click("Delete")
    windows.until(lambda: len(page.saved.records) == 2)
    windows.click("Delete all…")
    windows.click("Delete")
    windows.until(lambda: not page.saved.records)
    assert app.client.call(ListConversations()).conversations == ()


def test_a_pause_frees_the_card_until_it_is_resumed(serving, open_windows):
    windows = open_windows()
    windows.pick("Until I resume", windows.tray.menu.pauses)
    windows.until(lambda: "Paused until resumed" in windows.icon.toolTip())
    assert serving.client.status().engine_pid is None
    assert "paused" in ask(serving).text
    windows.pick("Resume")
    windows.until(lambda: "Ready" in windows.icon.toolTip())
    assert answer(serving)
