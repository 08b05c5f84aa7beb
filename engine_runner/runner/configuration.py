"""The settings in force, and what follows from them: the gateway's port and the expected model."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from msgspec import Struct, structs

from engine_runner.launch.plan import Planner
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.library import MoveModels, ResumeDownloads, RollBackEngine, UpgradeEngine
from engine_runner.protocol.operation import Operation
from engine_runner.protocol.serving import Served
from engine_runner.protocol.setup import ApplySetup
from engine_runner.protocol.snapshot import Notice
from engine_runner.runner.listener import LoopbackListener
from engine_runner.storage.document import Document
from engine_runner.storage.settings import Settings
from engine_runner.storage.settings_file import SettingsFile, SettingsRead, setting_name, setting_value
from engine_runner.system.paths import Paths

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2.0
_END_BY_WRITING = (ApplySetup, UpgradeEngine, RollBackEngine, MoveModels, ResumeDownloads)


class _PortOverride(Struct, frozen=True):
    """NINFER_PORT at the last start. It is kept because clients' configs point at it after a reboot too."""

    port: int | None = None


class Configuration:
    def __init__(
        self, paths: Paths, planner: Planner, gateway: LoopbackListener, changed: Callable[[], None]
    ) -> None:
        self.settings = Settings()
        self.expected: Served | None = None
        self.problem: Problem | None = None
        """A mistake in the file with no good settings to fall back on, or a port that is not to be had."""
        self.warnings: tuple[Notice, ...] = ()
        """Of a mistake in the file, while other settings are in force."""
        self._file = SettingsFile(paths)
        self._override = Document(paths.state / "port.json", _PortOverride)
        self._planner = planner
        self._gateway = gateway
        self._changed = changed
        self._lock = asyncio.Lock()

    @property
    def endpoint(self) -> str | None:
        return f"http://127.0.0.1:{self._gateway.port}/v1" if self._gateway.port else None

    async def load(self) -> Settings:
        """Read the file again, since the user may have edited it. Raises if no settings can be had."""
        async with self._lock:
            return await self._load()

    async def refresh(self) -> None:
        """Like `load`, but a failure only shows in the snapshot. Also works out the model again."""
        async with self._lock:
            self.expected = None
            try:
                await self._load()
            except (TrayError, OSError):
                return

    async def change(self, values: Mapping[str, object]) -> Settings:
        checked = {
            setting_name(name): setting_value(setting_name(name), value) for name, value in values.items()
        }
        async with self._lock:
            try:
                if "port" in checked:  # first, so that a port that is refused is not stored
                    await self._gateway.listen(checked["port"])
                await asyncio.to_thread(self._file.change, checked)
                if "port" in checked:
                    await self._set_override(None)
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
        task = asyncio.create_task(self._follow_edits())
        try:
            yield
        finally:
            task.cancel()

    async def override_port(self, port: int | None) -> None:
        async with self._lock:
            if port:
                await self._gateway.listen(port)
            await self._set_override(port)

    async def _set_override(self, port: int | None) -> None:
        await asyncio.to_thread(self._override.update, lambda old: structs.replace(old, port=port))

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

    def _read(self) -> tuple[SettingsRead, _PortOverride]:
        reading = self._file.examine()
        if reading.mistake is None:
            try:
                self._file.remember(reading.settings)
            except (TrayError, OSError) as error:  # a full disk must not keep good settings from use
                log.warning("No copy of the settings was kept: %s", error)
        return reading, self._override.read()

    async def _load(self) -> Settings:
        try:
            reading, override = await asyncio.to_thread(self._read)
        except (TrayError, OSError) as error:
            self.problem, self.warnings = problem_from(error), ()
            self._changed()
            raise
        settings, self.warnings = reading.settings, reading.warnings
        if settings != self.settings or self.expected is None:
            self.expected = await asyncio.to_thread(self._expect, settings)
        self.settings = settings
        try:
            await self._gateway.listen(override.port or settings.port)
            self.problem = None
        except TrayError as error:
            self.problem = error.problem
        self._changed()
        return settings

    def _expect(self, settings: Settings) -> Served | None:
        try:
            return self._planner.expect(settings) if settings.configured else None
        except (TrayError, OSError):
            return None  # the next start reports it
