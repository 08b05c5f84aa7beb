"""Windows. The parts that call its API are imported on use, to keep `token` and `status` quick."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from engine_runner.protocol.errors import Problem
from engine_runner.system.host_base import ProcessTree
from engine_runner.system.windows import failures

assert sys.platform == "win32"

_ACCESS_DENIED, _SHARING_VIOLATION, _LOCK_VIOLATION = 5, 32, 33
_RENAME_PATIENCE_SECONDS = 30


class WindowsHost:
    no_window = subprocess.CREATE_NO_WINDOW

    def spawn_tree(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> ProcessTree:
        from engine_runner.system.windows.job import JobTree

        return JobTree(argv, env, cwd)

    def spawn_detached(self, argv: Sequence[str], cwd: Path, output: IO[bytes]) -> subprocess.Popen[bytes]:
        def spawn(flags: int) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                argv, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, creationflags=flags
            )

        # A hidden console rather than none: with none, every console program that it starts would open a
        # window, beginning with the real python.exe behind a virtual environment's launcher.
        try:
            return spawn(self.no_window | subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:  # The caller's job lets nothing leave it.
            return spawn(self.no_window)

    def explain_exit(self, code: int) -> Problem | None:
        return failures.explain_exit(code)

    def explain_spawn_error(self, program: Path, error: OSError) -> Problem:
        return failures.explain_spawn_error(program, error)

    def on_session_end(self, stop: Callable[[], None]) -> None:
        from engine_runner.system.windows.session import SessionWatcher

        SessionWatcher(stop)

    def restrict_to_owner(self, path: Path) -> None:
        from engine_runner.system.windows.acl import restrict_to_owner

        restrict_to_owner(path)

    def replace(self, source: Path, target: Path) -> None:
        deadline, pause = time.monotonic() + _RENAME_PATIENCE_SECONDS, 0.01
        while True:
            try:
                source.replace(target)
            except OSError as error:
                if not _may_pass(error, target) or time.monotonic() > deadline:
                    raise
                time.sleep(pause)
                pause = min(pause * 2, 0.5)
            else:
                return


def _may_pass(error: OSError, target: Path) -> bool:
    if error.winerror == _ACCESS_DENIED:
        # An open file is reported like this, but so are a folder and a read-only file in the way.
        return not target.exists() or (target.is_file() and os.access(target, os.W_OK))
    return error.winerror in (_SHARING_VIOLATION, _LOCK_VIOLATION)
