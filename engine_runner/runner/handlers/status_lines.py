"""Keeps the files that the agents' status lines print, for those agents that were connected with one."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from engine_runner.agents.connections import Connections
from engine_runner.agents.described.agent import DescribedAgent
from engine_runner.agents.known import AGENTS
from engine_runner.agents.status_lines import StatusLines, lines_folder, write_lines
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.background import alongside
from engine_runner.system.paths import Paths

_PAUSE_SECONDS = 0.5
"""The agents look once a second."""


class StatusLineKeeper:
    def __init__(self, paths: Paths, feed: SnapshotFeed) -> None:
        self._paths = paths
        self._feed = feed
        self._folder = lines_folder(paths.state)
        self._clients: tuple[str, ...] = ()
        self._status_lines = StatusLines()
        self._lines: dict[str, str] = {}
        self._has_changed = asyncio.Event()

    async def look_at_connections(self) -> None:
        self._clients = await asyncio.to_thread(self._clients_with_a_line)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._feed.listen(self._on_snapshot)
        try:
            async with alongside(self._write_changes()):
                yield
        finally:
            await asyncio.to_thread(write_lines, self._folder, {}, {})

    def _clients_with_a_line(self) -> tuple[str, ...]:
        clients: list[str] = []
        for agent in AGENTS.values():
            if isinstance(agent, DescribedAgent) and agent.row.status_line_shell:
                connections = Connections(self._paths, agent)
                with contextlib.suppress(TrayError, OSError):  # following the engine reports that
                    found = map(connections.find, connections.folders())
                    if any(each and each.choices.progress for each in found):
                        clients += agent.clients
        return tuple(clients)

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        lines = self._status_lines.after(snapshot.activity, self._clients) if self._clients else {}
        if lines != self._lines:
            self._lines = lines
            self._has_changed.set()

    async def _write_changes(self) -> None:
        """The first round clears what a runner that crashed has left."""
        await self.look_at_connections()
        written: dict[str, str] = {}
        while True:
            lines = self._lines
            await asyncio.to_thread(write_lines, self._folder, lines, written)
            written = lines
            await asyncio.sleep(_PAUSE_SECONDS)
            await self._has_changed.wait()
            self._has_changed.clear()
