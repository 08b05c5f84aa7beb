"""Commands that start, stop and show the engine."""

import time
from collections.abc import Callable
from typing import Annotated

import typer

from engine_runner.cli.arguments import AsJson, Force
from engine_runner.cli.output import confirm, err, interactive, out
from engine_runner.cli.starting import progress_printer, report_ready, start_and_report
from engine_runner.cli.status import report_status
from engine_runner.client import Client, Snapshot, TrayError
from engine_runner.formats.units import seconds_in
from engine_runner.formats.wording import (
    describe_cut_requests,
    describe_pause,
    describe_save,
)
from engine_runner.protocol.codes import Code
from engine_runner.protocol.conversations import COLD_RESTART
from engine_runner.protocol.lifecycle import (
    LONGEST_PAUSE_SECONDS,
    GetStatus,
    LogSource,
    PauseEngine,
    ResumeEngine,
)

app = typer.Typer()


@app.command()
def start() -> None:
    """Start the engine and wait until it is ready."""
    start_and_report()


@app.command()
def stop(force: Force = False) -> None:
    """Stop the engine and free the GPU."""
    client = Client()
    before = _mention_running_requests(client, force)
    snapshot = client.stop(force=force)
    _report_saving(before, snapshot)
    if snapshot.machine.capabilities.supervises:
        out.print("The engine is stopped.")
    else:
        out.print(f"Requests no longer go to {snapshot.machine.name}. The server itself keeps running.")


@app.command()
def restart(
    force: Force = False,
    cold: Annotated[bool, typer.Option("--cold", help="Discard the saved cache, and warm nothing.")] = False,
) -> None:
    """Stop the engine and start it with the current settings."""
    from engine_runner.cli.conversations import confirm_going_cold
    from engine_runner.flows.settings import restart_warning

    client = Client()
    before = _mention_running_requests(client, force)
    confirm_going_cold(None if cold else restart_warning(client))
    snapshot = client.restart(progress_printer(), force=force, cold=cold)
    _report_saving(None if cold else before, snapshot)
    report_ready(snapshot, told=(Code.CONVERSATIONS_COLD, Code.CONVERSATIONS_REFUSED) if before else ())


@app.command()
def sleep(force: Force = False) -> None:
    """Free the GPU until the next request."""
    client = Client()
    before = _mention_running_requests(client, force)
    _report_saving(before, client.sleep(force=force))
    out.print("The engine is asleep. The next request wakes it.")


@app.command()
def pause(
    duration: Annotated[
        str | None, typer.Argument(help="Such as 45m, 2h or 1h30m. Left out, it lasts until `resume`.")
    ] = None,
    force: Force = False,
) -> None:
    """Free the GPU for a game, and refuse requests meanwhile."""
    seconds = None if duration is None else read_duration(duration)
    client = Client()
    before = _mention_running_requests(client, force)
    snapshot = client.call(PauseEngine(seconds, force))
    _report_saving(before, snapshot)
    if snapshot.pause:
        out.print(f"The engine is paused {describe_pause(snapshot.pause)}. `ninfer-tray resume` ends that.")
    else:
        out.print("The pause is over already.")


@app.command()
def resume() -> None:
    """End a pause. The engine is ready, asleep or stopped again, as it was before."""
    client = Client()
    paused = client.call(GetStatus()).pause
    snapshot = client.call(ResumeEngine())
    if snapshot.state == "ready" and paused:
        report_ready(snapshot)
    else:
        out.print(f"{'Resumed' if paused else 'Nothing is paused'}. The engine is {snapshot.state}.")


@app.command(name="quit")
def quit_runner(
    force: Annotated[bool, typer.Option("--force", help="Do not ask before cutting off requests.")] = False,
) -> None:
    """End the engine, the background runner and the tray."""
    client = Client()
    was_running = client.running()
    if not force and interactive() and (cut := requests_at_stake(client)):
        err.print(f"{cut} `ninfer-tray stop` lets running requests finish first.")
        if not confirm("Quit anyway?", default=False):
            raise typer.Exit(1)
    client.quit()
    out.print("NInfer Tray has quit." if was_running else "NInfer Tray was not running.")


@app.command()
def serve(context: typer.Context) -> None:
    """Run the runner in the foreground, for a service manager."""
    become_runner: Callable[[], None] = context.obj
    become_runner()


@app.command()
def status(
    as_json: AsJson = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep showing it; with --json, a line for each change.")
    ] = False,
) -> None:
    """Show the engine's state, its speed and the GPU's memory."""
    if as_json and watch:
        from engine_runner.cli.feed import print_feed

        print_feed(Client())
    elif watch:
        from engine_runner.cli.watch import watch as watch_live

        watch_live(Client())
    else:
        report_status(as_json=as_json)


@app.command()
def logs(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new lines.")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many lines to start with.")] = 200,
    runner: Annotated[bool, typer.Option("--runner", help="NInfer Tray's own log instead.")] = False,
) -> None:
    """Print the engine's log."""
    client = Client()
    source: LogSource = "runner" if runner else "engine"
    page = client.read_log(source, None, lines)
    if lines and not page.lines:
        err.print("Nothing has been logged yet.")
    while True:
        for line in page.lines:
            print("".join(c if c.isprintable() or c == "\t" else "?" for c in line), flush=True)
        if not follow:
            return
        time.sleep(0.25)
        page = client.read_log(source, page.cursor, lines)


@app.command()
def token(
    rotate: Annotated[bool, typer.Option("--rotate", help="Replace it; the old one stops working.")] = False,
) -> None:
    """Print the token that clients need, and nothing else."""
    print(Client().token(rotate=rotate))


def read_duration(text: str) -> float:
    if not 0 < (seconds := seconds_in(text)) <= LONGEST_PAUSE_SECONDS:
        raise typer.BadParameter("give a time of up to 7 days, such as 45m, 2h or 1h30m")
    return seconds


def requests_at_stake(client: Client) -> str | None:
    """What a quit would cut off now."""
    try:
        count = client.call(GetStatus(), spawn=False).open_requests
    except TrayError:  # no runner, or one of another release, which must still be quit
        return None
    return describe_cut_requests(count) if count else None


def _mention_running_requests(client: Client, force: bool) -> Snapshot | None:
    """The snapshot of an engine that is ready, and so may hold conversations."""
    snapshot = client.status() if client.running() else None
    if snapshot and snapshot.open_requests and not force:
        err.print("Waiting for running requests to finish. --force does not wait.")
    return snapshot if snapshot and snapshot.state == "ready" else None


def _report_saving(before: Snapshot | None, after: Snapshot) -> None:
    if before is None or not after.machine.capabilities.supervises:
        return
    if after.last_save is None:
        had_a_turn = before.activity and before.activity.context_used_tokens
        if had_a_turn and before.served and not (before.served.durable or before.served.cache_file):
            err.print(f"Note: {COLD_RESTART}")
    elif text := describe_save(after.last_save):
        err.print(text, style="yellow" if after.last_save.refused else "")
