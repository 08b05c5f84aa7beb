"""The settings in force: read, written and announced. What follows from them is for the listeners."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.library import MoveModels, ResumeDownloads, RollBackEngine, UpgradeEngine
from engine_runner.protocol.operation import Operation
from engine_runner.protocol.setup import ApplySetup
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.settings import Settings
from engine_runner.storage.settings_file import SettingsFile, SettingsRead, setting_name, setting_value
from engine_runner.system.background import alongside
from engine_runner.system.paths import Paths

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2.0
_WAIT_FOR_EDITOR_SECONDS = 0.25
_END_BY_WRITING = (ApplySetup, UpgradeEngine, RollBackEngine, MoveModels, ResumeDownloads)


class Configuration:
    def __init__(self, paths: Paths) -> None:
        self.settings = Settings()
        self.problem: Problem | None = None
        """A mistake in the file, with no good settings to fall back on."""
        self.warnings: tuple[Notice, ...] = ()
        """Of a mistake in the file, while other settings are in force."""
        self.listeners: list[Callable[[Settings], Awaitable[None]]] = []
        """Awaited in turn after each reading, also one that failed."""
        self.checks: list[Callable[[Mapping[str, Any]], Awaitable[None]]] = []
        """Each may refuse a change before it is stored."""
        self._file = SettingsFile(paths)
        self._lock = asyncio.Lock()

    async def load(self) -> Settings:
        """Read the file again, since the user may have edited it. Raises if no settings can be had."""
        async with self._lock:
            return await self._load()

    async def refresh(self) -> None:
        """Like `load`, but a failure only shows in the snapshot."""
        with contextlib.suppress(TrayError, OSError):
            await self.load()

    async def change(self, values: Mapping[str, object]) -> Settings:
        checked = {
            setting_name(name): setting_value(setting_name(name), value) for name, value in values.items()
        }
        async with self._lock:
            try:
                for check in self.checks:
                    await check(checked)
                await asyncio.to_thread(self._file.change, checked)
            finally:
                settings = await self._load()
            return settings

    async def admit(self, request: Operation[Any]) -> None:
        """Refuse long work before it begins, if a mistake in the file would make its last step fail."""
        if isinstance(request, _END_BY_WRITING):
            reading = await asyncio.to_thread(self._file.examine)
            if reading.mistake:
                raise TrayError.of(reading.mistake)

    @contextlib.asynccontextmanager
    async def following_edits(self) -> AsyncIterator[None]:
        """So that an open window's warning comes and goes with the mistake."""
        async with alongside(self._follow_edits()):
            yield

    async def _follow_edits(self) -> None:
        loaded = seen = None
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            with contextlib.suppress(TrayError, OSError):
                status = await asyncio.to_thread(self._file.path.stat)
                before, seen = seen, (status.st_mtime_ns, status.st_size)
                if seen == before != loaded:  # at rest: an editor may empty the file before it writes
                    loaded = seen
                    await self.load()

    def _read(self) -> SettingsRead:
        reading = self._file.examine()
        defaults = Settings()
        has_lost_every_value = reading.settings == defaults and self.settings != defaults
        if has_lost_every_value:  # an editor empties the file before it writes
            time.sleep(_WAIT_FOR_EDITOR_SECONDS)
            reading = self._file.examine()
        if reading.mistake is None:
            try:
                self._file.remember(reading.settings)
            except (TrayError, OSError) as error:  # a full disk must not keep good settings from use
                log.warning("No copy of the settings was kept: %s", error)
        return reading

    async def _load(self) -> Settings:
        try:
            reading = await asyncio.to_thread(self._read)
            self.settings, self.warnings, self.problem = reading.settings, reading.warnings, None
        except (TrayError, OSError) as error:
            self.problem, self.warnings = problem_from(error), ()
            raise
        finally:
            for listener in self.listeners:
                await listener(self.settings)
        return self.settings


async def follow_log_level(settings: Settings) -> None:
    """Set how much the runner's log tells. Libraries stay quiet, since they may quote a request."""
    logging.getLogger("engine_runner").setLevel(settings.log_level.upper())
