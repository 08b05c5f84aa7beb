"""A process tree on Windows: a Job Object that kills its members when our handle to it closes."""

import contextlib
import ctypes
import errno
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from engine_runner.protocol.serving import StopRecipe
from engine_runner.system.host import win32, windows_ctrl_c, windows_throttling
from engine_runner.system.host.windows_batch import batch_command, is_batch_file
from engine_runner.system.relaunch import worker_command

assert sys.platform == "win32"

KILL_ON_JOB_CLOSE = 0x2000
_DIE_ON_UNHANDLED_EXCEPTION = 0x400
_EXTENDED_LIMITS = 9
_CREATE_SUSPENDED = 0x4
_TERMINATE_SET_QUOTA_AND_RESUME = 0x1 | 0x100 | 0x800
_EVENT_MODIFY_STATE = 0x2
_NO_ERROR_DIALOGS = 0x1 | 0x2 | 0x8000
_SM_SHUTTINGDOWN = 0x2000


def create_job(flags: int) -> int:
    job = win32.checked(win32.CreateJobObject(None, None))
    limits = win32.JobLimits(flags=flags)
    try:
        win32.checked(
            win32.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        )
    except OSError:
        win32.CloseHandle(job)
        raise
    return job


class JobTree:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        command: str | Sequence[str] = argv
        program = None
        if is_batch_file(argv[0]):
            if not Path(argv[0]).is_file():
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), argv[0])
            shell = Path(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
            command, variables = batch_command(str(shell), argv)
            env = {**env, **variables}
        elif not argv[0].isascii() and Path(argv[0]).is_absolute():
            # NInfer dies of a non-ASCII argument, its own name included. Any program copes with a bare one.
            program, command = argv[0], [Path(argv[0]).name.encode("ascii", "replace").decode(), *argv[1:]]
        # Children inherit both settings. A missing DLL must be an exit code, not a dialog that nobody
        # answers; and whoever started us may have left Ctrl-C ignored.
        win32.SetErrorMode(_NO_ERROR_DIALOGS)
        win32.SetConsoleCtrlHandler(None, False)

        self._lock = threading.Lock()
        self._job: int | None = create_job(KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        self._full_speed = windows_throttling.JobAtFullSpeed(self._job)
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
        event = win32.OpenEvent(_EVENT_MODIFY_STATE, False, name)
        if not event:
            return False
        try:
            return bool(win32.SetEvent(event))
        finally:
            win32.CloseHandle(event)

    def interrupt(self, recipe: StopRecipe) -> None:
        # Popen keeps a handle to the process, so its id cannot pass to a stranger.
        if self._process.poll() is not None:
            return
        if win32.GetSystemMetrics(_SM_SHUTTINGDOWN):
            # No helper can start any more, and our own console no longer matters.
            windows_ctrl_c.press(self.pid, recipe.ctrl_c_presses)
            return
        # If the helper fails, the caller's grace period runs out and force follows.
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                worker_command(windows_ctrl_c.__name__, str(self.pid), str(recipe.ctrl_c_presses)),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                creationflags=subprocess.CREATE_NO_WINDOW,
                timeout=30,
            )

    def kill(self) -> None:
        with self._lock:
            if self._job is not None:
                win32.TerminateJobObject(self._job, 1)
                win32.CloseHandle(self._job)
                self._full_speed.close()
                self._job = None

    def _adopt_and_resume(self) -> None:
        process = win32.checked(win32.OpenProcess(_TERMINATE_SET_QUOTA_AND_RESUME, False, self._process.pid))
        try:
            win32.checked(win32.AssignProcessToJobObject(self._job, process))
            # The whole process, because Popen has already closed the handle of its first thread.
            if status := win32.NtResumeProcess(process):
                raise ctypes.WinError(win32.RtlNtStatusToDosError(status))
        finally:
            win32.CloseHandle(process)
