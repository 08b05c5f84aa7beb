"""Start at login on Windows: a value under the user's Run key."""

import contextlib
import subprocess
import sys
import winreg

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

assert sys.platform == "win32"

WINDOWS_KEY = r"Software\Microsoft\Windows\CurrentVersion"
_RUN = "Run"
# Settings and Task Manager keep their on/off switch here: an odd first byte means off.
_SWITCHES = r"Explorer\StartupApproved\Run"
_LONGEST_COMMAND = 260


class RunValue:
    def __init__(self, name: str) -> None:
        self._name = name
        self.location = rf"HKEY_CURRENT_USER\{WINDOWS_KEY}\{_RUN}\{name}"

    def enabled(self) -> bool:
        switch = self._read(_SWITCHES)
        switched_off = isinstance(switch, bytes) and len(switch) > 0 and switch[0] % 2 == 1
        return bool(self._read(_RUN)) and not switched_off

    def write(self, command: list[str]) -> None:
        line = subprocess.list2cmdline(command)
        if len(line) > _LONGEST_COMMAND:
            raise TrayError(
                Code.AUTOSTART_TOO_LONG,
                f"Windows runs login commands of up to {_LONGEST_COMMAND} characters; ours has {len(line)}.",
                "Install the app, or put its --home, in a folder with a shorter path.",
            )
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, rf"{WINDOWS_KEY}\{_RUN}") as key:
            winreg.SetValueEx(key, self._name, 0, winreg.REG_SZ, line)
        self._delete(_SWITCHES)

    def runs(self, command: list[str]) -> bool:
        return str(self._read(_RUN)).lower() == subprocess.list2cmdline(command).lower()

    def amend(self, old: list[str], new: list[str]) -> None:
        self.write(new)

    def remove(self) -> None:
        self._delete(_RUN)
        self._delete(_SWITCHES)

    def _read(self, subkey: str) -> object:
        try:
            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, rf"{WINDOWS_KEY}\{subkey}") as key:
                return winreg.QueryValueEx(key, self._name)[0]
        except OSError:
            return None

    def _delete(self, subkey: str) -> None:
        with (
            contextlib.suppress(FileNotFoundError),
            winreg.OpenKey(
                winreg.HKEY_CURRENT_USER, rf"{WINDOWS_KEY}\{subkey}", 0, winreg.KEY_SET_VALUE
            ) as key,
        ):
            winreg.DeleteValue(key, self._name)
