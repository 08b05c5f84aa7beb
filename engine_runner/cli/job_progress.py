"""A job's progress: bars on a terminal, a line for each change of phase or tenth elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as Bars

from engine_runner.formats.wording import describe_progress, fraction_done
from engine_runner.protocol.operation import Job


@contextmanager
def job_progress(console: Console) -> Iterator[Callable[[Job], None]]:
    if not console.is_terminal:
        yield _lines(console)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    with Bars(*columns, console=console) as bars:
        tasks: dict[str, TaskID] = {}

        def show(job: Job) -> None:
            for progress in job.progress:
                if progress.item not in tasks:
                    tasks[progress.item] = bars.add_task(progress.item, total=None, detail="")
                fraction = fraction_done(progress)
                total = None if fraction is None else 1
                bars.update(
                    tasks[progress.item], total=total, completed=fraction, detail=describe_progress(progress)
                )

        yield show


def _lines(console: Console) -> Callable[[Job], None]:
    said: dict[str, tuple[str, int]] = {}

    def show(job: Job) -> None:
        for progress in job.progress:
            stage = (progress.phase, int((fraction_done(progress) or 0) * 10))
            if said.get(progress.item) != stage:
                said[progress.item] = stage
                console.print(f"{progress.item}: {describe_progress(progress)}")

    return show
