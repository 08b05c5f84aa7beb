"""Keeps every connected agent's folder in step with what the engine serves."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import structs

from engine_runner.agents.base import Target
from engine_runner.agents.connections import Connections
from engine_runner.agents.known import AGENTS
from engine_runner.agents.omp.agent import OMP
from engine_runner.agents.omp.entry import OmpTarget
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.agents import FollowEngine, ThinkingLevel
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.services import Services
from engine_runner.runner.handlers.status_lines import StatusLineKeeper
from engine_runner.storage.settings import Settings

log = logging.getLogger(__name__)


class _Follower:
    def __init__(self, services: Services, feed: SnapshotFeed) -> None:
        self._services = services
        self._paths = services.stores.paths
        self._feed = feed
        self._connections = [Connections(self._paths, agent) for agent in AGENTS.values()]
        self._one_at_a_time = asyncio.Lock()
        self._seen: object = None
        self._thinking: ThinkingLevel | None = None
        self._due = asyncio.Event()
        self._closing = False
        self._drift: Notice | None = None

    def on_snapshot(self, snapshot: Snapshot) -> None:
        # Each start is also a good moment to look for drift.
        seen = (snapshot.served, snapshot.other_models, snapshot.endpoint, snapshot.state == "ready")
        if seen != self._seen:
            self._seen = seen
            self._due.set()

    async def on_settings(self, settings: Settings) -> None:
        if settings.thinking != self._thinking:
            self._thinking = settings.thinking
            self._due.set()

    async def run(self) -> None:
        while not self._closing or self._due.is_set():
            await self._due.wait()
            self._due.clear()
            try:
                await self.follow()
            except Exception:
                log.exception("An agent's settings could not follow the engine")

    def close(self) -> None:
        """`run` ends after one last look, so that a change just before a quit is not lost."""
        self._closing = True
        self._due.set()

    async def follow(self) -> None:
        async with self._one_at_a_time:
            snapshot = self._feed.snapshot
            if not (snapshot.served and snapshot.endpoint):
                return
            target = await asyncio.to_thread(Target.of, self._as_chosen(snapshot), self._paths)
            changed, drift = await asyncio.to_thread(self._follow_folders, target)
            if changed:
                self._feed.post(_followed(target, changed[0]))
            notice = _drifted(drift) if drift else None
            if notice is None:
                self._feed.withdraw(Code.OMP_DRIFTED)
            elif notice != self._drift:  # one that the user has dismissed stays away
                self._feed.post(notice)
            self._drift = notice

    def _as_chosen(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot with the model that the user has just chosen, while the old one finishes its turns.

        An agent at work sends its next request at once, and would have the old model loaded again.
        """
        if snapshot.state != "stopping" or snapshot.served is None:
            return snapshot
        model = self._services.configuration.settings.model
        for each in self._services.models.listing.servable.values():
            if each.selection.model == model and each.served.model_id != snapshot.served.model_id:
                return structs.replace(snapshot, served=each.served)
        return snapshot

    def _follow_folders(self, target: Target) -> tuple[list[str], list[tuple[str, str]]]:
        changed, drift = list[str](), list[tuple[str, str]]()
        for connections in self._connections:
            title = connections.agent.title
            for folder in connections.folders():
                try:
                    changed += [title] if connections.follow(folder, target) else []
                    drift += ((title, each) for each in connections.status(folder, target).drift)
                except (TrayError, OSError) as error:
                    drift.append((title, str(error)))
            try:
                connections.agent.announce(target)
            except (TrayError, OSError) as error:
                log.warning("%s's open sessions cannot be told what is served: %s", title, error)
        return changed, drift


def _followed(target: Target, agent: str) -> Notice:
    served = target.served
    advice = f"Reopen any {agent} that is running, and carry on the conversation."
    if agent == OMP.title:
        advice = f"An open {agent} follows by itself. Reopen any other agent that is running."
    return Notice(
        Code.OMP_FOLLOWED,
        f"{agent}'s settings now name {served.model_id} with {served.context_tokens:,} tokens of context, "
        f"at {target.endpoint}.",
        OmpTarget.like(target).size_warning() or advice,
    )


def _drifted(drift: list[tuple[str, str]]) -> Notice:
    more = f" There are {len(drift) - 1} more differences." if len(drift) > 1 else ""
    return Notice(
        Code.OMP_DRIFTED,
        f"{drift[0][0]}'s settings have drifted.",
        f"{drift[0][1]}{more} Connect again to fix them. An agent that the app opens stays local regardless.",
        "warning",
    )


@asynccontextmanager
async def attach(router: Router, services: Services, feed: SnapshotFeed) -> AsyncIterator[None]:
    follower = _Follower(services, feed)
    status_lines = StatusLineKeeper(services.stores.paths, feed)

    async def follow_now(_: FollowEngine) -> None:
        await services.configuration.refresh()
        await follower.follow()
        await status_lines.look_at_connections()

    router.serve(follow_now)
    feed.listen(follower.on_snapshot)
    services.configuration.listeners.append(follower.on_settings)
    follower.on_snapshot(feed.snapshot)
    task = asyncio.create_task(follower.run())
    try:
        async with status_lines.running():
            yield
    finally:
        follower.close()
        await task
