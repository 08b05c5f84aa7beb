"""A process tree on Windows: a Job Object that kills its members when our handle to it closes."""

import contextlib
import ctypes
import errno
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from ctypes import wintypes
from pathlib import Path

from engine_runner.protocol.serving import StopRecipe
from engine_runner.system.commands import command_line, is_batch_file, run_command
from engine_runner.system.relaunch import worker_command
from engine_runner.system.windows import api, ctrl_c

assert sys.platform == "win32"
_SET_INFORMATION = 0x200
_POWER_THROTTLING = 4
_EXECUTION_SPEED, _IGNORE_TIMER_RESOLUTION = 0x1, 0x4
_COMPLETION_PORT_OF_JOB = 7
_NEW_PROCESS = 6
_NO_FILE, _FOREVER = -1, 0xFFFFFFFF
KILL_ON_JOB_CLOSE = 0x2000
_DIE_ON_UNHANDLED_EXCEPTION = 0x400
_EXTENDED_LIMITS = 9
_CREATE_SUSPENDED = 0x4
_TERMINATE_SET_QUOTA_AND_RESUME = 0x1 | 0x100 | 0x800
_EVENT_MODIFY_STATE = 0x2
_NO_ERROR_DIALOGS = 0x1 | 0x2 | 0x8000
_SM_SHUTTINGDOWN = 0x2000


# Keeping processes at full speed. Windows may slow those that have no window, to save power.


def opt_out(pid: int) -> None:
    """Where Windows refuses, the process runs as it would have."""
    if not (process := api.OpenProcess(_SET_INFORMATION, False, pid)):
        return
    # A mechanism that is named and not set is off. Windows 10 refuses a request that names the second.
    for mechanisms in (_EXECUTION_SPEED | _IGNORE_TIMER_RESOLUTION, _EXECUTION_SPEED):
        state = api.PowerThrottling(version=1, named=mechanisms, on=0)
        if api.SetProcessInformation(process, _POWER_THROTTLING, ctypes.byref(state), ctypes.sizeof(state)):
            break
    api.CloseHandle(process)


class JobAtFullSpeed:
    """Opts out each process that joins a job, as the engine may be a wrapper's child or grandchild."""

    def __init__(self, job: int) -> None:
        self._port = api.checked(api.CreateIoCompletionPort(_NO_FILE, None, 0, 1))
        link = api.JobCompletionPort(port=self._port)
        api.SetInformationJobObject(job, _COMPLETION_PORT_OF_JOB, ctypes.byref(link), ctypes.sizeof(link))
        threading.Thread(target=self._follow, name="full speed", daemon=True).start()

    def close(self) -> None:
        """Call it once."""
        api.PostQueuedCompletionStatus(self._port, 0, 0, None)

    def _follow(self) -> None:
        message, key, pid = wintypes.DWORD(), ctypes.c_size_t(), ctypes.c_size_t()
        news = (ctypes.byref(message), ctypes.byref(key), ctypes.byref(pid))
        while api.GetQueuedCompletionStatus(self._port, *news, _FOREVER) and message.value:
            if message.value == _NEW_PROCESS:
                opt_out(pid.value)
        api.CloseHandle(self._port)


def create_job(flags: int) -> int:
    job = api.checked(api.CreateJobObject(None, None))
    limits = api.JobLimits(flags=flags)
    try:
        api.checked(
            api.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        )
    except OSError:
        api.CloseHandle(job)
        raise
    return job


class JobTree:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        command: str | Sequence[str] = argv
        program = None
        if is_batch_file(argv[0]):
            if not Path(argv[0]).is_file():
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), argv[0])
            command, env = command_line(argv, env)
        elif not argv[0].isascii() and Path(argv[0]).is_absolute():
            # NInfer dies of a non-ASCII argument, its own name included. Any program copes with a bare one.
            program, command = argv[0], [Path(argv[0]).name.encode("ascii", "replace").decode(), *argv[1:]]
        # Children inherit both settings. A missing DLL must be an exit code, not a dialog that nobody
        # answers; and whoever started us may have left Ctrl-C ignored.
        api.SetErrorMode(_NO_ERROR_DIALOGS)
        api.SetConsoleCtrlHandler(None, False)

        self._lock = threading.Lock()
        self._job: int | None = create_job(KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        self._full_speed = JobAtFullSpeed(self._job)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.kill)
            # Suspended until it is in the job, so that no grandchild is born outside. A hidden console of
            # its own lets Ctrl-C reach this tree alone; a new process group would make it ignore Ctrl-C.
            self._process = on_failure.enter_context(
                subprocess.Popen(
                    command,
                    executable=program,
                    env=env,
                    cwd=cwd,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    creationflags=subprocess.CREATE_NO_WINDOW | _CREATE_SUSPENDED,
                )
            )
            on_failure.callback(self._process.kill)
            self._adopt_and_resume()
            on_failure.pop_all()
        assert self._process.stdout is not None
        self.pid = self._process.pid
        self.output = self._process.stdout

    def wait(self) -> int:
        return self._process.wait()

    def set_stop_event(self, name: str) -> bool:
        event = api.OpenEvent(_EVENT_MODIFY_STATE, False, name)
        if not event:
            return False
        try:
            return bool(api.SetEvent(event))
        finally:
            api.CloseHandle(event)

    def interrupt(self, recipe: StopRecipe) -> None:
        # Popen keeps a handle to the process, so its id cannot pass to a stranger.
        if self._process.poll() is not None:
            return
        if api.GetSystemMetrics(_SM_SHUTTINGDOWN):
            # No helper can start any more, and our own console no longer matters.
            ctrl_c.press(self.pid, recipe.ctrl_c_presses)
            return
        # If the helper fails, the caller's grace period runs out and force follows.
        run_command(worker_command(ctrl_c.__name__, str(self.pid), str(recipe.ctrl_c_presses)), seconds=30)

    def kill(self) -> None:
        with self._lock:
            if self._job is not None:
                api.TerminateJobObject(self._job, 1)
                api.CloseHandle(self._job)
                self._full_speed.close()
                self._job = None

    def _adopt_and_resume(self) -> None:
        process = api.checked(api.OpenProcess(_TERMINATE_SET_QUOTA_AND_RESUME, False, self._process.pid))
        try:
            api.checked(api.AssignProcessToJobObject(self._job, process))
            # The whole process, because Popen has already closed the handle of its first thread.
            if status := api.NtResumeProcess(process):
                raise ctypes.WinError(api.RtlNtStatusToDosError(status))
        finally:
            api.CloseHandle(process)
