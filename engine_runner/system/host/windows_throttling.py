"""Keeping processes at full speed. Windows may slow those that have no window, to save power."""

import ctypes
import sys
import threading
from ctypes import wintypes

from engine_runner.system.host import win32

assert sys.platform == "win32"

_SET_INFORMATION = 0x200
_POWER_THROTTLING = 4
_EXECUTION_SPEED, _IGNORE_TIMER_RESOLUTION = 0x1, 0x4
_COMPLETION_PORT_OF_JOB = 7
_NEW_PROCESS = 6
_NO_FILE, _FOREVER = -1, 0xFFFFFFFF


def opt_out(pid: int) -> None:
    """Where Windows refuses, the process runs as it would have."""
    if not (process := win32.OpenProcess(_SET_INFORMATION, False, pid)):
        return
    # A mechanism that is named and not set is off. Windows 10 refuses a request that names the second.
    for mechanisms in (_EXECUTION_SPEED | _IGNORE_TIMER_RESOLUTION, _EXECUTION_SPEED):
        state = win32.PowerThrottling(version=1, named=mechanisms, on=0)
        if win32.SetProcessInformation(process, _POWER_THROTTLING, ctypes.byref(state), ctypes.sizeof(state)):
            break
    win32.CloseHandle(process)


class JobAtFullSpeed:
    """Opts out each process that joins a job, as the engine may be a wrapper's child or grandchild."""

    def __init__(self, job: int) -> None:
        self._port = win32.checked(win32.CreateIoCompletionPort(_NO_FILE, None, 0, 1))
        link = win32.JobCompletionPort(port=self._port)
        win32.SetInformationJobObject(job, _COMPLETION_PORT_OF_JOB, ctypes.byref(link), ctypes.sizeof(link))
        threading.Thread(target=self._follow, name="full speed", daemon=True).start()

    def close(self) -> None:
        """Call it once."""
        win32.PostQueuedCompletionStatus(self._port, 0, 0, None)

    def _follow(self) -> None:
        message, key, pid = wintypes.DWORD(), ctypes.c_size_t(), ctypes.c_size_t()
        news = (ctypes.byref(message), ctypes.byref(key), ctypes.byref(pid))
        while win32.GetQueuedCompletionStatus(self._port, *news, _FOREVER) and message.value:
            if message.value == _NEW_PROCESS:
                opt_out(pid.value)
        win32.CloseHandle(self._port)
