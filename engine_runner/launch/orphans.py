"""An engine outlives its runner if its guardian was killed first. The next runner ends it."""

import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor

import psutil
from msgspec import Struct

from engine_runner.formats.document import Document
from engine_runner.system.paths import Paths
from engine_runner.system.processes import ends_within, kill_tree

log = logging.getLogger(__name__)
_CLOCK_SLACK_SECONDS = 1.0


class _Process(Struct, frozen=True):
    pid: int = 0
    created: float = 0
    """Tells it from a later process with its id."""


class Orphans:
    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.run / "engine.json", _Process, is_cache=True)
        self._writer = ThreadPoolExecutor(1)
        self._pid: int | None = None

    def follow(self, pid: int | None) -> None:
        if pid and pid != self._pid:
            self._pid = pid
            self._writer.submit(self._record, pid)

    def end_any(self) -> None:
        """Blocks until it has let go of the card."""
        with contextlib.suppress(psutil.Error, OSError):
            last = self._document.read()
            engine = psutil.Process(last.pid) if last.pid else None
            if engine and abs(engine.create_time() - last.created) < _CLOCK_SLACK_SECONDS:
                log.warning("Ending process %d, an engine that an earlier runner left behind", last.pid)
                for pid in kill_tree(last.pid):
                    ends_within(pid, 5)

    def _record(self, pid: int) -> None:
        with contextlib.suppress(psutil.Error, OSError):
            self._document.write(_Process(pid, psutil.Process(pid).create_time()))
