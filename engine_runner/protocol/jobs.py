"""Progress and cancellation, the same for every long operation."""

from collections.abc import Callable
from typing import Literal

from msgspec import Raw, Struct

from engine_runner.protocol.errors import Problem
from engine_runner.protocol.operation import Operation

JobState = Literal["running", "done", "failed", "cancelled"]


class Progress(Struct, frozen=True):
    """Where one item of a job stands. A job keeps the latest `Progress` for each `item`."""

    item: str
    phase: str
    done: int | None = None
    total: int | None = None
    unit: Literal["bytes", "steps"] = "bytes"
    per_second: float | None = None
    seconds_left: float | None = None
    finished: bool = False


Report = Callable[[Progress], None]
"""How work tells its progress. The runner's is cheap and may be called from any thread."""


class Job(Struct, frozen=True):
    id: str
    operation: str
    title: str
    state: JobState = "running"
    progress: tuple[Progress, ...] = ()
    error: Problem | None = None


class JobResult(Operation[Raw], frozen=True):
    """Wait for a job to end and give its result, or raise its error."""

    operation = "job.result"
    id: str


class CancelJob(Operation[None], frozen=True):
    """Stop a job and wait until it has cleaned up."""

    operation = "job.cancel"
    id: str
