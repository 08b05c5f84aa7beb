"""Handlers for the runner's own affairs: settings, logs, notices, jobs and the gateway."""

import asyncio
import os
import platform
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from engine_runner.formats.log_file import log_path, read_log
from engine_runner.protocol.lifecycle import (
    ChangeSettings,
    CheckGateway,
    ComputerFacts,
    DescribeComputer,
    DismissNotice,
    LogPage,
    Ping,
    ReadLog,
)
from engine_runner.protocol.machines import ReadSettings
from engine_runner.protocol.operation import CancelJob, JobResult
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.services import Services
from engine_runner.runner.jobs import Jobs
from engine_runner.system.wsl import inside_wsl


def attach(
    router: Router, services: Services, jobs: Jobs, reload_token: Callable[[], Awaitable[None]]
) -> None:
    paths, configuration, port = services.stores.paths, services.configuration, services.port

    async def ping(_: Ping) -> None:
        """Answering is all."""

    async def check_gateway(_: CheckGateway) -> str:
        await reload_token()
        if port.problem:
            await configuration.refresh()
        return port.require()

    async def change_settings(request: ChangeSettings) -> None:
        await configuration.change(request.values)

    async def read_settings(_: ReadSettings) -> dict[str, Any]:
        return msgspec.structs.asdict(await configuration.load())

    async def read(request: ReadLog) -> LogPage:
        return await asyncio.to_thread(
            read_log, log_path(paths, request.source), request.cursor, request.limit
        )

    async def dismiss(request: DismissNotice) -> None:
        services.feed.withdraw(request.code)

    async def job_result(request: JobResult) -> Any:
        return await jobs.result(request.id)

    async def cancel_job(request: CancelJob) -> None:
        await jobs.cancel(request.id)

    router.serve(ping, check_gateway, change_settings, read_settings, read, dismiss, job_result, cancel_job)
    router.add(DescribeComputer, lambda _: asyncio.to_thread(_this_computer))


def _this_computer() -> ComputerFacts:
    system = "WSL" if inside_wsl() else platform.system()
    return ComputerFacts(system, platform.platform(), f"{platform.machine()}, {os.cpu_count()} threads")
