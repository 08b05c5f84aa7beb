"""A command on another machine, with our end of its pipes."""

import contextlib
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from typing import IO

from engine_runner.machines.reach.shells import is_about_to_wait
from engine_runner.protocol.control import MARK
from engine_runner.system.host import host

_MAX_LINE_BYTES = 8 * 2**20
_EXIT_SECONDS = 5.0


class FarCommand:
    """Every method blocks. When this process ends, the input closes and so the command ends too."""

    def __init__(self, argv: Sequence[str], environment: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            argv,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            creationflags=host.no_window,
            start_new_session=True,  # away from any terminal, where a jump host would ask its questions
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr  # noqa: PT018
        self.input: IO[bytes] = self._process.stdin
        self.output: IO[bytes] = self._process.stdout
        self._said: deque[str] = deque(maxlen=60)
        self._errors = threading.Thread(target=self._drain, args=(self._process.stderr,), daemon=True)
        self._errors.start()

    @property
    def said(self) -> tuple[str, ...]:
        """The last lines, of either stream, that were not meant for us."""
        return tuple(self._said.copy())

    def send(self, content: bytes, *, last: bool = False) -> None:
        with contextlib.suppress(OSError, ValueError):  # it has ended, and will have said why
            self.input.write(content)
            self.input.flush()
            if last:
                self.input.close()

    def next_message(self) -> bytes | None:
        """The next line that bears our mark; None at the end of the output."""
        while line := self.output.readline(_MAX_LINE_BYTES):
            if line.startswith(MARK):
                return line.removeprefix(MARK).strip()
            self._note(line)
        return None

    def kill(self) -> None:
        self._process.kill()

    def finish(self) -> int:
        """Give it a moment to end by itself, and give its exit code."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        code = self._process.wait()
        self._errors.join(1)
        # Closing waits for any thread that is using the pipe, which a grandchild can keep open.
        threading.Thread(target=self._close_pipes, daemon=True).start()
        return code

    def _close_pipes(self) -> None:
        for pipe in (self.input, self.output):
            with contextlib.suppress(OSError):
                pipe.close()

    def _drain(self, errors: IO[bytes]) -> None:
        with errors:
            while line := errors.readline(4096):
                self._note(line)

    def _note(self, line: bytes) -> None:
        # wsl.exe writes its own messages in UTF-16 among the command's. Their ASCII is what gets matched.
        self._said.append(line[:4096].replace(b"\0", b"").decode(errors="replace").strip())
        if is_about_to_wait(line):
            self.kill()
