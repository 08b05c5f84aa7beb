"""Remembers across a shutdown whether the engine was wanted.

An engine that was serving comes back asleep; after Stop or Quit, it stays stopped.
A pause that the user began lasts through a shutdown too.
"""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from engine_runner.engine.state import State, Want
from engine_runner.formats.document import Document
from engine_runner.protocol.snapshot import Pause
from engine_runner.system.paths import Paths

log = logging.getLogger(__name__)


class _Resume(Struct, frozen=True):
    wanted: bool = False
    pause: Pause | None = None


class ResumeFlag:
    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "resume.json", _Resume, is_cache=True)
        self._writer: ThreadPoolExecutor | None = ThreadPoolExecutor(1)  # one thread keeps the order
        self._stored = self._document.read()

    def first_state(self) -> State:
        want: Want = "sleeping" if self._stored.wanted else "stopped"
        return State(pause=self._stored.pause, after_pause=want) if self._stored.pause else State(want)

    def follow(self, state: State) -> None:
        resume = _Resume(state.wanted, state.pause if state.pause and not state.pause.program else None)
        if self._writer and resume != self._stored:
            self._stored = resume
            self._writer.submit(self._write, resume)

    def forget(self) -> None:
        self.follow(State())

    async def close(self) -> None:
        """Finish writing, and ignore what comes later: a shutdown's stop is not the user's."""
        writer, self._writer = self._writer, None
        if writer:
            await asyncio.to_thread(writer.shutdown)

    def _write(self, resume: _Resume) -> None:
        try:
            self._document.write(resume)
        except OSError:
            log.exception("%s could not be written", self._document.path)
