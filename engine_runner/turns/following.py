"""Tells `EngineCache` of each launch of this computer's engine, and whether that began with a saved cache."""

import contextlib

from engine_runner.engine.local import Engine
from engine_runner.protocol.codes import Code
from engine_runner.turns.engine_cache import EngineCache


class LaunchFollower:
    def __init__(self, engine: Engine, cache: EngineCache) -> None:
        self._engine = engine
        self._cache = cache
        self._launch: int | None = None
        self._file_written: int | None = None
        """When the cache file had last been written as that launch began."""
        engine.supervisor.listen(self._follow)

    def _follow(self) -> None:
        launch, lease = self._engine.supervisor.launch, self._engine.direct()
        if not (launch and launch.plan and lease) or lease.launch == self._launch:
            return
        written = None
        with contextlib.suppress(OSError):
            written = launch.plan.cache_file.stat().st_mtime_ns if launch.plan.cache_file else None
        is_refused = any(notice.code == Code.CONVERSATIONS_COLD for notice in launch.plan.notices)
        # A launch that crashed has left the file as it found it.
        is_restored = written not in (None, self._file_written) and not is_refused
        self._launch = lease.launch
        self._file_written = written
        self._cache.follow((lease.url, lease.launch), lease.served, is_restored=is_restored)
