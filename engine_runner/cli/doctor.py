"""`doctor` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine_runner.cli.arguments import AsJson, output_path
from engine_runner.cli.output import err, out
from engine_runner.cli.plain import print_json
from engine_runner.client import Client

if TYPE_CHECKING:
    from engine_runner.flows.doctor import Diagnostic

app = typer.Typer()

_STYLES = {"pass": "green", "warn": "yellow", "fail": "red", "skipped": "dim"}


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the driver, card, memory, ports, engine, model and Oh My Pi. Exits 1 if a check fails."""
    from engine_runner.flows.doctor import examine

    examination = examine(Client(), None if as_json else _print_check)
    if as_json:
        print_json(examination)
    if not examination.ok:
        raise typer.Exit(1)


@app.command()
def report(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="PATH", callback=output_path, help="The file or folder to write to."
        ),
    ] = None,
) -> None:
    """Write a support bundle with no token, prompt, output or user name in it, and print its path."""
    from engine_runner.flows.report import default_report_name, write_report

    path = output or Path.cwd()
    if path.is_dir():
        path /= default_report_name()
    names = write_report(Client(), path)
    out.print(str(path))
    err.print(f"It holds {', '.join(names)}. Nothing was sent anywhere; look it over before you share it.")


def _print_check(check: "Diagnostic") -> None:
    out.print(f"{check.status:<8}", style=_STYLES[check.status], end="")
    out.print(f"{check.name:<10} {check.detail}")
    if check.remedy:
        out.print(f"{'':<19}{check.remedy}")
