"""Another machine's runner, reached over SSH or in WSL. It does the work; this passes things on."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar, cast

import aiohttp
import msgspec
from msgspec import structs

from engine_runner.machines.base import OtherMachine
from engine_runner.machines.reach.link import Link, from_machine, linked
from engine_runner.machines.reach.shells import shell_for
from engine_runner.protocol.advice import Action
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.codes import Code
from engine_runner.protocol.control import PROOF_HEADER, PROTOCOL_HEADER, runner_id
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.machines import MachineSpec
from engine_runner.protocol.operation import PROTOCOL_VERSION, Caller, CallersOperation, Job, Operation
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.background import alongside

R = TypeVar("R")

_LONGEST_DELAY_SECONDS = 30.0
_THIS_RUNNERS_VARIABLES = ("NINFER_PORT", "NINFER_HOST", "NINFER_TRAY_")
_NOTHING_SERVED = Served(family="other", model_id="", model_name="", context_tokens=0, max_output_tokens=0)


class RemoteBackend(OtherMachine):
    def __init__(
        self,
        spec: MachineSpec,
        caller: Caller,
        changed: Callable[[], None],
        http: aiohttp.ClientSession,
        own_id: str,
    ) -> None:
        super().__init__(spec, caller, changed, _LONGEST_DELAY_SECONDS)
        self.latest = Snapshot(state="starting")
        self._http = http
        self._own_id = own_id
        self._link: Link | None = None
        self._news = asyncio.Event()
        self._demand = asyncio.Event()
        self._lost = Problem(
            Code.CONNECTION_LOST,
            f"The connection to {spec.name} was lost.",
            "NInfer Tray is connecting again.",
        )

    def view(self, own: Snapshot) -> Snapshot:
        return self.seen_from_here(self.latest)

    def seen_from_here(self, far: Snapshot) -> Snapshot:
        behind = (runner_id(self._link.contact.proof), *far.machine.runners) if self._link else ()
        return structs.replace(
            far,
            error=far.error and from_machine(self.spec.name, far.error),
            jobs=tuple(map(self.own_job, far.jobs)),
            machine=structs.replace(far.machine, runners=behind),
        )

    def own_job(self, job: Job) -> Job:
        return structs.replace(job, id=f"{self.spec.name}:{job.id}")

    def far_job_id(self, job_id: str) -> str | None:
        name, _, far_id = job_id.partition(":")
        return far_id if far_id and name == self.spec.name else None

    async def call(self, request: Operation[R]) -> R:
        return cast(R, msgspec.json.decode(await self.pass_on(request), type=request.result_type()))

    async def begin(self, request: Operation[Any]) -> Job:
        job = msgspec.json.decode(await self.pass_on(request), type=Job)
        # A client takes a job that is not in the next snapshot for one that has long ended.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                while all(known.id != job.id for known in self.latest.jobs):
                    await self._news.wait()
        return self.own_job(job)

    async def pass_on(self, request: Operation[Any]) -> bytes:
        """The reply as it came."""
        link = await self._linked()
        if isinstance(request, CallersOperation):
            request = structs.replace(request, caller=caller_there(request.caller, link.caller))
        async with self._ask(link, f"/operations/{request.operation}", msgspec.json.encode(request)) as reply:
            return await reply.read()

    async def _linked(self) -> Link:
        await self.connection.require()
        if self._link is None:
            raise TrayError.of(self._lost)
        return self._link

    async def _lease(self) -> Lease:
        link = await self._linked()
        served = self.latest.served or _NOTHING_SERVED  # then that runner refuses the request, and says why
        return Lease(link.url, link.contact.secret, served, nearest=False, lost=self._lost)

    def _demand_changed(self) -> None:
        self._demand.set()

    async def _hold(self, wanted: bool) -> None:
        shell = await asyncio.to_thread(shell_for, self.spec, self.caller)
        # Somebody's Quit over there is not undone until somebody here needs the engine.
        async with (
            linked(shell, start=wanted or not self.latest.closing) as link,
            alongside(self._pass_on_watching(link)),
        ):
            try:
                await self._follow(link)
            finally:
                self._link = None
        if self.latest.closing:
            raise TrayError(
                Code.RUNNER_NOT_RUNNING,
                f"NInfer Tray on {self.spec.name} has quit.",
                Action("Start it again.", "start"),
            )
        raise TrayError.of(self._lost)

    async def _follow(self, link: Link) -> None:
        async with self._ask(link, "/snapshots", None) as reply:
            pending = b""
            async for piece in reply.content.iter_any():
                *lines, pending = (pending + piece).split(b"\n")
                if lines:
                    self._take(link, msgspec.json.decode(lines[-1], type=Snapshot))

    def _take(self, link: Link, snapshot: Snapshot) -> None:
        if self._own_id in (runner_id(link.contact.proof), *snapshot.machine.runners):
            raise TrayError(
                Code.MACHINE_CIRCLE,
                f"{self.spec.name} leads back to this NInfer Tray.",
                Action(
                    "Name another machine, or have that one use its own engine.",
                    f"machines run {self.spec.name} -- machines use local",
                ),
            )
        self.latest = snapshot
        self._news.set()
        self._news.clear()
        if self._link:
            self._changed()
        else:
            self._link = link
            self.connection.established()

    async def _pass_on_watching(self, link: Link) -> None:
        """That runner keeps its card's figures live for as long as a second, watching stream is open."""

        async def watch() -> None:
            with contextlib.suppress(TrayError):
                async with self._ask(link, "/snapshots?watching", None) as reply:
                    async for _ in reply.content.iter_any():
                        pass

        while True:
            await self._until_watched(True)
            async with alongside(watch()):
                await self._until_watched(False)

    async def _until_watched(self, watched: bool) -> None:
        while self.watched != watched:
            self._demand.clear()
            await self._demand.wait()

    @asynccontextmanager
    async def _ask(self, link: Link, path: str, body: bytes | None) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Authorization": f"Bearer {link.contact.secret}", PROTOCOL_HEADER: str(PROTOCOL_VERSION)}
        method = "GET" if body is None else "POST"
        try:
            async with self._http.request(method, link.url + path, data=body, headers=headers) as reply:
                if reply.headers.get(PROOF_HEADER) != link.contact.proof:
                    raise TrayError.of(self._lost)
                if reply.status != 200:
                    problem = msgspec.json.decode(await reply.read(), type=Problem)
                    raise TrayError.of(from_machine(self.spec.name, problem))
                yield reply
        except aiohttp.ClientError:
            raise TrayError.of(self._lost) from None


def caller_there(here: Caller, login: Caller) -> Caller:
    """The login's own PATH, proxies and folder, with the engine's options that were asked for here."""
    options = {
        name: value
        for name, value in here.variables.items()
        if name.upper().startswith("NINFER_") and not name.upper().startswith(_THIS_RUNNERS_VARIABLES)
    }
    return Caller(login.variables | options, login.folder)
