"""`check`: proof on this machine that Oh My Pi works with the engine."""

from pathlib import Path
from typing import Annotated

import typer

from engine_runner.cli.arguments import output_path
from engine_runner.cli.output import err, out
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.protocol.agents import CheckResult

app = typer.Typer()

_MARKS = {"pass": ("pass", "green"), "fail": ("FAIL", "red"), "skipped": ("skip", "dim")}


@app.command()
def check(
    long_context: Annotated[
        bool, typer.Option("--long-context", help="Also retrieve from a nearly full context. Takes minutes.")
    ] = False,
    image: Annotated[bool, typer.Option("--image", help="Also have an image described.")] = False,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="Prove another agent, with a tool turn.")
    ] = "omp",
    receipt: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, callback=output_path, help="Save the results there as JSON."
        ),
    ] = None,
    report: Annotated[
        bool, typer.Option("--report", help="End with a short report to paste into an issue upstream.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the receipt instead of a table.")] = False,
) -> None:
    """Prove that Oh My Pi works here. It restarts and stops the engine, then leaves it as it was."""
    from engine_runner.flows.check import run_checks, save_receipt

    console = err if as_json else out

    def show(result: CheckResult) -> None:
        mark, style = _MARKS[result.status]
        console.print(f"{mark}  {result.title:<17} {result.detail}", style=style)

    reports: list[str] = []
    with err.status("Starting") as spinner:
        results = run_checks(
            Client(),
            agent=agent,
            long_context=long_context,
            image=image,
            on_start=spinner.update,
            on_result=show,
            on_report=reports.append if report else None,
        )
    for text in reports:
        console.print(f"\n{text}", soft_wrap=True)
    if as_json:
        print_json(results)
    if receipt:
        save_receipt(results, receipt)
        err.print(f"Saved the receipt as {receipt}.")
    if not results.passed:
        raise typer.Exit(1)
