"""Press Ctrl-C in another process's console. A helper process, as that means giving up one's own console."""

import sys
import time

from engine_runner.system.windows import api

assert sys.platform == "win32"

_CTRL_C, _WHOLE_CONSOLE = 0, 0
_SECONDS_BETWEEN_PRESSES = 0.4


def press(pid: int, presses: int) -> bool:
    api.FreeConsole()
    if not api.AttachConsole(pid):
        return False
    api.SetConsoleCtrlHandler(None, True)  # We are in that console now, and would be hit too.
    for count in range(presses):
        if count:
            time.sleep(_SECONDS_BETWEEN_PRESSES)
        if not api.GenerateConsoleCtrlEvent(_CTRL_C, _WHOLE_CONSOLE):
            return False
    return True


def main(arguments: list[str]) -> int:
    pid, presses = map(int, arguments)
    return 0 if press(pid, presses) else 1
