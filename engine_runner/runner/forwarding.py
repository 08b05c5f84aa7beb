"""Sends each operation that is for the active machine to it."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import structs

from engine_runner.machines.attached import AttachedBackend
from engine_runner.machines.remote import RemoteBackend
from engine_runner.profiles.variables import gateway_port
from engine_runner.protocol import lifecycle
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.history import MAX_PAGE_ROWS, ExportHistory, ReadHistory, RequestRecord
from engine_runner.protocol.machines import RUNNERS_SETTINGS, ReadSettings
from engine_runner.protocol.operation import CancelJob, JobResult, LongOperation, Operation
from engine_runner.protocol.setup import ApplySetup, PlanSetup
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.runner.active_machine import ActiveMachine
from engine_runner.runner.configuration import Configuration
from engine_runner.runner.control_api import Router
from engine_runner.runner.gateway_port import GatewayPort
from engine_runner.runner.handlers.machines import MachineSwitch
from engine_runner.storage.history import export_records
from engine_runner.storage.settings_file import setting_name

_STATUS_SECONDS = 15.0


@dataclass(frozen=True)
class Forwarder:
    _active: ActiveMachine
    _switch: MachineSwitch
    _configuration: Configuration
    _port: GatewayPort
    _router: Router

    async def call(self, request: Operation[Any]) -> Any:
        other = self._active.other
        if other and isinstance(request, lifecycle.StartEngine | lifecycle.RestartEngine):
            other.caller = request.caller
            await self._port.override(gateway_port(request.caller))
            await self._configuration.load()
            self._port.require()
        if other and isinstance(request, lifecycle.DismissNotice):
            self._active.dismissed |= {n for n in self._active.snapshot().notices if n.code == request.code}
            self._active.publish()
        if request.scope == "machine" and isinstance(other, RemoteBackend):
            return await self._to_runner(other, request)
        if request.scope == "machine" and isinstance(other, AttachedBackend):
            return await self._to_server(other, request)
        result = await self._here(request)
        return self._active.snapshot() if isinstance(result, Snapshot) else result

    async def _here(self, request: Operation[Any]) -> Any:
        await self._configuration.admit(request)
        return await self._router.call(request)

    async def _to_runner(self, remote: RemoteBackend, request: Operation[Any]) -> Any:
        match request:
            case lifecycle.GetStatus():
                return await self._status(remote)
            case JobResult() | CancelJob():
                if (far_id := remote.far_job_id(request.id)) is None:
                    return await self._here(request)
                request = structs.replace(request, id=far_id)
            case lifecycle.ReadLog(source="runner"):
                return await self._here(request)
            case lifecycle.DismissNotice():
                await self._here(request)
                if remote.connection.state != "connected":
                    return None
            case lifecycle.ChangeSettings():
                return await self._change_settings(remote, request)
            case ReadSettings():
                own = await self._here(request)
                return await remote.call(request) | {name: own[name] for name in RUNNERS_SETTINGS}
            case ExportHistory():
                return await _export(remote, request)
            case PlanSetup() | ApplySetup() if request.choice.port is not None:
                if isinstance(request, ApplySetup):
                    await self._configuration.change({"port": request.choice.port})
                request = structs.replace(request, choice=structs.replace(request.choice, port=None))
        return await self._pass_on(remote, request)

    async def _pass_on(self, remote: RemoteBackend, request: Operation[Any]) -> Any:
        if isinstance(request, LongOperation):
            return await remote.begin(request)
        if request.result_type() is Snapshot:
            return self._seen_from_here(remote, await remote.call(request))
        return msgspec.Raw(await remote.pass_on(request))

    async def _status(self, remote: RemoteBackend) -> Snapshot:
        await self._configuration.refresh()
        with contextlib.suppress(TrayError, TimeoutError):
            async with asyncio.timeout(_STATUS_SECONDS):
                if remote.connection.state != "lost":
                    return self._seen_from_here(remote, await remote.call(lifecycle.GetStatus()))
        return self._active.snapshot()

    def _seen_from_here(self, remote: RemoteBackend, far: Snapshot) -> Snapshot:
        return self._active.snapshot(remote.seen_from_here(far) if remote is self._active.other else None)

    async def _change_settings(self, remote: RemoteBackend, request: lifecycle.ChangeSettings) -> None:
        own = {name: v for name, v in request.values.items() if setting_name(name) in RUNNERS_SETTINGS}
        if own:
            await self._here(lifecycle.ChangeSettings(own))
        if rest := {name: value for name, value in request.values.items() if name not in own}:
            await remote.call(lifecycle.ChangeSettings(rest))

    async def _to_server(self, server: AttachedBackend, request: Operation[Any]) -> Any:
        """A server has no library, profiles or history of its own, so those stay this computer's."""
        name = server.spec.name
        match request:
            case lifecycle.GetStatus():
                await self._here(request)
                with contextlib.suppress(TrayError, TimeoutError):
                    if server.connection.state != "lost" or not server.spec.ssh:
                        await asyncio.wait_for(server.check(), _STATUS_SECONDS)
            case lifecycle.StartEngine():
                await self._switch.set_stopped(server, False)
                await server.check()
            case lifecycle.PutEngineBack():
                await self._switch.set_stopped(server, request.state == "stopped")
            case lifecycle.StopEngine():
                await self._switch.set_stopped(server, True)
                if not request.force:
                    await server.drain()
            case lifecycle.ReadLog(source="engine"):
                raise TrayError(
                    Code.NO_LOG,
                    f"{name} is a server that somebody else runs, so its log is not here.",
                    Action(
                        "Read it where the server was started. The app's own log tells of the connection.",
                        "logs --runner",
                    ),
                )
            case PlanSetup():
                plan = await self._here(request)
                title = f"This sets up this computer. Clients go on reaching {name}."
                notice = Notice.advising(
                    Code.MACHINE_ATTACHED,
                    title,
                    Action("To use this set-up, switch to this computer.", "machines use local"),
                )
                return structs.replace(plan, notices=(*plan.notices, notice))
            case _ if request.result_type() is Snapshot:
                raise TrayError(
                    Code.NOT_SUPERVISED,
                    f"{name} is a server that somebody else runs, and NInfer Tray never ends it.",
                    Action(
                        "Do that where it was started. From here you can stop requests from reaching it.",
                        "stop",
                    ),
                )
            case _:
                return await self._here(request)
        return self._active.snapshot()


async def _export(remote: RemoteBackend, request: ExportHistory) -> int:
    """The file belongs on this computer."""
    records: dict[object, RequestRecord] = {}
    offset = 0
    while True:
        query = ReadHistory(request.filter, descending=False, offset=offset, limit=MAX_PAGE_ROWS)
        page = await remote.call(query)
        records |= {row.id: row for row in page.rows}  # a request that ends meanwhile can shift the pages
        offset += MAX_PAGE_ROWS
        if offset >= page.total:
            return await asyncio.to_thread(export_records, records.values(), request)
