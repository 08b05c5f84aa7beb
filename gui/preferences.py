"""What the windows remember: their places and the chosen appearance."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from PySide6.QtCore import QByteArray
from PySide6.QtWidgets import QWidget

from engine_runner.formats.document import Document
from engine_runner.protocol.errors import TrayError
from engine_runner.system.paths import Paths
from gui.theme import Appearance


class _Remembered(Struct):
    appearance: Appearance = "system"
    geometry: dict[str, bytes] = {}


class Preferences:
    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "windows.json", _Remembered, is_cache=True)
        self._writer = ThreadPoolExecutor(1)
        self._values = _Remembered()
        with contextlib.suppress(TrayError, OSError):  # no reason not to open
            self._values = self._document.read()

    @property
    def appearance(self) -> Appearance:
        return self._values.appearance

    def set_appearance(self, appearance: Appearance) -> None:
        self._save(_Remembered(appearance, self._values.geometry))

    def restore_geometry(self, window: QWidget) -> None:
        if saved := self._values.geometry.get(window.objectName()):
            window.restoreGeometry(QByteArray(saved))

    def save_geometry(self, window: QWidget) -> None:
        geometry = {window.objectName(): bytes(window.saveGeometry().data())}
        self._save(_Remembered(self.appearance, self._values.geometry | geometry))

    def _save(self, values: _Remembered) -> None:
        self._values = values
        self._writer.submit(self._document.update, lambda _: values)
