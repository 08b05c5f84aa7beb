"""One run of the engine, from its plan to its last process.

An attempt plans the command, starts the process, waits until it answers, serves (with any suspends in
between), saves, and stops it. At every step the process may die or the supervisor may call it off, so each
wait is a race against those ends. Whatever happens, the supervisor hears `Exited` exactly once.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar
from urllib.parse import quote

import aiohttp
from msgspec import structs

from engine_runner.engine.questions import asking, wait_until_ready
from engine_runner.engine.saving import Saving, discard_saved
from engine_runner.engine.state import BecameReady, Died, Event, Exited, Paused, State, Suspended, WakePutOff
from engine_runner.engine.watchdog import Watchdog
from engine_runner.families.base import LaunchPlan, Listening
from engine_runner.families.failures import Diagnosis, diagnose
from engine_runner.families.questions import chat_request
from engine_runner.families.saving import Ask, ReadTokens, SaverServices
from engine_runner.formats.log_file import LogWriter
from engine_runner.launch.crowding import CardHeld
from engine_runner.launch.plan import Planner
from engine_runner.launch.process import EngineProcess
from engine_runner.launch.sizing import under_windows
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.request import CHAT
from engine_runner.protocol.serving import LoadProgress, Served
from engine_runner.protocol.snapshot import Notice, Pause, SaveReport
from engine_runner.storage.conversation_index import ConversationIndex
from engine_runner.storage.settings import Settings
from engine_runner.system.ports import free_port
from engine_runner.system.processes import process_tree

log = logging.getLogger(__name__)
T = TypeVar("T")
_GRACE_ONCE_SAVED_SECONDS = 60.0
"""With nothing left to write, an engine that has not heard the request to stop is not worth minutes."""
_RESIDENCY_SECONDS = 120
_TRIES_WHILE_BUSY = 20
_PAUSES_BEFORE_RESUMING_AGAIN = (0.25, 1.0, 4.0)
_ONE_TOKEN_SECONDS = 30
_TRIES_OF_A_PASSING_FAILURE = 3
"""Such as a port that another program took before the engine could open it."""
Spawn = Callable[
    [Sequence[str], Mapping[str, str], Path, str, Callable[[str], None]], Awaitable[EngineProcess]
]


class EngineWatcher(Protocol):
    """Follows each launch. Called on the event loop, except for `line`."""

    def launched(self, plan: LaunchPlan, pid: int) -> None: ...

    def line(self, text: str) -> None:
        """A line of the engine's output, on the thread that reads it."""

    def ready(self, served: Served) -> None: ...

    def exited(self) -> None: ...

    async def catch_up(self) -> None:
        """Read the last launch's remaining reports, before the next one empties their file."""

    def progress_count(self) -> int:
        """A count that rises whenever the engine reports progress on a request."""


class Owner(Protocol):
    """The supervisor, as an attempt sees it."""

    state: State

    def post(self, event: Event) -> None: ...

    def announce(self) -> None: ...


@dataclass(frozen=True)
class LaunchServices:
    load_settings: Callable[[], Awaitable[Settings]]
    planner: Planner
    watcher: EngineWatcher
    http: aiohttp.ClientSession
    log_path: Path
    index: ConversationIndex
    read_tokens: ReadTokens
    spawn: Spawn = EngineProcess.spawn


