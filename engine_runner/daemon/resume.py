"""An engine that was serving when the machine shut down comes back asleep; after Stop or Quit, stopped."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from engine_runner.storage.document import Document
from engine_runner.system.paths import Paths

log = logging.getLogger(__name__)


class _Resume(Struct, frozen=True):
    wanted: bool = False


class ResumeFlag:
    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "resume.json", _Resume)
        self._writer: ThreadPoolExecutor | None = ThreadPoolExecutor(1)  # one thread keeps the order
        self.wanted = self._document.read().wanted

    def set(self, wanted: bool) -> None:
        if self._writer and wanted != self.wanted:
            self.wanted = wanted
            self._writer.submit(self._write, wanted)

    async def close(self) -> None:
        """Finish writing, and ignore what comes later: a shutdown's stop is not the user's."""
        writer, self._writer = self._writer, None
        if writer:
            await asyncio.to_thread(writer.shutdown)

    def _write(self, wanted: bool) -> None:
        try:
            self._document.write(_Resume(wanted))
        except OSError:
            log.exception("%s could not be written", self._document.path)
