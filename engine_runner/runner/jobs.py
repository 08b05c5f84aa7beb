"""Long operations, which go on when their client leaves."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, cancelled, problem_from
from engine_runner.protocol.operation import Job, LongOperation, Progress, Report
from engine_runner.system.background import end_tasks

log = logging.getLogger(__name__)

_ENDED_JOBS_KEPT = 10


@dataclass
class _Entry:
    request: LongOperation[Any]
    job: Job
    task: asyncio.Task[Any]


class Jobs:
    def __init__(self, feed: SnapshotFeed) -> None:
        self._feed = feed
        self._entries: dict[str, _Entry] = {}
        self._numbers = itertools.count(1)

    def begin(self, request: LongOperation[Any], work: Callable[[Report], Awaitable[Any]]) -> Job:
        """Start a job, or join the one that is already running the same request."""
        for entry in self._entries.values():
            if entry.request == request and not entry.task.done():
                return entry.job
        loop = asyncio.get_running_loop()
        job = Job(str(next(self._numbers)), request.operation, request.job_title())

        def report(progress: Progress) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(self._advance, job.id, progress)

        task = asyncio.ensure_future(work(report))
        self._entries[job.id] = _Entry(request, job, task)
        task.add_done_callback(lambda _: self._end(job.id))
        self._publish()
        return job

    async def result(self, job_id: str) -> Any:
        task = self._find(job_id).task
        await asyncio.wait([task])
        if task.cancelled():
            raise cancelled()
        return task.result()

    async def cancel(self, job_id: str) -> None:
        await end_tasks(self._find(job_id).task, patiently=True)

    async def close(self) -> None:
        await end_tasks(*(entry.task for entry in self._entries.values()), patiently=True)

    def _find(self, job_id: str) -> _Entry:
        if job_id not in self._entries:
            raise TrayError(
                Code.UNKNOWN_JOB, f"There is no job {job_id}.", Action("See which jobs there are.", "status")
            )
        return self._entries[job_id]

    def _advance(self, job_id: str, progress: Progress) -> None:
        if entry := self._entries.get(job_id):
            items = {known.item: known for known in entry.job.progress} | {progress.item: progress}
            entry.job = structs.replace(entry.job, progress=tuple(items.values()))
            self._publish()

    def _end(self, job_id: str) -> None:
        entry = self._entries[job_id] = self._entries.pop(job_id)  # the latest to end is kept longest
        if entry.task.cancelled():
            entry.job = structs.replace(entry.job, state="cancelled")
        elif error := entry.task.exception():
            if not isinstance(error, TrayError):
                log.error("The job %s failed", entry.job.operation, exc_info=error)
            entry.job = structs.replace(entry.job, state="failed", error=problem_from(error))
        else:
            entry.job = structs.replace(entry.job, state="done")
        ended = [key for key, other in self._entries.items() if other.job.state != "running"]
        for key in ended[:-_ENDED_JOBS_KEPT]:
            del self._entries[key]
        self._publish()

    def _publish(self) -> None:
        self._feed.update(jobs=tuple(entry.job for entry in self._entries.values()))
