"""`quickstart`: the whole job in a terminal, which is what a launch without a screen does."""

import os

import typer

from engine_runner.cli.output import err, interactive, out
from engine_runner.cli.setup import NextLanes
from engine_runner.cli.starting import progress_printer
from engine_runner.cli.status import print_status
from engine_runner.client import Client, TrayError
from engine_runner.formats.units import format_rate
from engine_runner.protocol.setup import SetupChoice

app = typer.Typer()


@app.command()
def quickstart() -> None:
    """Set up if need be, start the engine, get a first reply and show how to go on."""
    from engine_runner.cli.setup import run_setup
    from engine_runner.flows.asking import first_reply
    from engine_runner.flows.connect import config_to_paste

    client = Client()
    others = NextLanes(client, may_ask=True)
    if first_run := client.status().state == "unconfigured":
        run_setup(client, not interactive(), SetupChoice(), others)
    while True:
        _heading("Starting the engine")
        try:
            snapshot = client.start(progress_printer())
            err.print("Asking for a first reply through the gateway", style="dim")
            reply = first_reply(client)
            break
        except TrayError as error:
            if not first_run:
                raise
            run_setup(client, True, others.after_start(error), others)
    _heading("First reply")
    out.print(f"> {reply.prompt}\n{reply.text}")
    out.print(f"\nWhile it answered: decode {format_rate(reply.decode_tok_s)} tok/s.")
    if snapshot.served and snapshot.served.starter:
        out.print("This is the starter model: for trying things out, and too small for real coding.")
    _heading("Now")
    print_status(client.status())
    _heading("Oh My Pi's configuration")
    out.print(config_to_paste(client).text.rstrip())
    _heading("Next")
    command = os.environ.get("NINFER_TRAY_COMMAND", "ninfer-tray")  # run.py names itself here
    for arguments, purpose in (
        ('omp run -- -p "What is the capital of France?"', "run a turn in Oh My Pi"),
        ("omp connect", "write that configuration, keeping your other settings"),
        ("status --watch", "watch VRAM and tok/s"),
        ("stop", "stop the engine, which goes on running until then"),
        ("quit", "end the background runner too"),
    ):
        out.print(f"  {command} {arguments:<16}  # {purpose}")


def _heading(text: str) -> None:
    out.print(f"\n== {text} ==", style="bold")
