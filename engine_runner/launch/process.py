"""An engine that runs as a child process."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from engine_runner.formats.text import abridge
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.serving import StopRecipe
from engine_runner.system.host import ProcessTree, host

T = TypeVar("T")

_MAX_LINE_BYTES = 16 * 1024
_LAST_LINES = 400
"""Enough to hold a failure and the usage text that some builds print after it."""


class EngineProcess:
    """A running process tree whose output is always being drained: an unread pipe freezes NInfer."""

    def __init__(self, tree: ProcessTree, secret: str, on_line: Callable[[str], None]) -> None:
        self._tree = tree
        self._secret = secret
        self._on_line = on_line
        self._lines: deque[str] = deque(maxlen=_LAST_LINES)
        self.pid = tree.pid
        self.cause: Problem | None = None
        """Why it ended, where the launcher knows better than the log; set by `kill`."""
        self.exit_code = _on_own_thread(tree.wait)
        self._silent = _on_own_thread(self._drain)

    @classmethod
    async def spawn(
        cls,
        argv: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        secret: str,
        on_line: Callable[[str], None],
    ) -> "EngineProcess":
        """`on_line` is called on the reading thread, with `secret` blanked out."""
        try:
            tree = await asyncio.to_thread(host.spawn_tree, argv, environment, folder)
        except OSError as error:
            raise TrayError.of(host.explain_spawn_error(Path(argv[0]), error)) from error
        return cls(tree, secret, on_line)

    async def set_stop_event(self, name: str) -> bool:
        return await asyncio.to_thread(self._tree.set_stop_event, name)

    async def interrupt(self, recipe: StopRecipe) -> None:
        await asyncio.to_thread(self._tree.interrupt, recipe)

    async def wait_gone(self, seconds: float) -> bool:
        """A wrapper script can exit before its engine, so the output must have closed too."""
        ends: list[asyncio.Future[Any]] = [self.exit_code, self._silent]
        _, pending = await asyncio.wait(ends, timeout=seconds)
        return not pending

    async def kill(self) -> tuple[str, ...]:
        """End whatever is left, wait until it has let go of the GPU, and give its last lines."""
        await asyncio.to_thread(self._tree.kill)
        await asyncio.wait([self.exit_code], timeout=60)
        await self.wait_gone(5)
        return tuple(self._lines)

    def _drain(self) -> None:
        with self._tree.output as output:
            while raw := output.readline(_MAX_LINE_BYTES):
                line = self._text(raw)
                self._on_line(line)
                while not raw.endswith(b"\n") and (raw := output.readline(_MAX_LINE_BYTES)):
                    self._on_line(piece := self._text(raw))
                    # Joined again, since a cause can lie across the end of a piece.
                    line = abridge((line + piece).replace(self._secret, "<key>"), _MAX_LINE_BYTES)
                self._lines.append(line)

    def _text(self, raw: bytes) -> str:
        return raw.decode(errors="replace").rstrip("\r\n").replace(self._secret, "<key>")


def _on_own_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """For waits as long as the engine's life, which would otherwise use up the shared pool."""
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def run() -> None:
        result = work()
        with contextlib.suppress(RuntimeError):  # the runner is already on its way out
            loop.call_soon_threadsafe(future.set_result, result)

    threading.Thread(target=run, daemon=True, name=work.__name__).start()
    return future
