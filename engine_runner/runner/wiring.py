"""Wires the runner's parts together, and takes them apart in the right order."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from functools import partial

from engine_runner.engine.attempt import LaunchServices
from engine_runner.engine.local import Engine
from engine_runner.engine.questions import engine_session
from engine_runner.engine.resume import ResumeFlag
from engine_runner.engine.routines import CardWait, keeping_time
from engine_runner.formats.log_file import log_path
from engine_runner.gateway.server import Gateway
from engine_runner.launch.container import launch
from engine_runner.launch.orphans import Orphans
from engine_runner.launch.plan import Planner
from engine_runner.library.stores import Stores
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.control import Contact, runner_id
from engine_runner.protocol.conversations import AgentOpened
from engine_runner.protocol.lifecycle import AnswerNow, CancelRequest, Quit
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.runner.active_machine import ActiveMachine, ShownFeed
from engine_runner.runner.awake import keeping_awake
from engine_runner.runner.configuration import Configuration, follow_log_level
from engine_runner.runner.control_api import ControlApi, Router
from engine_runner.runner.engine_view import DamageWatch, EngineView
from engine_runner.runner.forwarding import Forwarder
from engine_runner.runner.gateway_port import GatewayPort
from engine_runner.runner.handlers import agents, conversations, housekeeping, library, lifecycle, profiles
from engine_runner.runner.handlers.machines import MachineSwitch
from engine_runner.runner.handlers.services import Services
from engine_runner.runner.jobs import Jobs
from engine_runner.runner.listener import LoopbackListener
from engine_runner.runner.model_switch import ModelSwitch
from engine_runner.runner.monitoring import Monitoring
from engine_runner.storage.conversation_index import ConversationIndex
from engine_runner.storage.migrations import migrate
from engine_runner.system.memory import GiveBackWhenQuiet
from engine_runner.system.paths import Paths
from engine_runner.system.processes import process_tree
from engine_runner.turns.hints import agent_opened
from engine_runner.turns.hurrying import answer_now
from engine_runner.turns.model_queue import ModelQueue
from engine_runner.turns.pipeline import Pipeline
from engine_runner.turns.turn import OpenTurns


@asynccontextmanager
async def running(paths: Paths, finished: asyncio.Event) -> AsyncIterator[Contact]:
    """A whole runner, reachable through the contact. A Quit sets `finished`."""
    await asyncio.to_thread(migrate, paths)
    feed = SnapshotFeed(Snapshot(state="stopped", runner_pid=os.getpid()))
    shown, jobs = ShownFeed(feed), Jobs(feed)
    router = Router(jobs)
    configuration, planner = Configuration(paths), Planner(paths)
    index, resume = ConversationIndex(paths), ResumeFlag(paths)
    proof = secrets.token_urlsafe(32)
    orphans = Orphans(paths)
    await asyncio.to_thread(orphans.end_any)
    feed.listen(lambda snapshot: orphans.follow(snapshot.engine_pid))

    async with AsyncExitStack() as stack, AsyncExitStack() as inner:
        http = await inner.enter_async_context(engine_session())
        open_turns = OpenTurns()
        monitor = await inner.enter_async_context(aclosing(Monitoring(router, paths, feed, open_turns)))
        engine_log, spawn = log_path(paths, "engine"), partial(launch, paths)
        launching = LaunchServices(
            configuration.load,
            planner,
            monitor,
            http,
            engine_log,
            index,
            lambda fields: turns.swapper.read_tokens(fields),
            spawn,
        )
        engine = Engine(launching, resume.first_state())
        stores = Stores(paths)
        models = ModelSwitch(engine, configuration, feed, stores, planner)
        inner.push_async_callback(models.close)
        active = ActiveMachine(feed, shown, engine)
        model_queue = ModelQueue(engine, models, open_turns)
        inner.push_async_callback(model_queue.close)
        turns: Pipeline = Pipeline(
            active, engine, model_queue, open_turns, lambda: configuration.settings, feed
        )
        inner.push_async_callback(turns.warmer.forget)
        gateway = Gateway(active, turns.answer, lambda: configuration.settings, lambda: shown.snapshot)
        for_clients = LoopbackListener(gateway.handle)
        inner.push_async_callback(for_clients.close)
        port = GatewayPort(paths, configuration, for_clients)
        services = Services(stores, configuration, feed, engine, port, models, planner)
        machines = MachineSwitch(active, services, http, runner_id(proof), monitor)
        open_turns.listen(machines.follow_turn)
        spare_memory = stack.enter_context(closing(GiveBackWhenQuiet()))
        open_turns.listen(lambda _: spare_memory.note_work())
        forwarder = Forwarder(active, machines, configuration, port, router)
        control = ControlApi(router, shown, forwarder.call, partial(gateway.handle, trusted=True), proof)
        for_control = LoopbackListener(control.handle)
        stack.push_async_callback(for_control.close)  # last, so that a Quit gets its answer

        configuration.listeners += [
            follow_log_level,
            engine.expect,
            models.follow,
            DamageWatch(paths, feed).look,
        ]
        port.listeners.append(active.show_own_problem)
        engine.supervisor.listen(EngineView(feed, configuration, port, engine).publish)
        engine.supervisor.listen(lambda: resume.follow(engine.state))
        reload_token = partial(gateway.reload_token, paths)
        await reload_token()
        await configuration.refresh()
        await machines.open(router)

        async def wind_down() -> None:
            await resume.close()
            feed.update(closing=True)
            await jobs.close()
            await machines.close()
            await engine.supervisor.close()

        async def quit_runner(_: Quit) -> None:
            resume.forget()
            try:
                await wind_down()
            finally:
                finished.set()

        def card_holder() -> str | None:
            own = process_tree(pid) if (pid := feed.snapshot.engine_pid) else ()
            return planner.card_holder(configuration.settings, engine.supervisor.caller, own)

        async def cancel_request(request: CancelRequest) -> None:
            open_turns.cancel(request.number)

        async def read_head(request: AgentOpened) -> None:
            if active.is_this_computer:
                turns.warmer.take_hint(agent_opened(request.agent))

        async def hurry(_: AnswerNow) -> None:
            await answer_now(open_turns, http)

        router.serve(quit_runner, cancel_request, hurry, read_head)
        router.serve(turns.texts.switch, turns.texts.listed, turns.texts.read)
        monitor.on_history_cleared.append(turns.texts.forget)
        lifecycle.attach(router, services, monitor.refresh)
        conversations.attach(router, services, index, turns.warmer.forget)
        housekeeping.attach(router, services, jobs, reload_token)
        card = CardWait(engine.supervisor, feed, card_holder)
        for feature in (
            configuration.following_edits(),
            keeping_time(engine.supervisor, lambda: configuration.settings, card),
            keeping_awake(shown),
            profiles.attach(router, services),
            agents.attach(router, services, shown),
            library.attach(router, services),
        ):
            await inner.enter_async_context(feature)
        inner.push_async_callback(wind_down)

        await for_control.listen(0)
        assert for_control.port
        yield Contact(os.getpid(), for_control.port, control.secret, proof)
