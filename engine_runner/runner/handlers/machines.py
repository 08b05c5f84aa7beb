"""Adding, removing and switching machines."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

from aiohttp import ClientSession
from msgspec import structs

from engine_runner.machines.attached import AttachedBackend
from engine_runner.machines.base import OtherMachine
from engine_runner.machines.reach.distributions import exact_name, list_distributions
from engine_runner.machines.reach.install import install
from engine_runner.machines.reach.link import run_there
from engine_runner.machines.reach.shells import FarShell, shell_for
from engine_runner.machines.remote import RemoteBackend
from engine_runner.machines.specs import (
    checked_key,
    checked_spec,
    host_and_port,
    is_loopback,
    travels_in_clear,
)
from engine_runner.monitor.tracker import Reading
from engine_runner.protocol import machines as operations
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import ChangeSettings, StopEngine
from engine_runner.protocol.machines import LOCAL, CommandResult, Distribution, MachineEntry, MachineSpec
from engine_runner.protocol.operation import Caller, Report
from engine_runner.protocol.serving import Served
from engine_runner.protocol.turn_report import TurnReport
from engine_runner.runner.active_machine import ActiveMachine
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.services import Services
from engine_runner.runner.monitoring import Monitoring
from engine_runner.storage.machines import MachineRecord, Machines, ServerKey, entries, machines_file

log = logging.getLogger(__name__)


class MachineSwitch:
    def __init__(
        self, active: ActiveMachine, services: Services, http: ClientSession, own_id: str, monitor: Monitoring
    ) -> None:
        self._active, self._services, self._paths = active, services, services.stores.paths
        self._http, self._own_id, self._monitor = http, own_id, monitor
        self._file = machines_file(self._paths)
        self._switching = asyncio.Lock()
        self._shown: tuple[Served | None, Reading] = (None, Reading())

    async def open(self, router: Router) -> None:
        """Takes up the stored choice without waiting for it: `token` must answer while a machine sleeps."""
        machines = await self._store(None)
        if record := machines.find(machines.active):
            self._activate(self._connect(record, Caller.current()))
        router.serve(self._list, self._add, self._remove, self._use, self._run, self._distributions)
        router.serve(self._install)

    async def close(self) -> None:
        if other := self._active.other:
            await self._leave(other, force=True)

    async def set_stopped(self, other: AttachedBackend, stopped: bool) -> None:
        other.set_stopped(stopped)
        await self._amend(other.spec.name, lambda record: structs.replace(record, stopped=stopped))

    def follow_turn(self, turn: TurnReport) -> None:
        if isinstance(self._active.other, AttachedBackend):
            self._active.other.follow_turn(turn)

    async def _list(self, _: operations.ListMachines) -> tuple[MachineEntry, ...]:
        return entries(await self._store(None))

    async def _add(self, request: operations.AddMachine) -> MachineEntry:
        spec = await asyncio.to_thread(_resolved, checked_spec(request.spec), request.caller)
        key, paths = checked_key(request.key, spec), self._paths
        if key and spec.url and travels_in_clear(spec.url) and not request.allow_plain_http:
            raise TrayError(
                Code.PLAIN_HTTP_KEY,
                f"The key and every prompt would cross the network to {spec.url} unencrypted.",
                "Anyone on the way could read them. Use https, or --ssh with the server's loopback address.",
            )
        self._refuse_own_gateway(spec)
        async with self._switching:
            old = (await self._store(None)).find(spec.name)
            if old and not request.replace:
                raise TrayError(
                    Code.MACHINE_EXISTS,
                    f"There is already a machine named {old.spec.name}.",
                    "Choose another name, or add --replace.",
                )
            spec = structs.replace(spec, name=old.spec.name) if old else spec
            preferred = self._services.configuration.settings.token_store
            same_server = old and old.spec.address == spec.address
            store = old.key_store if old and same_server else None
            if key:
                store = await asyncio.to_thread(ServerKey(paths, spec).write, key, preferred)
            record = MachineRecord(spec, store)
            machines = await self._store(lambda known: known.with_record(record))
            if old and old.key_store and (not same_server or old.key_store != store):
                await self._forget_key(old)
            if machines.active == spec.name:
                await self._reconnect(record, request.caller)
        return next(entry for entry in entries(machines) if entry.name == spec.name)

    async def _remove(self, request: operations.RemoveMachine) -> None:
        record = await self._record(request.name)
        if self._active.other and self._active.other.spec.name == record.spec.name:
            await self._use(operations.UseMachine(LOCAL))
        await self._store(lambda known: known.without(record.spec.name))
        await self._forget_key(record)

    async def _use(self, request: operations.UseMachine) -> None:
        async with self._switching:
            old, new = self._active.other, None
            if request.name.lower() != LOCAL:
                record = structs.replace(await self._record(request.name), stopped=False)
                self._refuse_own_gateway(record.spec)
                new = old if old and old.spec == record.spec else self._connect(record, request.caller)
                new.caller = request.caller
            try:
                if new:
                    await new.connection.require()
                    await self._settle_in(new)
                await self._store(
                    lambda known: structs.replace(known, active=new.spec.name if new else LOCAL)
                )
            except BaseException:
                if new and new is not old:
                    await new.connection.close()
                raise
            if new is old:
                return
            self._activate(new)
        # Outside the lock and shielded: waiting for a long turn must neither block nor be undone by Ctrl-C.
        force = request.force
        await asyncio.shield(self._leave(old, force) if old else self._services.engine.stop(force=force))

    async def _run(self, request: operations.RunOnMachine) -> CommandResult:
        return await run_there(await self._shell(request.name, request.caller), request.arguments)

    async def _install(self, request: operations.InstallOnMachine, report: Report) -> str:
        shell = await self._shell(request.name, request.caller)
        program = await install(shell, report)
        spec = checked_spec(structs.replace(shell.spec, program=program))
        async with self._switching:
            machines = await self._amend(spec.name, lambda record: structs.replace(record, spec=spec))
            if record := machines.find(spec.name) if machines.active == spec.name else None:
                await self._reconnect(record, request.caller)
        return program

    async def _distributions(self, request: operations.ListDistributions) -> tuple[Distribution, ...]:
        return await asyncio.to_thread(list_distributions, request.caller, look_inside=request.look_inside)

    def _connect(self, record: MachineRecord, caller: Caller) -> OtherMachine:
        spec = record.spec
        if spec.kind != "attached":
            return RemoteBackend(spec, caller, self._changed, self._http, self._own_id)

        def read_key() -> str:
            return ServerKey(self._paths, spec).require(record.key_store) if record.key_store else ""

        other = AttachedBackend(spec, caller, self._changed, self._http, read_key)
        other.stopped = record.stopped
        return other

    async def _reconnect(self, record: MachineRecord, caller: Caller) -> None:
        old = self._active.other
        self._activate(self._connect(record, caller))
        if old:
            await old.connection.close()

    async def _settle_in(self, other: OtherMachine) -> None:
        if isinstance(other, AttachedBackend):
            await self.set_stopped(other, False)
        elif isinstance(other, RemoteBackend) and other.spec.kind == "wsl":
            # WSL shares its loopback ports with Windows, where ours is taken.
            ours = self._services.configuration.settings.port
            if (await other.call(operations.ReadSettings())).get("port") == ours:
                await other.call(ChangeSettings({"port": ours + 1 if ours < 65535 else ours - 1}))

    async def _leave(self, other: OtherMachine, force: bool) -> None:
        """WSL's engine is on this computer's card, and would be cut off unsaved when WSL next goes idle."""
        try:
            if not force:
                await other.drain()
            connected = other.connection.state == "connected"
            if connected and isinstance(other, RemoteBackend) and other.spec.kind == "wsl":
                await other.call(StopEngine(force=force))
        except TrayError as error:
            log.warning("The engine in %s was not stopped. %s", other.spec.name, error.problem.title)
        finally:
            await other.connection.close()

    def _activate(self, other: OtherMachine | None) -> None:
        self._active.other = other
        self._active.dismissed.clear()
        self._services.feed.update(notices=())  # they were about the machine that is left
        self._changed()

    def _changed(self) -> None:
        other = self._active.other
        figures: tuple[Served | None, Reading] = (None, Reading())
        if isinstance(other, AttachedBackend) and other.described:
            figures = (other.described.served, other.reading)
        if figures != self._shown:
            self._shown = figures
            self._monitor.show_attached(*figures)
        self._active.publish()

    def _refuse_own_gateway(self, spec: MachineSpec) -> None:
        endpoint = self._services.feed.snapshot.endpoint
        here = spec.url and not spec.ssh and is_loopback(spec.url)
        if here and endpoint and host_and_port(spec.url or "")[1] == host_and_port(endpoint)[1]:
            raise TrayError(
                Code.MACHINE_CIRCLE, f"{spec.url} is NInfer Tray's own gateway.", "Give the server's address."
            )

    async def _shell(self, name: str, caller: Caller) -> FarShell:
        spec = (await self._record(name)).spec
        if spec.kind == "attached":
            raise TrayError(
                Code.NOT_SUPERVISED,
                f"{spec.name} is a server that is only watched, so nothing is run or installed there.",
                "Add its machine with --ssh alone for that.",
            )
        return await asyncio.to_thread(shell_for, spec, caller)

    async def _record(self, name: str) -> MachineRecord:
        if record := (await self._store(None)).find(name):
            return record
        title = (
            f"{LOCAL} is this computer." if name.lower() == LOCAL else f"There is no machine named {name}."
        )
        raise TrayError(
            Code.UNKNOWN_MACHINE, title, Action("See which machines were added.", "machines list")
        )

    async def _forget_key(self, record: MachineRecord) -> None:
        if record.key_store:
            await asyncio.to_thread(ServerKey(self._paths, record.spec).delete, record.key_store)

    async def _amend(self, name: str, change: Callable[[MachineRecord], MachineRecord]) -> Machines:
        return await self._store(lambda old: old.with_record(change(r)) if (r := old.find(name)) else old)

    async def _store(self, change: Callable[[Machines], Machines] | None) -> Machines:
        machines = await asyncio.to_thread(lambda: self._file.update(change) if change else self._file.read())
        self._active.others = machines.others
        self._active.publish()
        return machines


def _resolved(spec: MachineSpec, caller: Caller) -> MachineSpec:
    if spec.wsl:
        return structs.replace(spec, wsl=exact_name(spec.wsl, list_distributions(caller)))
    if spec.ssh_config and spec.ssh_config != "none":
        config = Path(spec.ssh_config)
        with contextlib.suppress(RuntimeError):
            config = config.expanduser()
        if not (config := Path(caller.folder, config)).is_file():
            raise TrayError(Code.INVALID_MACHINE, f"There is no file {config}.", "Name an OpenSSH config.")
        return structs.replace(spec, ssh_config=str(config))
    return spec
