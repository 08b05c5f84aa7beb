"""Jobs that download: listing, pausing, resuming and cancelling them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from engine_runner.daemon.library_services import Services
from engine_runner.daemon.router import LongOp, Router
from engine_runner.library.unfinished import Begun
from engine_runner.library.work import Work
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.jobs import Report
from engine_runner.protocol.library import (
    CancelDownloads,
    DownloadEntry,
    ListDownloads,
    PauseDownloads,
    ResumeDownloads,
)
from engine_runner.protocol.snapshot import Notice

Handler = Callable[[Any, Work], Awaitable[Any]]
_NOTICE = "unfinished_downloads"


class Downloads:
    def __init__(self, router: Router, services: Services) -> None:
        self._router = router
        self._services = services
        self._unfinished = services.stores.unfinished
        self._handlers: dict[str, tuple[Any, Handler]] = {}
        self._running: dict[asyncio.Task[Any], Begun] = {}
        router.add(ListDownloads, self._list)
        router.add(PauseDownloads, self._pause)
        router.add(CancelDownloads, self._cancel)
        router.add_job(ResumeDownloads, self._resume)

    def add_job(self, kind: type[LongOp], handler: Callable[[LongOp, Work], Awaitable[Any]]) -> None:
        """For an operation with a `caller`, which carries on where it stopped when it is run again."""
        self._handlers[kind.operation] = (kind, handler)
        self._router.add_job(kind, self._run)

    async def announce(self) -> None:
        """After a crash or a reboot. They wait for the user, whose proxy and token they may need."""
        if titles := [begun.title for begun in (await asyncio.to_thread(self._unfinished.all)).values()]:
            hint = "`ninfer-tray downloads resume` carries on, and `downloads cancel` frees the disk."
            self._services.board.post(Notice(_NOTICE, f"Unfinished: {'; '.join(titles)}.", hint))

    async def require_none_running(self) -> None:
        if any(entry.state == "running" for entry in await self._entries(None)):
            raise TrayError("busy", "A download is running.", "Pause it: `ninfer-tray downloads pause`.")

    async def _run(self, request: Any, report: Report) -> Any:
        fields = msgspec.json.decode(msgspec.json.encode(request))
        fields["caller"] = {"folder": request.caller.folder}
        begun = Begun(title=request.job_title(), operation=request.operation, request=fields)
        cap = (await self._services.configuration.load()).download_cap_mb_s
        work = Work(
            report=report,
            caller=request.caller,
            bytes_per_second=cap * 1e6 if cap else None,
            on_download=lambda partial: self._unfinished.note(begun, partial),
        )
        task, done = asyncio.current_task(), False
        assert task
        self._running[task] = begun
        self._services.board.withdraw(_NOTICE)
        try:
            result = await self._handlers[request.operation][1](request, work)
            done = True
            return result
        finally:
            del self._running[task]
            if not self._tasks_of(begun):
                await asyncio.to_thread(self._unfinished.settle, begun, done=done, stopped=work.stop.is_set())

    def _tasks_of(self, begun: Begun) -> list[asyncio.Task[Any]]:
        return [task for task, other in self._running.items() if other.same_request(begun)]

    async def _chosen(self, wanted: str | None) -> dict[str, Begun]:
        held = await asyncio.to_thread(self._unfinished.all)
        if wanted is not None and wanted not in held:
            raise TrayError(
                "unknown_download",
                f"There is no download {wanted}.",
                "`ninfer-tray downloads list` shows them.",
            )
        return {key: begun for key, begun in held.items() if wanted in (None, key)}

    async def _entries(self, wanted: str | None) -> tuple[DownloadEntry, ...]:
        return tuple(
            [
                await asyncio.to_thread(
                    self._unfinished.entry, key, begun, running=bool(self._tasks_of(begun))
                )
                for key, begun in (await self._chosen(wanted)).items()
            ]
        )

    async def _list(self, _: ListDownloads) -> tuple[DownloadEntry, ...]:
        return await self._entries(None)

    async def _stop(self, wanted: str | None) -> tuple[DownloadEntry, ...]:
        chosen = await self._chosen(wanted)
        if tasks := [task for begun in chosen.values() for task in self._tasks_of(begun)]:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks)
        entry = self._unfinished.entry
        return await asyncio.to_thread(lambda: tuple(entry(k, b, running=False) for k, b in chosen.items()))

    async def _pause(self, request: PauseDownloads) -> tuple[DownloadEntry, ...]:
        return await self._stop(request.id)

    async def _cancel(self, request: CancelDownloads) -> tuple[DownloadEntry, ...]:
        entries = await self._stop(request.id)
        for entry in entries:
            await asyncio.to_thread(self._unfinished.clear, entry.id)
        self._services.board.withdraw(_NOTICE)
        return entries

    async def _resume(self, request: ResumeDownloads, report: Report) -> tuple[str, ...]:
        paused = [begun for begun in (await self._chosen(request.id)).values() if not self._tasks_of(begun)]
        requests = []
        for begun in paused:
            caller = {**begun.request["caller"], "variables": request.caller.variables}
            requests.append(
                msgspec.convert(begun.request | {"caller": caller}, self._handlers[begun.operation][0])
            )
        # A task each, so that pausing one leaves the others running.
        outcomes = await asyncio.gather(
            *(self._run(again, report) for again in requests), return_exceptions=True
        )
        for outcome in outcomes:
            if isinstance(outcome, asyncio.CancelledError):
                raise TrayError(
                    "cancelled", "It was stopped before it finished.", "Run it again to carry on."
                )
            if isinstance(outcome, BaseException):
                raise outcome
        return tuple(begun.title for begun in paused)
