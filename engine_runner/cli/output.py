"""Results go to stdout; progress and questions to stderr. No text is ever read as markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from engine_runner.cli.plain import inert
from engine_runner.client import Client
from engine_runner.protocol.operation import CancelJob, LongOperation
from engine_runner.protocol.snapshot import Notice

R = TypeVar("R")


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(inert(text), **options)


out = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and err.is_terminal


def confirm(question: str, default: bool) -> bool:
    """With no terminal to ask in, the answer is `default`."""
    import typer

    return typer.confirm(question, default=default, err=True) if interactive() else default


def warn(*warnings: object) -> None:
    for warning in warnings:
        err.print(f"Warning: {warning}", style="yellow")


def show_notices(notices: Iterable[Notice]) -> None:
    for notice in notices:
        label, style = ("Warning", "yellow") if notice.level == "warning" else ("Note", "")
        err.print(f"{label}: {notice.title} {notice.hint}".rstrip(), style=style)


def run_job(client: Client, operation: LongOperation[R]) -> R:
    """Run a long operation and show its progress. Ctrl-C stops the job, not only the waiting."""
    from engine_runner.cli.job_progress import job_progress

    job = client.begin(operation)
    try:
        with job_progress(err) as show:
            result: R = client.wait(job.id, operation.result_type(), show)
    except KeyboardInterrupt:
        client.call(CancelJob(job.id), spawn=False)
        raise
    return result


def print_columns(rows: Sequence[Sequence[str]], text_columns: Sequence[int] = (0,)) -> None:
    """The header first. A narrow terminal wraps the lines, which never cuts a figure short."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            cell + gap if index in text_columns else gap + cell
            for index, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        out.print("  ".join(cells).rstrip(), style="" if number else "bold")
