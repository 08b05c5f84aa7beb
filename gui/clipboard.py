"""Copying a secret so that clipboard histories leave it out."""

import sys

from PySide6.QtCore import QByteArray, QMimeData
from PySide6.QtWidgets import QApplication

_WINDOWS_FORMATS = (
    "ExcludeClipboardContentFromMonitorProcessing",
    "CanIncludeInClipboardHistory",
    "CanUploadToCloudClipboard",
)
_HINTS = {
    "win32": {f'application/x-qt-windows-mime;value="{name}"': bytes(4) for name in _WINDOWS_FORMATS},
    "darwin": {"application/x-nspasteboard-concealed-type": b"secret"},
}.get(sys.platform, {"x-kde-passwordManagerHint": b"secret"})


def copy_secret(secret: str) -> None:
    content = QMimeData()
    content.setText(secret)
    for kind, value in _HINTS.items():
        content.setData(kind, QByteArray(value))
    QApplication.clipboard().setMimeData(content)
