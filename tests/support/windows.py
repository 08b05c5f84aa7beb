"""The app's windows inside the test's own process, over a real runner."""

import asyncio
import logging
import time

import qasync
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QSystemTrayIcon

from gui.shell import Shell
from gui.tray import Tray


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
        self.loop = qasync.QEventLoop(qapp)
        asyncio.set_event_loop(self.loop)
        self.quits = []
        self.shell = Shell(qapp, client, lambda: self.quits.append(True))
        self.icon = QSystemTrayIcon()
        self.tray = Tray(self.icon, self.shell)
        self.do(self.shell.link.connect_runner)
        self.until(lambda: self.shell.link.snapshot.runner_pid or self.shell.link.snapshot.error)

    def do(self, action, *arguments):
        """Run it as a slot would be: inside the event loop."""

        async def inside():
            return action(*arguments)

        return self.loop.run_until_complete(inside())

    def until(self, predicate, timeout=90):
        async def poll():
            deadline = time.monotonic() + timeout
            while not (value := predicate()):
                assert time.monotonic() < deadline, f"gave up waiting; on screen: {self.texts()}"
                await asyncio.sleep(0.02)
            return value

        return self.loop.run_until_complete(poll())

    def page(self, name):
        return self.do(self.shell.open_window, name).pages[name]

    def visible(self, kind):
        return [w for w in QApplication.allWidgets() if isinstance(w, kind) and w.isVisible()]

    def texts(self):
        return [widget.text() for widget in self.visible(QLabel | QAbstractButton) if widget.text()]

    def see(self, text):
        return self.until(lambda: next((shown for shown in self.texts() if text in shown), None))

    def button(self, text):
        def find():
            buttons = [
                b
                for b in self.visible(QAbstractButton)
                if b.isEnabled() and b.text().replace("&", "") == text
            ]
            return max(buttons, key=lambda button: button.window().isModal(), default=None)

        return self.until(find)

    def click(self, text):
        button = self.button(text)
        spot = QPoint(8, button.height() // 2)
        self.do(QTest.mouseClick, button, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier, spot)

    def pick(self, text, menu=None):
        def find():
            actions = (menu or self.tray.menu).actions()
            return next(
                (a for a in actions if a.isEnabled() and a.isVisible() and text in a.text().replace("&", "")),
                None,
            )

        self.do(self.until(find).trigger)

    def close(self):
        self.shell.link.close()
        for window in QApplication.topLevelWidgets():
            window.deleteLater()
        for part in (self.tray, self.shell):
            part.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        tasks = asyncio.all_tasks(self.loop)
        for task in tasks:
            task.cancel()
        self.loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        self.loop.close()
        asyncio.set_event_loop(None)
        logging.getLogger().removeHandler(self._faults)
        assert not self._faults.texts
