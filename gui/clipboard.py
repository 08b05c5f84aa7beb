"""Copying: Oh My Pi's config, and a secret so that clipboard histories leave it out."""

import sys

from PySide6.QtCore import QByteArray, QMimeData
from PySide6.QtWidgets import QApplication

from engine_runner.client import Client
from gui.background import in_thread
from gui.basics import STRETCH, Button, Part, code_view, label
from gui.messages import Dialog, outcome

_WINDOWS_FORMATS = (
    "ExcludeClipboardContentFromMonitorProcessing",
    "CanIncludeInClipboardHistory",
    "CanUploadToCloudClipboard",
)
_HINTS = {
    "win32": {f'application/x-qt-windows-mime;value="{name}"': bytes(4) for name in _WINDOWS_FORMATS},
    "darwin": {"application/x-nspasteboard-concealed-type": b"secret"},
}.get(sys.platform, {"x-kde-passwordManagerHint": b"secret"})


async def copy_omp_config(client: Client) -> str | None:
    """Gives two lines for the user: what was copied, and where it goes. None if they called it off."""

    def config() -> tuple[str, str]:
        from engine_runner.flows.connect import config_to_paste

        pasteable = config_to_paste(client)
        return pasteable.text, pasteable.where

    text, where = await in_thread(config)
    if _may_write_clipboard():
        QApplication.clipboard().setText(text)
    elif not await _copy_through_window("Copy OMP config", text, where):
        return None
    return f"Copied. It holds no secret.\n{where}"


def _may_write_clipboard() -> bool:
    """Wayland silently ignores a copy from a program without the focus, and a tray's menu gives it none."""
    return not QApplication.platformName().startswith("wayland") or QApplication.activeWindow() is not None


async def _copy_through_window(title: str, text: str, where: str) -> bool:
    """Gives whether the user copied it. `where` says what to do with the text."""
    dialog = Dialog(None, title, 620)
    view = code_view("Text to copy")
    view.setPlainText(text)

    def copy() -> None:
        QApplication.clipboard().setText(text)  # while the window has the focus
        dialog.accept()

    button = Button("Copy", copy, "primary")
    buttons: list[Part] = [STRETCH, Button("Cancel", dialog.reject), button]
    dialog.arrange(label(where, wrap=True), view, buttons=buttons, focus=button, grow=1)
    return await outcome(dialog)


def copy_secret(secret: str) -> None:
    content = QMimeData()
    content.setText(secret)
    for kind, value in _HINTS.items():
        content.setData(kind, QByteArray(value))
    QApplication.clipboard().setMimeData(content)
