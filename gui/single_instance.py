"""One tray for each installation. A lock decides, since on Windows two servers can share a pipe's name."""

import hashlib
import os
import re
import sys
import time
from collections.abc import Callable

from PySide6.QtCore import QLockFile, QObject, QTimer
from PySide6.QtNetwork import QLocalServer, QLocalSocket

from engine_runner.system.files import make_private_folder
from engine_runner.system.paths import Paths

_LOOK_MILLISECONDS = 4000
"""Well within the time for which a second launch goes on knocking."""
_FIRST_TRAY_STARTS_WITHIN_SECONDS = 10
_ACTIVATION_TOKEN = "XDG_ACTIVATION_TOKEN"
"""A Wayland launcher's leave to take the focus. Qt shows it to the compositor as it activates a window."""
_TOKEN = re.compile(rb"[!-~]{1,1024}")
_ANY_PROCESS = -1


# A local socket or named pipe that stays open. Qt closes its own after one failed accept, with no signal.


class LastingLocalServer(QLocalServer):
    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._name = ""
        self._looks = QTimer(self, interval=_LOOK_MILLISECONDS)
        self._looks.timeout.connect(self._reopen_if_failed)

    def stay_open(self, name: str) -> None:
        self._name = name
        self.listen(name)
        self._looks.start()

    def close(self) -> None:
        self._looks.stop()
        super().close()

    def _reopen_if_failed(self) -> None:
        # On POSIX it still claims to be listening, and only the error tells.
        if self.errorString() or not self.isListening():
            self.close()
            self.stay_open(self._name)


class SingleInstance(QObject):
    def __init__(self, paths: Paths, *, by_hand: bool) -> None:
        super().__init__()
        self._by_hand = by_hand
        make_private_folder(paths.state)
        self._lock = QLockFile(str(make_private_folder(paths.run) / "tray.lock"))
        self._lock.setStaleLockTime(0)  # stale only when its process is gone
        self._name = f"ninfer-tray-{hashlib.sha256(bytes(paths.state)).hexdigest()[:16]}"
        self._server = LastingLocalServer(self)

    def claim(self) -> bool:
        """True for the first tray. A later one, if launched by hand, asks the first to show itself."""
        deadline = time.monotonic() + _FIRST_TRAY_STARTS_WITHIN_SECONDS
        while not self._lock.tryLock(0):
            if not self._by_hand:
                return False
            knock = QLocalSocket()
            knock.connectToServer(self._name)
            if knock.waitForConnected(1000):
                _pass_on_right_to_focus(knock)
                return False
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
        return True

    def listen(self, on_launch_by_hand: Callable[[], None]) -> None:
        """This tray's own launch counts too."""

        def answer() -> None:
            knock = self._server.nextPendingConnection()
            if knock.state() == QLocalSocket.LocalSocketState.UnconnectedState:
                show_for(knock)
            else:
                knock.disconnected.connect(lambda: show_for(knock))

        def show_for(knock: QLocalSocket) -> None:
            token = bytes(knock.readAll().data())
            knock.deleteLater()
            if _TOKEN.fullmatch(token):
                os.environ[_ACTIVATION_TOKEN] = token.decode()
            on_launch_by_hand()
            os.environ.pop(_ACTIVATION_TOKEN, None)

        QLocalServer.removeServer(self._name)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(answer)
        self._server.stay_open(self._name)
        if self._by_hand:
            on_launch_by_hand()

    def release(self) -> None:
        self._server.close()
        self._lock.unlock()


def _pass_on_right_to_focus(knock: QLocalSocket) -> None:
    """Only the program that the user has just launched may come forward, unless it passes that right on.

    The first tray shows its window once this has hung up.
    """
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.user32.AllowSetForegroundWindow(_ANY_PROCESS)
    if token := os.environ.get(_ACTIVATION_TOKEN):
        knock.write(os.fsencode(token))
        knock.waitForBytesWritten(1000)
    knock.disconnectFromServer()
