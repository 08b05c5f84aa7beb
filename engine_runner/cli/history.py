"""`ninfer-tray history`: past requests and daily totals."""

import re
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, get_args

import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.output import confirm, err, out, print_columns
from engine_runner.cli.plain import print_json
from engine_runner.client import Client, TrayError
from engine_runner.formats.turns import explain_turn, turn_mark
from engine_runner.formats.units import counted, format_count, format_duration, format_rate, seconds_in
from engine_runner.protocol.codes import Code
from engine_runner.protocol.history import (
    MAX_PAGE_ROWS,
    ClearHistory,
    ExportFormat,
    ExportHistory,
    HistoryFilter,
    ReadDailyTotals,
    ReadHistory,
    RequestOutcome,
    RequestRecord,
    SortKey,
)

app = typer.Typer(name="history", help="Past requests: counts and times, never their text.")

_WHEN = "A local date or time (2026-12-24, 2026-12-24T09:30), or an age (30m, 12h, 7d)."

ClientOption = Annotated[str | None, typer.Option("--client", help="Only clients whose name has this in it.")]
OutcomeOption = Annotated[RequestOutcome | None, typer.Option("--outcome", case_sensitive=False)]
SinceOption = Annotated[str | None, typer.Option("--since", metavar="WHEN", help=_WHEN)]
UntilOption = Annotated[str | None, typer.Option("--until", metavar="WHEN", help="Like --since.")]


@app.command("list")
def list_requests(
    client: ClientOption = None,
    outcome: OutcomeOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    sort: Annotated[
        SortKey, typer.Option(metavar="FIELD", help=f"Largest first: {', '.join(get_args(SortKey))}.")
    ] = "time",
    ascending: Annotated[bool, typer.Option("--ascending", help="Smallest first.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=MAX_PAGE_ROWS)] = 20,
    offset: Annotated[int, typer.Option(min=0, max=10**9, help="Skip this many.")] = 0,
    as_json: AsJson = False,
) -> None:
    """List requests, newest first. Plain `history` does the same."""
    matching = _filter(client, outcome, since, until)
    page = Client().call(ReadHistory(matching, sort, not ascending, offset, limit))
    if as_json:
        print_json(page.rows)
    elif page.rows:
        header = ("Time", "Client", "Prompt", "Cached", "Output", "Queue", "Prefill", "Decode", "tok/s")
        print_columns(
            [(*header, "Outcome", "Note"), *map(_request_row, page.rows)], text_columns=(0, 1, 9, 10)
        )
        if told := next(filter(None, map(explain_turn, page.rows)), None):
            err.print(f"The first with a note: {' '.join(told)}")
        if page.total > len(page.rows):
            err.print(f"{len(page.rows):,} of {page.total:,}. --limit and --offset show others.", style="dim")
    else:
        err.print("No request matches." if page.clients else "No request has been recorded yet.")


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_requests(as_json=as_json)


@app.command()
def days(
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=10**6)] = 14, as_json: AsJson = False
) -> None:
    """Show the totals of each day."""
    totals = Client().call(ReadDailyTotals(limit))
    if as_json:
        print_json(totals)
    elif totals:
        rows = [["Day", "Requests", "Unfinished", "Prompt", "Cached", "Output", "Prefill", "Decode", "tok/s"]]
        rows[0] += ["Saved", "Lost"]
        for day in totals:
            counts = (day.requests, day.unfinished, day.prompt_tokens, day.cached_tokens, day.output_tokens)
            times = map(format_duration, (day.prefill_seconds, day.decode_seconds))
            rows.append([day.day, *map(format_count, counts), *times, format_rate(day.decode_tok_s)])
            rows[-1] += map(format_duration, (day.saved_seconds, day.lost_seconds))
        print_columns(rows)
    else:
        err.print("No request has been recorded yet.")


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="The file to write.")],
    file_format: Annotated[
        ExportFormat | None,
        typer.Option("--format", case_sensitive=False, help="By default json for a .json file, else csv."),
    ] = None,
    client: ClientOption = None,
    outcome: OutcomeOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write requests to a CSV or JSON file, oldest first."""
    path, matching = file.expanduser().absolute(), _filter(client, outcome, since, until)
    if path.is_file() and not (force or confirm(f"Replace {path}?", default=False)):
        raise TrayError(Code.FILE_EXISTS, f"{path} exists already.", "Name another file, or add --force.")
    kind: ExportFormat = file_format or ("json" if path.suffix.lower() == ".json" else "csv")
    out.print(
        f"Wrote {counted(Client().call(ExportHistory(str(path), kind, matching)), 'request')} to {path}."
    )


@app.command()
def clear(yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False) -> None:
    """Erase every request and daily total."""
    if not (yes or confirm("Erase the whole history?", default=False)):
        raise TrayError(Code.NOT_CONFIRMED, "The history was left as it is.", "Add --yes to erase it.")
    out.print(f"Erased {counted(Client().call(ClearHistory()), 'request')}.")


def _filter(
    client: str | None, outcome: RequestOutcome | None, since: str | None, until: str | None
) -> HistoryFilter:
    return HistoryFilter(client=client, outcome=outcome, since=_moment(since), until=_moment(until))


def _moment(text: str | None) -> float | None:
    if text is None:
        return None
    if age := re.fullmatch(r"\d{1,9} ?[mhd]", text.strip().lower()):
        return time.time() - seconds_in(age[0])
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise typer.BadParameter(f"{text!r} is not a time. {_WHEN}") from None


def _request_row(record: RequestRecord) -> list[str]:
    return [
        f"{datetime.fromtimestamp(record.time):%m-%d %H:%M:%S}",
        record.client,
        *map(format_count, (record.prompt_tokens, record.cached_tokens, record.output_tokens)),
        *map(format_duration, (record.queue_seconds, record.prefill_seconds, record.decode_seconds)),
        format_rate(record.decode_tok_s),
        f"{record.outcome} ({record.status})" if (record.status or 0) >= 400 else record.outcome,
        turn_mark(record),
    ]
