"""The settings in force, and what follows from them: the gateway's port and the expected model."""

import asyncio
from collections.abc import Callable, Mapping

from msgspec import Struct, structs

from engine_runner.daemon.listener import LoopbackListener
from engine_runner.engines.contract import Planner
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.serving import Served
from engine_runner.storage.document import Document
from engine_runner.storage.settings import Settings
from engine_runner.storage.settings_file import SettingsFile, setting_name, setting_value
from engine_runner.system.paths import Paths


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
        """A mistake in the file, or a port that is not to be had."""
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
        """Read the file again, since the user may have edited it. Raises on a mistake in it."""
        async with self._lock:
            return await self._load()

    async def refresh(self) -> None:
        """Like `load`, but a mistake only shows in the snapshot. Also works out the model again."""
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

    async def override_port(self, port: int | None) -> None:
        async with self._lock:
            if port:
                await self._gateway.listen(port)
            await self._set_override(port)

    async def _set_override(self, port: int | None) -> None:
        await asyncio.to_thread(self._override.update, lambda old: structs.replace(old, port=port))

    async def _load(self) -> Settings:
        try:
            settings, override = await asyncio.to_thread(lambda: (self._file.read(), self._override.read()))
        except (TrayError, OSError) as error:
            self.problem = problem_from(error)
            self._changed()
            raise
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
