"""The app's windows inside the test's own process, over a real runner."""

import asyncio
import logging
import threading
import time

import qasync
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLabel, QLineEdit, QSystemTrayIcon

from gui.event_loop import make_window
from gui.shell import Shell
from gui.tray import Tray
from tests.support.waiting import PATIENCE, wait_until


def type_into(line, text):
    line.setFocus()
    line.selectAll()
    QTest.keyClicks(line, text)
    QTest.keyClick(line, Qt.Key.Key_Return)


def choose(picker, text):
    """Open a combo box and take the choice with this text."""
    index = picker.findText(text)
    assert index >= 0, [picker.itemText(at) for at in range(picker.count())]
    picker.showPopup()
    picker.view().setCurrentIndex(picker.model().index(index, 0))
    QTest.keyClick(picker.view(), Qt.Key.Key_Return)


def _pump_once():
    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def _pump_for(seconds, least_rounds=1):
    until, rounds = time.monotonic() + seconds, 0
    while rounds < least_rounds or time.monotonic() < until:
        time.sleep(0.003)
        _pump_once()
        rounds += 1


class _Faults(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.texts = []

    def emit(self, record):
        self.texts.append(self.format(record))


class Windows:
    def __init__(self, qapp, client):
        self._faults = _Faults()
        logging.getLogger().addHandler(self._faults)
        qapp.setQuitOnLastWindowClosed(False)
        qapp.clipboard().clear()  # the application, and so what an earlier test copied, is shared
        self.loop = qasync.QSelectorEventLoop(qapp, already_running=True)
        asyncio.set_event_loop(self.loop)
        self.quits = []
        self.shell = Shell(qapp, client, lambda: self.quits.append(True), make_window)
        self.icon = QSystemTrayIcon()
        self.tray = Tray(self.icon, self.shell)
        self.shell.link.connect_runner()
        self.until(lambda: self.shell.link.snapshot.runner_pid or self.shell.link.snapshot.error)

    def until(self, predicate, timeout=PATIENCE, pause=None):
        """Qt's events are pumped from here, outside any coroutine, as the app's own loop does."""

        def pump_and_look():
            _pump_once()
            return predicate()

        try:
            return wait_until(pump_and_look, timeout, pause=pause, sleep=_pump_for)
        except AssertionError:
            raise AssertionError(f"gave up waiting; on screen: {self.texts()}") from None

    def pump(self):
        """Until layouts that wait for each other have all been worked out."""
        _pump_for(0, least_rounds=6)

    def page(self, name):
        return self.shell.open_window(name).pages[name]

    def visible(self, kind):
        return [w for w in QApplication.allWidgets() if isinstance(w, kind) and w.isVisible()]

    def texts(self):
        return [widget.text() for widget in self.visible(QLabel | QAbstractButton) if widget.text()]

    def see(self, *texts):
        """The first on screen that holds one of them."""
        return self.until(lambda: next((s for s in self.texts() if any(text in s for text in texts)), None))

    def button(self, text):
        def find():
            buttons = [
                b
                for b in self.visible(QAbstractButton)
                if b.isEnabled() and text in (b.text().replace("&", ""), b.accessibleName())
            ]
            return max(buttons, key=lambda button: button.window().isModal(), default=None)

        return self.until(find)

    def field(self, name):
        return self.until(
            lambda: next((w for w in self.visible(QLineEdit) if w.accessibleName() == name), None)
        )

    def click(self, text):
        button = self.button(text)
        spot = QPoint(8, button.height() // 2)
        QTest.mouseClick(button, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier, spot)

    def pick(self, text, menu=None):
        def find():
            actions = (menu or self.tray.menu).actions()
            return next(
                (a for a in actions if a.isEnabled() and a.isVisible() and text in a.text().replace("&", "")),
                None,
            )

        self.until(find).trigger()

    def choose_file(self, path):
        (dialog,) = self.until(lambda: self.visible(QFileDialog))
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def clipboard(self):
        return QApplication.clipboard().text()

    def settle(self):
        """Wait until no call to the runner is under way."""
        quiet = []  # several looks in a row, since one call's answer may lead to the next

        def calm():
            threads = (thread for thread in threading.enumerate() if thread.name != "pump")  # the snapshots
            targets = (getattr(thread, "_target", None) for thread in threads)
            quiet.append(not any("in_thread" in getattr(target, "__qualname__", "") for target in targets))
            return quiet[-20:] == [True] * 20

        self.until(calm, pause=0.01)

    def close(self):
        self.shell.link.close()
        for window in QApplication.topLevelWidgets():
            window.deleteLater()
        for part in (self.tray, self.shell):
            part.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        self.until(lambda: not [task.cancel() for task in asyncio.all_tasks(self.loop)])
        self.pump()  # a task that never began closes its coroutine in a callback, after it is done
        self.loop.stop()
        self.loop.close()
        asyncio._set_running_loop(None)
        asyncio.set_event_loop(None)
        logging.getLogger().removeHandler(self._faults)
        assert not self._faults.texts, "\n".join(self._faults.texts)
