"""Jobs that download: listing, pausing, resuming and cancelling them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from engine_runner.download.work import Work
from engine_runner.library.unfinished import Outcome, UnfinishedDownload
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, cancelled
from engine_runner.protocol.library import (
    CancelDownloads,
    DownloadEntry,
    ListDownloads,
    PauseDownloads,
    ResumeDownloads,
)
from engine_runner.protocol.operation import Caller, Report
from engine_runner.protocol.setup import ApplySetup
from engine_runner.protocol.snapshot import Notice
from engine_runner.runner.control_api import LongOp, Router
from engine_runner.runner.handlers.services import Services
from engine_runner.system.background import end_tasks


class _Kind(NamedTuple):
    request: Any
    handler: Callable[[Any, Work], Awaitable[Any]]
    one_at_a_time: bool


class Downloads:
    def __init__(self, router: Router, services: Services) -> None:
        self._router = router
        self._services = services
        self._unfinished = services.stores.unfinished
        self._handlers: dict[str, _Kind] = {}
        self._running: dict[asyncio.Task[Any], tuple[UnfinishedDownload, Any]] = {}
        self._carried_on: Any = None
        router.serve(self._list, self._pause, self._cancel, self._resume)

    def add_job(
        self,
        kind: type[LongOp],
        handler: Callable[[LongOp, Work], Awaitable[Any]],
        *,
        one_at_a_time: bool = False,
    ) -> None:
        """For an operation with a `caller`, which carries on where it stopped when it is run again.

        With `one_at_a_time`, the latest request is what the user wants, so it pauses any other.
        """
        self._handlers[kind.operation] = _Kind(kind, handler, one_at_a_time)
        self._router.add_job(kind, self._run)

    async def carry_on(self) -> None:
        """After a crash or a reboot, a set-up goes on. The rest wait for the user."""
        titles = []
        for begun in (await self._chosen(None)).values():
            if begun.operation == ApplySetup.operation and not begun.paused:
                self._carried_on = self._request(begun, Caller.current())
                await self._router.call(self._carried_on)
            else:
                titles.append(begun.title)
        if titles:
            hint = Action("Cancel them to free the disk, or carry on.", "downloads resume")
            self._services.feed.post(
                Notice.advising(Code.UNFINISHED_DOWNLOADS, f"Unfinished: {'; '.join(titles)}.", hint)
            )

    async def require_none_running(self) -> None:
        if any(entry.state == "running" for entry in await self._list(ListDownloads())):
            raise TrayError(Code.BUSY, "A download is running.", Action("Pause it first.", "downloads pause"))

    async def _run(self, request: Any, report: Report) -> Any:
        kind, feed = self._handlers[request.operation], self._services.feed
        fields = msgspec.json.decode(msgspec.json.encode(request))
        fields["caller"] = {"folder": request.caller.folder}
        begun = UnfinishedDownload(title=request.job_title(), operation=request.operation, request=fields)
        cap = (await self._services.configuration.load()).download_cap_mb_s
        work = Work(
            report=report,
            caller=request.caller,
            bytes_per_second=cap * 1e6 if cap else None,
            on_download=lambda partial: self._unfinished.note(begun, partial),
        )
        if kind.one_at_a_time:
            for task, (other, its_request) in tuple(self._running.items()):
                is_stale = its_request is self._carried_on or not other.same_request(begun)
                if other.operation == begun.operation and is_stale:
                    await end_tasks(task, patiently=True)
        own = asyncio.current_task()
        assert own
        self._running[own] = (begun, request)
        if request is not self._carried_on:
            feed.withdraw(Code.UNFINISHED_DOWNLOADS)
        outcome: Outcome = "failed"
        try:
            result = await kind.handler(request, work)
            outcome = "done"
            return result
        except asyncio.CancelledError:
            outcome = "interrupted" if feed.snapshot.closing else "paused"
            raise
        finally:
            del self._running[own]
            if not self._tasks_of(begun):
                await asyncio.to_thread(self._unfinished.settle, begun, outcome)

    def _tasks_of(self, begun: UnfinishedDownload) -> list[asyncio.Task[Any]]:
        return [task for task, (other, _) in self._running.items() if other.same_request(begun)]

    def _request(self, begun: UnfinishedDownload, caller: Caller) -> Any:
        """As it was made, in the same folder, but with this caller's proxies and token."""
        context = {**begun.request["caller"], "variables": caller.variables}
        return msgspec.convert(begun.request | {"caller": context}, self._handlers[begun.operation].request)

    async def _chosen(self, wanted: str | None) -> dict[str, UnfinishedDownload]:
        held = await asyncio.to_thread(self._unfinished.all)
        if wanted is not None and wanted not in held:
            raise TrayError(
                Code.UNKNOWN_DOWNLOAD,
                f"There is no download {wanted}.",
                Action("See which downloads there are.", "downloads list"),
            )
        return {key: begun for key, begun in held.items() if wanted in (None, key)}

    async def _list(self, _: ListDownloads) -> tuple[DownloadEntry, ...]:
        held, entry = await self._chosen(None), self._unfinished.entry
        running = {key for key, begun in held.items() if self._tasks_of(begun)}
        return await asyncio.to_thread(tuple, (entry(k, b, running=k in running) for k, b in held.items()))

    async def _pause(self, request: PauseDownloads) -> tuple[DownloadEntry, ...]:
        chosen = await self._chosen(request.id)
        tasks = [task for begun in chosen.values() for task in self._tasks_of(begun)]
        await end_tasks(*tasks, patiently=True)
        entry = self._unfinished.entry
        return await asyncio.to_thread(lambda: tuple(entry(k, b, running=False) for k, b in chosen.items()))

    async def _cancel(self, request: CancelDownloads) -> tuple[DownloadEntry, ...]:
        entries = await self._pause(PauseDownloads(request.id))
        for entry in entries:
            await asyncio.to_thread(self._unfinished.clear, entry.id)
        self._services.feed.withdraw(Code.UNFINISHED_DOWNLOADS)
        return entries

    async def _resume(self, request: ResumeDownloads, report: Report) -> tuple[str, ...]:
        paused = [begun for begun in (await self._chosen(request.id)).values() if not self._tasks_of(begun)]
        requests = [self._request(begun, request.caller) for begun in paused]
        # A task each, so that pausing one leaves the others running.
        outcomes = await asyncio.gather(
            *(self._run(again, report) for again in requests), return_exceptions=True
        )
        for outcome in outcomes:
            if isinstance(outcome, asyncio.CancelledError):
                raise cancelled()
            if isinstance(outcome, BaseException):
                raise outcome
        return tuple(begun.title for begun in paused)
