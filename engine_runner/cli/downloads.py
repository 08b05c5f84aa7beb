"""`downloads`: those that are running or were left unfinished."""

from collections.abc import Sequence
from typing import Annotated

import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.output import err, out, print_columns, run_job
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.formats.units import format_bytes
from engine_runner.protocol.library import (
    CancelDownloads,
    DownloadEntry,
    ListDownloads,
    PauseDownloads,
    ResumeDownloads,
)

app = typer.Typer(name="downloads", help="List, pause, resume and cancel downloads.", no_args_is_help=True)

_Which = Annotated[str | None, typer.Argument(metavar="[ID]", help="One download; all of them if left out.")]
_NONE = "There are no unfinished downloads."


@app.command(name="list")
def list_downloads(as_json: AsJson = False) -> None:
    """List the downloads that are running or paused."""
    entries = Client().call(ListDownloads())
    if as_json:
        print_json(entries)
    else:
        _print_downloads(entries)


@app.command()
def pause(download: _Which = None) -> None:
    """Stop, and keep what has arrived."""
    _print_downloads(Client().call(PauseDownloads(download)))


@app.command()
def resume(download: _Which = None) -> None:
    """Carry on, also after a crash or a reboot, and finish the set-up or install that it was for."""
    titles = run_job(Client(), ResumeDownloads(download))
    for title in titles:
        out.print(f"Done: {title}")
    if not titles:
        err.print("There is no paused download.")


@app.command()
def cancel(download: _Which = None) -> None:
    """Stop, and delete what has arrived."""
    entries = Client().call(CancelDownloads(download))
    for entry in entries:
        out.print(f"Cancelled: {entry.title}")
    if not entries:
        err.print(_NONE)


def _print_downloads(entries: Sequence[DownloadEntry]) -> None:
    if not entries:
        err.print(_NONE)
        return
    rows = [(e.id, e.state, format_bytes(e.bytes), format_bytes(e.total_bytes), e.title) for e in entries]
    print_columns([("Id", "State", "Here", "Of", "For"), *rows], text_columns=(0, 1, 4))
