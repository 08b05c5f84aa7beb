"""Everything that differs between Windows and POSIX."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from engine_runner.protocol.errors import Problem
from engine_runner.protocol.serving import StopRecipe


class ProcessTree(Protocol):
    """A child and all its descendants. None of them outlives this process, however it ends."""

    pid: int
    output: IO[bytes]
    """Standard output and standard error together."""

    def wait(self) -> int:
        """Block until the first process has exited, and give its exit code."""

    def set_stop_event(self, name: str) -> bool:
        """Set a named Windows event. False where there is none, or where access is denied."""

    def interrupt(self, recipe: StopRecipe) -> None:
        """Ask for a clean stop by signal. May block briefly."""

    def kill(self) -> None:
        """End every process in the tree and release its handles. Safe to repeat, from any thread."""


class Host(Protocol):
    no_window: int
    """`creationflags` for any console child, so that no window flashes."""

    def spawn_tree(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> ProcessTree:
        """Raises OSError when the program cannot be run."""

    def spawn_detached(self, argv: Sequence[str], cwd: Path, output: IO[bytes]) -> subprocess.Popen[bytes]:
        """Start a process that survives this one, its terminal and its job."""

    def explain_exit(self, code: int) -> Problem | None:
        """The meaning of an exit code that the system, not the program, chose."""

    def explain_spawn_error(self, program: Path, error: OSError) -> Problem:
        """Why `program` is missing or cannot be run."""

    def on_session_end(self, stop: Callable[[], None]) -> None:
        """Call `stop` on a termination signal, log-off or shutdown. Register from the main thread.

        `stop` returns at once and may be called on any thread. The process then exits by itself.
        """

    def restrict_to_owner(self, path: Path) -> None: ...

    def replace(self, source: Path, target: Path) -> None:
        """Rename over `target`, outwaiting a virus scanner that holds either file."""