class Attempt:
    def __init__(
        self,
        number: int,
        caller: Caller,
        services: LaunchServices,
        owner: Owner,
    ) -> None:
        self.settings: Settings | None = None
        """Those that it was planned from."""
        self.plan: LaunchPlan | None = None
        self.pid: int | None = None
        self.load = LoadProgress("Preparing")
        self.served: Served | None = None
        self.watchdog: Watchdog | None = None
        self.saving: Saving | None = None
        """Set once the engine is ready, if its build saves conversations."""
        self.is_saving = False
        self.save_report: SaveReport | None = None
        self._number = number
        self._caller = caller
        self._services = services
        self._owner = owner
        self._starts_cold = owner.state.starts_cold
        self._saves = True
        self._discards_since: float | None = None
        self._orders: asyncio.Queue[Literal["suspend", "wake"]] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._told_to_end: asyncio.Future[None] = self._loop.create_future()
        self._found_dead: asyncio.Future[Problem] = self._loop.create_future()
        self._listening = asyncio.Event()
        self._log = LogWriter(services.log_path)
        self._task = asyncio.create_task(self._run())

    def suspend(self) -> None:
        self._orders.put_nowait("suspend")

    def wake(self) -> None:
        self.load = LoadProgress("Waking")
        self._orders.put_nowait("wake")

    def discard_cache(self, saved_since: float) -> None:
        """Save nothing at the end, and then delete what was saved from that time on."""
        self._saves = False
        earlier = saved_since if self._discards_since is None else self._discards_since
        self._discards_since = min(earlier, saved_since)

    def end(self, *, saving: bool = True) -> None:
        """Cut off any running requests, and stop the engine."""
        self._saves = self._saves and saving
        if not self._told_to_end.done():
            self._told_to_end.set_result(None)
            if self.watchdog:
                # Some builds would finish these requests first, and llama.cpp saves no slot that is in use.
                self.watchdog.dismiss(cut=True)
                self.watchdog.conclude(None)

    async def _run(self) -> None:
        try:
            outcome = await self._plan_and_serve()
        except CardHeld as held:
            log.info("Launch %d waits, since %s holds the card", self._number, held.program)
            if not self._told_to_end.done():
                self._owner.post(Paused(Pause(program=held.program, for_memory=True)))
            outcome = Exited(self._number, None)
        except Exception as error:
            if not isinstance(error, TrayError):
                log.exception("The launch failed")
            outcome = Exited(self._number, problem_from(error))
        if self.plan and self._discards_since is not None:
            try:
                await asyncio.to_thread(discard_saved, self.plan, self._discards_since)
            except OSError:
                log.exception("A saved conversation could not be deleted")
        if outcome.cause:
            log.warning("Launch %d ended: %s", self._number, outcome.cause.title)
        self._owner.post(outcome)
        if self.watchdog:
            self.watchdog.conclude(outcome.cause)

    async def _plan_and_serve(self) -> Exited:
        await self._services.watcher.catch_up()
        settings = self.settings = await self._services.load_settings()
        plan = await self._plan(settings)
        if self._starts_cold:
            await asyncio.to_thread(discard_saved, plan)
        for tries_left in reversed(range(_TRIES_OF_A_PASSING_FAILURE)):
            if self._told_to_end.done():
                return Exited(self._number, None)
            process, lines = await self._run_process(plan, settings)
            known = await asyncio.to_thread(diagnose, lines, was_ready=self.served is not None)
            if self.served or not (known and known.signature.retry and tries_left):
                break
            log.warning("Trying the start again: %s", known.problem.title)
            if known.problem.code == Code.ENGINE_PORT_BUSY:  # otherwise the plan keeps what step-down found
                plan = await self._plan(settings)
        if self.saving and self.save_report:
            self.save_report = await asyncio.to_thread(self.saving.saver.conclude, self.save_report)
        return await self._explain_exit(plan, process, lines, known)

    async def _plan(self, settings: Settings) -> LaunchPlan:
        self.plan = await asyncio.to_thread(self._services.planner.plan, settings, self._caller, free_port())
        return self.plan

    async def _explain_exit(
        self, plan: LaunchPlan, process: EngineProcess, lines: tuple[str, ...], known: Diagnosis | None
    ) -> Exited:
        if self._told_to_end.done():
            return Exited(self._number, None)
        # The watchdog can be quicker than a crashing process, whose own words say more.
        if self._found_dead.done() and not known:
            return Exited(self._number, structs.replace(self._found_dead.result(), details=lines[-10:]))
        code = process.exit_code.result() if process.exit_code.done() else 1
        cause = process.cause or await asyncio.to_thread(plan.explain_exit, code, lines, self.served)
        smaller = self.served is None and await asyncio.to_thread(
            self._services.planner.step_down, plan, lines
        )
        return Exited(self._number, cause, smaller)

    async def _run_process(
        self, plan: LaunchPlan, settings: Settings
    ) -> tuple[EngineProcess, tuple[str, ...]]:
        """Run the engine. Gives its process once nothing of it is left, and its last lines."""
        stamp = time.strftime("%Y-%m-%d %H:%M:%S")
        await asyncio.to_thread(self._log.write, f"--- {stamp} starting {plan.argv[0]}\n")
        try:
            process = await self._services.spawn(
                plan.argv, plan.environment, plan.folder, plan.key, lambda line: self._on_line(plan, line)
            )
            try:
                await self._serve(plan, process, settings)
            finally:
                self._withdraw()
                lines = await process.kill()
                self._services.watcher.exited()
        finally:
            self._log.close()
        return process, lines

    async def _serve(self, plan: LaunchPlan, process: EngineProcess, settings: Settings) -> None:
        services = self._services
        self.pid = process.pid
        services.watcher.launched(plan, process.pid)
        self._show(LoadProgress("Starting the engine"))
        gone: list[asyncio.Future[Any]] = [process.exit_code, self._found_dead]
        self.served = await _unless(self._get_ready(plan), [*gone, self._told_to_end])
        if self.served is None:
            return  # no build stops cleanly while it loads, and it has nothing to save yet
        try:
            await asyncio.to_thread(services.planner.confirm, plan, self.served)
            await asyncio.to_thread(services.index.opened, self.saving.saver.store if self.saving else None)
        except OSError:
            log.exception("What this start learned could not be saved")
        services.watcher.ready(self.served)
        await _unless(self._serve_or_suspend(plan, self.served, settings), [*gone, self._told_to_end])
        if not self._saves:
            return
        if self.saving and not any(end.done() for end in gone):
            self.is_saving = True
            self._owner.announce()
            self.save_report = await _unless(self.saving.save(), gone)
        if not any(end.done() for end in gone):
            if self.watchdog:  # a stopping engine closes its port long before it has saved all
                self.watchdog.close()
            await self._stop_cleanly(plan, process)

    async def _serve_or_suspend(self, plan: LaunchPlan, served: Served, settings: Settings) -> None:
        """Serve, and suspend or wake when told to. An engine that will not do either is ended."""
        services = self._services
        ask, model = asking(services.http, plan.url, plan.key), f"/v1/models/{quote(served.model_id)}"
        basis = await asyncio.to_thread(services.planner.basis, settings) if plan.suspends else None

        async def generates() -> bool:
            status, _ = await ask("POST", CHAT, _ONE_TOKEN_SECONDS, chat_request(served, "Hi", max_tokens=1))
            return status == 200

        while True:
            self.watchdog = Watchdog(
                services.http,
                plan.url,
                settings.stall_seconds,
                services.watcher.progress_count,
                self._on_death,
                generates,
            )
            self._owner.post(BecameReady(self._number, plan.suspends))
            await self._orders.get()
            self.watchdog.close()  # a held suspend answers its health check with 503
            # Held during a pause, or a stop would take the card back from the game in order to save.
            if not await _once_idle(
                ask, f"{model}/suspend", {"auto_resume": self._owner.state.pause is None}
            ):
                break
            self._owner.post(Suspended(self._number))
            settings = await self._wait_for_wake()
            is_outdated = basis != await asyncio.to_thread(services.planner.basis, settings)
            if is_outdated or not await _resume(ask, f"{model}/resume"):
                break
        self.end()

    async def _wait_for_wake(self) -> Settings:
        """Wait for an order to wake that finds room on the card. Gives the settings of that moment."""
        while True:
            await self._orders.get()
            settings = await self._services.load_settings()
            holder = await asyncio.to_thread(self._card_holder, settings)
            if holder is None:
                return settings
            self._owner.post(WakePutOff(self._number, Pause(program=holder, for_memory=True)))

    def _card_holder(self, settings: Settings) -> str | None:
        """Asked only where Windows drives the card. Elsewhere a wake into a full card fails by itself."""
        if not (under_windows() and self.pid):
            return None
        return self._services.planner.card_holder(settings, self._caller, process_tree(self.pid))

    async def _get_ready(self, plan: LaunchPlan) -> Served:
        served = await wait_until_ready(self._services.http, plan, self._listening)
        if plan.store:
            self._show(LoadProgress("Restoring conversations"))
            quota_bytes = int((self.settings or Settings()).saved_slots_gb * 10**9)
            ask = asking(self._services.http, plan.url, plan.key)
            services = SaverServices(ask, self._services.read_tokens, quota_bytes)
            saving = Saving(plan.family.saver(services, plan.store))
            await saving.saver.open()
            self.saving = saving
        return served

    def _on_death(self, cause: Problem) -> None:
        log.warning("The engine is dead though its process lives: %s", cause.title)
        self._found_dead.set_result(cause)
        self._owner.post(Died(self._number))

    def _withdraw(self) -> None:
        """Take the engine out of service, since clearing its process away can take seconds."""
        self.is_saving = False
        self._owner.post(Died(self._number))
        if self.watchdog:
            self.watchdog.close()
        if self.saving:
            self.saving.close()

    async def _stop_cleanly(self, plan: LaunchPlan, process: EngineProcess) -> None:
        """Ask the engine to stop, in the gentlest way that it hears, and give it time to."""
        recipe = plan.stop
        asked = recipe.event is not None and await process.set_stop_event(recipe.event)
        if not asked and recipe.route:
            url, limit = plan.url + recipe.route.path, aiohttp.ClientTimeout(total=3)
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with self._services.http.post(
                    url, headers=recipe.route.headers, timeout=limit
                ) as reply:
                    asked = reply.ok
        if not asked:
            await process.interrupt(recipe)
        grace = recipe.grace_seconds
        if self.save_report and not self.save_report.refused:
            grace = min(grace, _GRACE_ONCE_SAVED_SECONDS)
        if not await process.wait_gone(grace):
            log.warning("The engine did not stop within %.0f s; ending it by force", grace)

    def _on_line(self, plan: LaunchPlan, line: str) -> None:
        self._log.write(line + "\n")
        try:
            self._services.watcher.line(line)
            meaning = None if self.served else plan.family.read_line(line)
        except Exception:  # whatever the engine prints, its pipe must go on being drained
            log.exception("A line of the engine's output could not be read")
            return
        if isinstance(meaning, Listening):
            self._loop.call_soon_threadsafe(self._listening.set)
        elif isinstance(meaning, Notice):
            self._loop.call_soon_threadsafe(self._warn, plan, meaning)
        elif meaning:
            self._loop.call_soon_threadsafe(self._show, meaning)

    def _warn(self, plan: LaunchPlan, notice: Notice) -> None:
        self.plan = replace(plan, notices=(*plan.notices, notice))
        self._owner.announce()

    def _show(self, progress: LoadProgress) -> None:
        self.load = progress
        self._owner.announce()


async def _once_idle(ask: Ask, path: str, body: object) -> bool:
    """Post to the engine, again while a dropped request still keeps it busy. Gives whether it agreed."""
    for _ in range(_TRIES_WHILE_BUSY):
        status, _ = await ask("POST", path, _RESIDENCY_SECONDS, body)
        if status != 409:
            break
        await asyncio.sleep(0.25)
    return status == 200


async def _resume(ask: Ask, path: str) -> bool:
    """Have the engine take the card back. Gives whether it did.

    It keeps its conversations through a failure, and a game that has just ended is slow to free its memory.
    """
    for pause in _PAUSES_BEFORE_RESUMING_AGAIN:
        if await _once_idle(ask, path, {}):
            return True
        log.warning("The engine could not resume; trying again in %.1f s", pause)
        await asyncio.sleep(pause)
    return await _once_idle(ask, path, {})


async def _unless(work: Awaitable[T], ends: list[asyncio.Future[Any]]) -> T | None:
    """The work's result, or None if one of the ends comes first."""
    task = asyncio.ensure_future(work)
    await asyncio.wait([task, *ends], return_when=asyncio.FIRST_COMPLETED)
    if task.done():
        return task.result()
    task.cancel()
    return None
