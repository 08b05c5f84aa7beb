"""Linux, WSL and macOS."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from engine_runner.protocol.advice import REPAIR_SETUP, Action, Advice
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.serving import StopRecipe

assert sys.platform != "win32"

# The guardian leads the engine's process group and holds the read end of a pipe. However the runner
# ends, the pipe closes and the guardian kills the group. PDEATHSIG would miss grandchildren.
_GUARDIAN = "trap '' HUP INT TERM; read _; kill -KILL 0"

_CRASH = Action("Update the NVIDIA driver, or try another build of the engine. See the engine's log.", "logs")
_SIGNALS: dict[int, tuple[str, str, Advice]] = {
    signal.SIGKILL: (
        Code.ENGINE_KILLED,
        "was killed",
        "The system does that when RAM runs out. Close other programs or pick a smaller profile. "
        "Under WSL, raise `memory` in .wslconfig.",
    ),
    signal.SIGTERM: (
        Code.ENGINE_KILLED,
        "was ended by another program",
        "If that was not you, a guard such as earlyoom may have found RAM short. Close other programs.",
    ),
    signal.SIGILL: (
        Code.UNSUPPORTED_CPU,
        "uses instructions that this processor lacks",
        "Install a build made for this processor.",
    ),
    signal.SIGBUS: (Code.DISK_FAULT, "could not read a mapped file", "Check the drive that holds the model."),
    signal.SIGSEGV: (Code.ENGINE_CRASHED, "crashed with a segmentation fault", _CRASH),
}


class _ProcessGroup:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        self._lock = threading.Lock()
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self._process = subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=self._guardian.pid,
            )
        except BaseException:
            self.kill()
            raise
        assert self._process.stdout is not None
        self.pid = self._process.pid
        self.output = self._process.stdout

    def wait(self) -> int:
        return self._process.wait()

    def set_stop_event(self, name: str) -> bool:
        return False

    def interrupt(self, recipe: StopRecipe) -> None:
        # The whole group, because a wrapper script may not pass the signal on.
        with self._lock:
            self._signal(signal.SIGTERM)

    def kill(self) -> None:
        with self._lock:
            self._signal(signal.SIGKILL)
            if self._guardian.returncode is None:
                self._guardian.communicate()

    def _signal(self, number: int) -> None:
        # Until the guardian is reaped its id, which is the group's, cannot pass to a stranger.
        if self._guardian.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guardian.pid, number)


class PosixHost:
    no_window = 0

    def spawn_tree(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> _ProcessGroup:
        return _ProcessGroup(argv, env, cwd)

    def spawn_detached(self, argv: Sequence[str], cwd: Path, output: IO[bytes]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            argv, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )

    def explain_exit(self, code: int) -> Problem | None:
        number = -code if code < 0 else code - 128  # the second is how a shell or Docker passes a signal on
        if number not in _SIGNALS:
            return None
        name, what, hint = _SIGNALS[number]
        return Problem.advising(name, f"The engine {what} ({signal.Signals(number).name}).", hint)

    def explain_spawn_error(self, program: Path, error: OSError) -> Problem:
        if not program.exists():
            return Problem.advising(
                Code.ENGINE_MISSING,
                f"The engine {program} is missing.",
                REPAIR_SETUP,
            )
        hints = {
            errno.EACCES: "Mark it as executable (chmod +x), or choose the server's executable itself.",
            errno.ENOENT: "The interpreter on its first line is missing, or the script has CRLF line ends.",
            errno.ENOEXEC: "It is not a program for this system. A script needs a #! line.",
        }
        return Problem.advising(
            Code.ENGINE_NOT_RUNNABLE,
            f"The engine {program} cannot be run: {error.strerror}.",
            hints.get(error.errno or 0, Action("Check the file, or run set-up to repair it.", "setup")),
        )

    def on_session_end(self, stop: Callable[[], None]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # respects nohup
                signal.signal(number, lambda *_: stop())

    def restrict_to_owner(self, path: Path) -> None:
        path.chmod(0o700 if path.is_dir() else 0o600)

    def replace(self, source: Path, target: Path) -> None:
        source.replace(target)
