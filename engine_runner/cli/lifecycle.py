"""Commands that start, stop and show the engine."""

import time
from collections.abc import Callable
from typing import Annotated

import typer

from engine_runner.cli.output import err, out, print_json, show_notices
from engine_runner.client import Client, Snapshot
from engine_runner.formats.progress import describe_progress, describe_state
from engine_runner.formats.units import format_bytes, format_rate
from engine_runner.system.paths import Paths

app = typer.Typer()

Force = Annotated[bool, typer.Option("--force", help="Do not wait for running requests to finish.")]


@app.command()
def start() -> None:
    """Start the engine and wait until it is ready."""
    report_ready(Client().start(progress_printer()))


@app.command()
def stop(force: Force = False) -> None:
    """Stop the engine and free the GPU."""
    client = Client()
    _mention_running_requests(client, force)
    client.stop(force=force)
    out.print("The engine is stopped.")


@app.command()
def restart(force: Force = False) -> None:
    """Stop the engine and start it with the current settings."""
    report_ready(Client().restart(progress_printer(), force=force))


@app.command()
def sleep(force: Force = False) -> None:
    """Free the GPU until the next request."""
    client = Client()
    _mention_running_requests(client, force)
    client.sleep(force=force)
    out.print("The engine is asleep. The next request wakes it.")


@app.command(name="quit")
def quit_runner() -> None:
    """End the engine, the background runner and the tray."""
    Client().quit()
    out.print("NInfer Tray is not running.")


@app.command()
def serve(context: typer.Context) -> None:
    """Run the runner in the foreground, for a service manager."""
    become_runner: Callable[[], None] = context.obj
    become_runner()


@app.command()
def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing live figures.")] = False,
) -> None:
    """Show the engine's state, its speed and the GPU's memory."""
    if as_json and watch:
        raise typer.BadParameter("--json prints one object, so it does not go with --watch.")
    client = Client()
    if watch:
        from engine_runner.cli.watch import watch as watch_live

        watch_live(client)
    elif as_json:
        print_json(client.status())
    else:
        print_status(client.status())


@app.command()
def logs(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new lines.")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many lines to start with.")] = 200,
    runner: Annotated[bool, typer.Option("--runner", help="NInfer Tray's own log instead.")] = False,
) -> None:
    """Print the engine's log."""
    from engine_runner.storage.log_file import log_path, read_log

    path = log_path(Paths.current(), "runner" if runner else "engine")
    page = read_log(path, None, lines)
    if not path.exists():
        err.print("Nothing has been logged yet.")
    while True:
        for line in page.lines:
            print("".join(c if c.isprintable() or c == "\t" else "?" for c in line), flush=True)
        if not follow:
            return
        time.sleep(0.25)
        page = read_log(path, page.cursor, lines)


@app.command()
def token(
    rotate: Annotated[bool, typer.Option("--rotate", help="Replace it; the old one stops working.")] = False,
) -> None:
    """Print the token that clients need, and nothing else."""
    print(Client().token(rotate=rotate))


def progress_printer() -> Callable[[Snapshot], None]:
    said = ""

    def show(snapshot: Snapshot) -> None:
        nonlocal said
        if snapshot.state in ("starting", "stopping") and (text := describe_state(snapshot)) != said:
            said = text
            err.print(text, style="dim")

    return show


def report_ready(snapshot: Snapshot) -> None:
    show_notices(snapshot.notices)
    out.print(
        f"Ready: {snapshot.model_id} at {snapshot.endpoint}, {snapshot.context_tokens:,} tokens of context."
    )


def print_status(snapshot: Snapshot) -> None:
    rows = [("State", describe_state(snapshot))]
    if snapshot.model_id:
        rows.append(("Model", f"{snapshot.model_id}, {snapshot.context_tokens:,} tokens of context"))
    if snapshot.endpoint:
        rows.append(("Endpoint", snapshot.endpoint))
    if snapshot.state == "ready":
        decode, prefill = format_rate(snapshot.decode_tok_s), format_rate(snapshot.prefill_tok_s)
        rows.append(("Speed", f"decode {decode} tok/s, prefill {prefill} tok/s"))
    for gpu in snapshot.gpus:
        memory = f"{format_bytes(gpu.used_bytes)} of {format_bytes(gpu.total_bytes)}"
        rows.append(("VRAM", f"{memory} on {gpu.name or gpu.uuid}"))
    if not snapshot.gpus:
        rows.append(("VRAM", "no NVIDIA GPU found"))
    for job in snapshot.jobs:
        unfinished = [f"{p.item}: {describe_progress(p)}" for p in job.progress if not p.finished]
        if job.state == "running":
            rows.append(("Working", "; ".join([job.title, *unfinished])))
    if snapshot.error:
        rows += [("Problem", snapshot.error.title), *(("", f"| {line}") for line in snapshot.error.details)]
        rows.append(("Remedy", snapshot.error.hint))
    if snapshot.state == "unconfigured":
        rows.append(("Next", "run `ninfer-tray setup`"))
    for label, text in rows:
        out.print(f"{label:<9} {text}")
    show_notices(snapshot.notices)


def _mention_running_requests(client: Client, force: bool) -> None:
    if not force and client.running() and client.status().open_requests:
        err.print("Waiting for running requests to finish. --force does not wait.")
