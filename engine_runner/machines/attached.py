"""A server that somebody else runs. It is watched and relayed to, and never stopped."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import aiohttp
import msgspec
from msgspec import structs

from engine_runner.engine.questions import AUTHORITIES
from engine_runner.machines.base import OtherMachine
from engine_runner.machines.failing import FailedTurns
from engine_runner.machines.probe import Described, Figures, Server
from engine_runner.machines.reach.forward import Forward, accepts, forwarded
from engine_runner.machines.reach.shells import Ssh
from engine_runner.machines.specs import host_and_port, is_loopback
from engine_runner.monitor.tracker import Reading, Tracker
from engine_runner.protocol.advice import Action
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.machines import MachineSpec, MachineStatus
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.snapshot import EngineState, Notice, Snapshot
from engine_runner.protocol.turn_report import TurnReport
from engine_runner.system.ports import LOOPBACK

_CHECK_SECONDS = 5.0


class AttachedBackend(OtherMachine):
    def __init__(
        self,
        spec: MachineSpec,
        caller: Caller,
        changed: Callable[[], None],
        http: aiohttp.ClientSession,
        read_key: Callable[[], str],
    ) -> None:
        """`read_key` may block."""
        super().__init__(spec, caller, changed, 30.0 if spec.ssh else _CHECK_SECONDS)
        self.stopped = False
        """The gateway refuses requests."""
        self.described: Described | None = None
        self.reading = Reading()
        self._http = http
        self._read_key = read_key
        self._key: str | None = None
        self._server: Server | None = None
        self._forward: Forward | None = None
        self._failure: asyncio.Future[TrayError] | None = None
        self._demand = asyncio.Event()
        self._failed_turns = FailedTurns()

    def view(self, own: Snapshot) -> Snapshot:
        served = self.described.served if self.described else None
        on_this_computer = not self.spec.ssh and is_loopback(self.spec.url or "")
        failing = None if self.stopped else self._failed_turns.problem(self.spec.name)
        state: EngineState = "failed" if failing else "ready"
        if self.stopped:
            state = "stopping" if self.leases else "stopped"
        return Snapshot(
            state=state,
            error=failing,
            served=served,
            model_id=served.model_id if served else None,
            context_tokens=served.context_tokens if served else None,
            decode_tok_s=own.decode_tok_s,
            prefill_tok_s=own.prefill_tok_s,
            activity=own.activity,
            gpus=own.gpus if on_this_computer else (),
            open_requests=self.leases,
            notices=self._notices(),
            machine=MachineStatus(capabilities=self.spec.capabilities),
        )

    def set_stopped(self, stopped: bool) -> None:
        self.stopped = stopped
        self._failed_turns = FailedTurns()
        self._demand_changed()
        self._changed()

    def follow_turn(self, turn: TurnReport) -> None:
        """Hear of a turn that has just begun or ended."""
        if turn.ended is not None:
            self._failed_turns = self._failed_turns.after(turn)
            self._changed()

    async def check(self) -> None:
        """Raises TrayError unless the server is there now. It costs one connection and no request."""
        await self.connection.require()
        server, failure = self._server, self._failure
        try:
            if self._forward:
                self._forward.require_open()
            if server and not await accepts(*host_and_port(server.url)):
                raise server.unreachable()
        except TrayError as error:
            if failure and not failure.done():
                failure.set_result(error)
                with contextlib.suppress(TimeoutError):  # so that the snapshot agrees with this error
                    await asyncio.wait_for(self.connection.next_outcome(), 1)
            raise

    async def _lease(self) -> Lease:
        if self.stopped:
            raise TrayError(
                Code.ENGINE_STOPPED,
                f"Requests to {self.spec.name} are stopped.",
                Action("Start them again.", "start"),
            )
        await self.check()
        lost = Problem(
            Code.CONNECTION_LOST,
            f"The connection to {self.spec.name} was lost before the answer was whole.",
            "Check that the server still runs, and send it again.",
        )
        if not (self._server and self.described):
            raise TrayError.of(lost)
        return Lease(self._server.url, self._server.key, self.described.served, lost=lost)

    def _demand_changed(self) -> None:
        self._demand.set()

    def _notices(self) -> tuple[Notice, ...]:
        if not (self.described and self.described.context_assumed):
            return ()
        name, tokens = self.spec.name, self.described.served.context_tokens
        hint = Action(
            "Add the server again, with the same address and its context size.",
            f"machines add {name} --replace --context N",
        )
        title = f"{name} does not report its context size, so clients are told {tokens:,} tokens."
        return (Notice.advising(Code.CONTEXT_ASSUMED, title, hint, "warning"),)

    async def _hold(self, wanted: bool) -> None:
        if urlsplit(self.spec.url or "").scheme == "https":
            await asyncio.to_thread(AUTHORITIES.load_default_certs)
        if self._key is None:
            self._key = await asyncio.to_thread(self._read_key)
        url = self.spec.url or ""
        async with contextlib.AsyncExitStack() as stack:
            if self.spec.ssh:
                ssh = await asyncio.to_thread(Ssh, self.spec, self.caller)
                self._forward = await stack.enter_async_context(forwarded(ssh, *host_and_port(url)))
                url = f"http://{LOOPBACK}:{self._forward.port}{urlsplit(url).path}"
            self._failure = asyncio.get_running_loop().create_future()
            try:
                await self._watch(Server(self._http, self.spec, url, self._key), self._failure)
            except TrayError:
                if self._forward:
                    self._forward.require_open()  # ssh knows the better cause
                raise
            finally:
                self._server, self._forward, self._failure, self.reading = None, None, None, Reading()

    async def _watch(self, server: Server, failure: asyncio.Future[TrayError]) -> None:
        """Goes on until the server fails. It may be restarted with another model between two looks."""
        seen, figures = None, None
        try:
            while True:
                model = await server.model()
                if (entry := {**model, "created": None}) != seen:  # some make that up for each answer
                    self.described, self._server = await server.describe(model), server
                    seen = entry
                    self._failed_turns = FailedTurns()
                    if figures:
                        figures.cancel()
                    figures = asyncio.create_task(self._follow_figures(server, self.described))
                    self.connection.established()
                if (await asyncio.wait([failure], timeout=_CHECK_SECONDS))[0]:
                    raise failure.result()
                if self._forward:
                    self._forward.require_open()
        finally:
            if figures:
                figures.cancel()

    async def _follow_figures(self, server: Server, described: Described) -> None:
        """Asks only while a request is open or somebody looks, so that an idle server is left in peace."""
        while figures := described.figures:
            self._show(Tracker(1).read(time.time()), figures)
            while not self._in_demand:
                self._demand.clear()
                await self._demand.wait()
            tracker, reader = Tracker(described.served.concurrency), figures.reader()
            while self._in_demand:
                with contextlib.suppress(TrayError, msgspec.DecodeError, UnicodeDecodeError):
                    if self._forward:
                        self._forward.require_open()
                    status, page = await server.get(figures.path)
                    for event in reader.read(page, time.time()) if status == 200 else ():
                        tracker.feed(event)
                self._show(tracker.read(time.time(), self.leases), figures)
                await asyncio.sleep(reader.interval_seconds)

    @property
    def _in_demand(self) -> bool:
        return bool(self.leases) or (self.watched and not self.stopped)

    def _show(self, reading: Reading, figures: Figures) -> None:
        if not figures.counts_prefill:
            activity = reading.activity and structs.replace(reading.activity, prefill=None)
            reading = Reading(reading.decode_tok_s, None, activity)
        self.reading = reading
        self._changed()
