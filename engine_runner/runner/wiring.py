"""Wires the runner's parts together, and takes them apart in the right order."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from aiohttp import web

from engine_runner.engine.attempt import LaunchServices
from engine_runner.engine.backend import SupervisedBackend
from engine_runner.engine.questions import engine_session
from engine_runner.engine.supervisor import Supervisor
from engine_runner.gateway.server import Gateway
from engine_runner.launch.container import launch
from engine_runner.launch.plan import Planner
from engine_runner.protocol.control import Contact
from engine_runner.protocol.lifecycle import Quit
from engine_runner.protocol.link import runner_id
from engine_runner.protocol.operation import Operation
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.runner import monitoring
from engine_runner.runner.active_machine import ActiveMachine, ShownFeed
from engine_runner.runner.configuration import Configuration
from engine_runner.runner.control_api import ControlApi, Router
from engine_runner.runner.engine_view import EngineView
from engine_runner.runner.forwarding import Forwarder
from engine_runner.runner.handlers import agents, conversations, engine, housekeeping, library, profiles
from engine_runner.runner.handlers.machines import MachineServices, MachineSwitch
from engine_runner.runner.jobs import Jobs
from engine_runner.runner.listener import LoopbackListener
from engine_runner.runner.resume import ResumeFlag
from engine_runner.runner.routines import keeping_time
from engine_runner.runner.snapshots import SnapshotFeed
from engine_runner.storage.conversation_index import ConversationIndex
from engine_runner.storage.log_file import log_path
from engine_runner.storage.token_record import token_record
from engine_runner.system.paths import Paths


@asynccontextmanager
async def running(paths: Paths, finished: asyncio.Event) -> AsyncIterator[Contact]:
    """A whole runner, reachable through the contact. A Quit sets `finished`."""
    feed = SnapshotFeed(Snapshot(state="stopped", runner_pid=os.getpid()))
    shown = ShownFeed(feed)
    jobs = Jobs(feed)
    router = Router(jobs)
    planner = Planner(paths)
    index = ConversationIndex(paths)
    resume = ResumeFlag(paths)

    # The parts below refer to each other in a ring; these functions look them up when called.
    def changed() -> None:
        view.publish()
        resume.follow(supervisor.state)

    async def serve_client(request: web.BaseRequest) -> web.StreamResponse:
        return await gateway.handle(request)

    async def serve_runner(request: web.BaseRequest) -> web.StreamResponse:
        return await gateway.handle(request, trusted=True)

    async def perform(request: Operation[Any]) -> Any:
        return await forwarder.call(request)

    async def perform_here(request: Operation[Any]) -> Any:
        await configuration.admit(request)
        return await router.call(request)

    async def reload_token() -> None:
        gateway.accepted_hash = (await asyncio.to_thread(token_record(paths).read)).sha256

    async def wind_down() -> None:
        feed.update(closing=True)
        await jobs.close()
        await machines.close()
        await supervisor.close()

    async def quit_runner(_: Quit) -> None:
        resume.forget()
        try:
            await resume.close()
            await wind_down()
        finally:
            finished.set()

    async with AsyncExitStack() as stack:
        control = ControlApi(router, shown, perform, serve_runner)
        control_port, gateway_port = LoopbackListener(control.handle), LoopbackListener(serve_client)
        stack.push_async_callback(control_port.close)
        http = await stack.enter_async_context(engine_session())
        monitor = await stack.enter_async_context(monitoring.attach(router, paths=paths, feed=feed))
        stack.push_async_callback(gateway_port.close)

        configuration = Configuration(paths, planner, gateway_port, changed)
        services = LaunchServices(
            configuration.load,
            planner,
            monitor,
            http,
            log_path(paths, "engine"),
            index,
            partial(launch, paths),
        )
        supervisor = Supervisor(services, changed, resume.first_state())
        view = EngineView(feed, configuration, supervisor)
        backend = SupervisedBackend(supervisor, lambda: feed.snapshot)
        active = ActiveMachine(feed, shown, backend, monitor, lambda: configuration.problem)
        gateway = Gateway(active, http, active)
        machines = MachineSwitch(
            active,
            MachineServices(
                paths, feed, configuration, supervisor, http, runner_id(control.proof), monitor.show_attached
            ),
        )
        forwarder = Forwarder(active, machines, configuration, perform_here)
        await reload_token()
        await configuration.refresh()
        await machines.open(router)

        router.add(Quit, quit_runner)
        engine.attach(
            router,
            feed=feed,
            configuration=configuration,
            engine=supervisor,
            refresh_figures=monitor.refresh,
        )
        conversations.attach(
            router, configuration=configuration, planner=planner, index=index, supervisor=supervisor
        )
        housekeeping.attach(
            router,
            paths=paths,
            feed=feed,
            configuration=configuration,
            jobs=jobs,
            reload_token=reload_token,
        )
        for feature in (
            configuration.following_edits(),
            keeping_time(supervisor, lambda: configuration.settings),
            profiles.attach(router, paths=paths, configuration=configuration, feed=feed, planner=planner),
            agents.attach(router, paths=paths, configuration=configuration, feed=shown),
            library.attach(
                router,
                paths=paths,
                configuration=configuration,
                feed=feed,
                engine=supervisor,
                backend=backend,
            ),
        ):
            await stack.enter_async_context(feature)
        stack.push_async_callback(wind_down)
        stack.push_async_callback(resume.close)

        await control_port.listen(0)
        assert control_port.port
        yield Contact(os.getpid(), control_port.port, control.secret, control.proof)
