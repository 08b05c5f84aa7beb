"""A local socket or named pipe that stays open. Qt closes its own after one failed accept, with no signal."""

from PySide6.QtCore import QObject, QTimer
from PySide6.QtNetwork import QLocalServer

_LOOK_MILLISECONDS = 4000
"""Well within the time for which a second launch goes on knocking."""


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
