"""The app's own name and icon on its notifications and in the task bar, in place of Python's."""

import contextlib
import ctypes
import sys
import winreg
from pathlib import Path

assert sys.platform == "win32"

APP_ID = "NInferTray.App"
KEY = rf"Software\Classes\AppUserModelId\{APP_ID}"


def take_identity() -> None:
    """Before the first window or icon."""
    ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID(APP_ID)


def give_identity_to(shortcut: Path) -> None:
    """So that the pinned shortcut and the running window are one button. Raises OSError."""
    from engine_runner.system.windows.shortcut import set_app_id

    set_app_id(shortcut, APP_ID)


def register_identity(icon: Path) -> None:
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, KEY) as key:
        winreg.SetValueEx(key, "DisplayName", 0, winreg.REG_SZ, "NInfer Tray")
        winreg.SetValueEx(key, "IconUri", 0, winreg.REG_SZ, str(icon))


def forget_identity() -> None:
    with contextlib.suppress(OSError):
        winreg.DeleteKey(winreg.HKEY_CURRENT_USER, KEY)
