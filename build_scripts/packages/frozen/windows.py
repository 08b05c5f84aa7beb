"""The installer's work on the registry and the shortcut. NSIS would cut a PATH off at 1,024 characters."""

import contextlib
import ctypes
import itertools
import ntpath
import sys
import winreg
from collections.abc import Iterator
from pathlib import Path

assert sys.platform == "win32"

from engine_runner.system.autostart.run_key import WINDOWS_KEY, RunValue  # noqa: E402
from engine_runner.system.windows.identity import give_identity_to  # noqa: E402

_FOLDER = Path(sys.executable).parent
_HWND_BROADCAST, _WM_SETTINGCHANGE, _SMTO_ABORTIFHUNG = 0xFFFF, 0x1A, 2


def install(shortcuts: list[str]) -> None:
    _put_on_path(True)
    for shortcut in shortcuts:
        give_identity_to(Path(shortcut))


def uninstall(_: list[str]) -> int:
    _put_on_path(False)
    for name, command in list(_run_values()):  # those of installations with a --home of their own
        if command.lstrip('"').lower().startswith(str(_FOLDER / "ninfer-tray").lower()):
            RunValue(name).remove()
    return 0


def _put_on_path(wanted: bool) -> None:
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        try:
            path, kind = winreg.QueryValueEx(key, "Path")
        except FileNotFoundError:
            path, kind = "", winreg.REG_EXPAND_SZ
        entries = path.split(";") if path else []
        others = [entry for entry in entries if not _is_our_folder(entry)]
        if wanted == (others != entries):
            return
        if changed := ";".join([*others, str(_FOLDER)] if wanted else others):
            winreg.SetValueEx(key, "Path", 0, kind, changed)
        else:
            winreg.DeleteValue(key, "Path")
    # Explorer then gives the new PATH to the terminals that it starts.
    ctypes.windll.user32.SendMessageTimeoutW(
        _HWND_BROADCAST, _WM_SETTINGCHANGE, 0, "Environment", _SMTO_ABORTIFHUNG, 2000, None
    )


def _is_our_folder(entry: str) -> bool:
    return Path(ntpath.expandvars(entry.strip('"'))) == _FOLDER


def _run_values() -> Iterator[tuple[str, str]]:
    # EnumValue ends with an OSError.
    with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, rf"{WINDOWS_KEY}\Run") as key:
        for index in itertools.count():
            name, command, _ = winreg.EnumValue(key, index)
            yield name, str(command)
