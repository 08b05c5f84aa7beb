"""Copying: Oh My Pi's config, and a secret so that clipboard histories leave it out."""

import sys

from PySide6.QtCore import QByteArray, QMimeData
from PySide6.QtWidgets import QApplication

from engine_runner.client import Client
from gui.background import in_thread

_WINDOWS_FORMATS = (
    "ExcludeClipboardContentFromMonitorProcessing",
    "CanIncludeInClipboardHistory",
    "CanUploadToCloudClipboard",
)
_HINTS = {
    "win32": {f'application/x-qt-windows-mime;value="{name}"': bytes(4) for name in _WINDOWS_FORMATS},
    "darwin": {"application/x-nspasteboard-concealed-type": b"secret"},
}.get(sys.platform, {"x-kde-passwordManagerHint": b"secret"})


async def copy_omp_config(client: Client) -> str:
    """Gives two lines for the user: what was copied, and where it goes."""

    def config() -> tuple[str, str]:
        from engine_runner.flows.connect import config_to_paste

        pasteable = config_to_paste(client)
        return pasteable.text, pasteable.where

    text, where = await in_thread(config)
    QApplication.clipboard().setText(text)
    return f"Copied. It holds no secret.\n{where}"


def copy_secret(secret: str) -> None:
    content = QMimeData()
    content.setText(secret)
    for kind, value in _HINTS.items():
        content.setData(kind, QByteArray(value))
    QApplication.clipboard().setMimeData(content)
