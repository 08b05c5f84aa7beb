"""Keeps the gateway on the port that the settings, or NINFER_PORT, name."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from engine_runner.formats.document import Document
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.runner.configuration import Configuration
from engine_runner.runner.listener import LoopbackListener
from engine_runner.storage.settings import Settings
from engine_runner.system.paths import Paths


class _PortOverride(Struct, frozen=True):
    """NINFER_PORT at the last start. It is kept because clients' configs point at it after a reboot too."""

    port: int | None = None


class GatewayPort:
    def __init__(self, paths: Paths, configuration: Configuration, listener: LoopbackListener) -> None:
        self.problem: Problem | None = None
        """Why clients cannot be served: the settings cannot be read, or the port is not to be had."""
        self.listeners: list[Callable[[Problem | None], None]] = []
        self._configuration = configuration
        self._listener = listener
        self._override = Document(paths.state / "port.json", _PortOverride, is_cache=True)
        self._moving = asyncio.Lock()
        configuration.checks.append(self._try_new_port)
        configuration.listeners.append(self._follow)

    @property
    def endpoint(self) -> str | None:
        return f"http://127.0.0.1:{self._listener.port}/v1" if self._listener.port else None

    def require(self) -> str:
        if self.problem:
            raise TrayError.of(self.problem)
        assert self.endpoint
        return self.endpoint

    async def override(self, port: int | None) -> None:
        async with self._moving:
            if port:
                await self._listener.listen(port)
            await asyncio.to_thread(self._override.update, lambda _: _PortOverride(port))

    async def _try_new_port(self, change: Mapping[str, Any]) -> None:
        if "port" in change:
            await self._listener.listen(change["port"])
            await self.override(None)

    async def _follow(self, settings: Settings) -> None:
        async with self._moving:
            try:
                if self._configuration.problem:
                    raise TrayError.of(self._configuration.problem)
                override = await asyncio.to_thread(self._override.read)
                await self._listener.listen(override.port or settings.port)
                self.problem = None
            except (TrayError, OSError) as error:
                self.problem = problem_from(error)
        for listener in self.listeners:
            listener(self.problem)
