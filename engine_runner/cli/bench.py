"""`ninfer-tray bench`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.output import confirm, err, out, print_columns
from engine_runner.cli.plain import print_json
from engine_runner.client import Client, TrayError
from engine_runner.flows.bench import tables
from engine_runner.formats.wording import describe_progress
from engine_runner.protocol.bench import BenchPlan, BenchResult, TuneResult
from engine_runner.protocol.codes import Code
from engine_runner.protocol.operation import Progress

app = typer.Typer()

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


@app.command()
def bench(
    tune: Annotated[bool, typer.Option("--tune", help="Try the profile's speed options.")] = False,
    depths: Annotated[
        list[int] | None, typer.Option("--depth", metavar="TOKENS", help="A prompt length. May be repeated.")
    ] = None,
    runs: Annotated[int, typer.Option(help="Runs at each depth.")] = 3,
    output_tokens: Annotated[int | None, typer.Option(help="The length of each answer.")] = None,
    save: Annotated[bool, typer.Option("--save", help="Save a winner of --tune as a new profile.")] = False,
    use: Annotated[bool, typer.Option("--use", help="Save it, and serve it from the next start.")] = False,
    as_json: AsJson = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, to share.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before evicting the cache.")] = False,
) -> None:
    """Measure decode, prefill and first-token time. This evicts the engine's cache."""
    from engine_runner.flows.bench import EVICTION_WARNING, run_bench
    from engine_runner.flows.bench.tune import TUNE_WARNING, run_tune

    if as_json and markdown:
        raise typer.BadParameter("Give --json or --markdown, not both.")
    if (save or use) and not tune:
        raise typer.BadParameter("--save and --use go with --tune.")
    err.print(TUNE_WARNING if tune else EVICTION_WARNING, style="yellow")
    if not (yes or confirm("Go on?", default=True)):
        raise TrayError(
            Code.NOT_CONFIRMED, "Nothing was measured.", "Run it when no conversation is under way."
        )
    client, plan = Client(), BenchPlan(depths=tuple(depths or ()), runs=runs, output_tokens=output_tokens)
    with _cancel_on_signal() as cancel:
        result: BenchResult | TuneResult = (run_tune if tune else run_bench)(client, plan, _say, cancel)
    if as_json:
        print_json(result)
    elif markdown:
        out.print(tables.result_markdown(result), end="")
    else:
        out.print(tables.setting_line(result.setting), end="\n\n")
        print_columns(tables.result_table(result), text_columns=(0, 4) if tune else (0,))
        for paragraph in tables.result_paragraphs(result):
            out.print(f"\n{paragraph}")
    if isinstance(result, TuneResult):
        _offer(client, result, save=save, use=use, ask=not yes)


def _say(progress: Progress) -> None:
    if not progress.finished:
        try:
            err.print(f"{progress.item}: {describe_progress(progress)}", style="dim")
        except OSError:
            return  # the terminal has closed, and the engine must still be put back


@contextmanager
def _cancel_on_signal() -> Iterator[threading.Event]:
    """The first signal lets the flow clean up. A second is handled as usual."""
    cancel = threading.Event()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        restore()
        threading.Thread(target=cancel.set).start()  # the interrupted code may hold the event's lock

    numbers = (getattr(signal, name) for name in _STOP_SIGNALS if hasattr(signal, name))
    before = {n: signal.signal(n, stop) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield cancel
    finally:
        restore()


def _offer(client: Client, result: TuneResult, *, save: bool, use: bool, ask: bool) -> None:
    from engine_runner.flows.bench.tune import save_winner

    if result.winner is None:
        return
    if not (save or use or (ask and confirm("Save these options as a new profile?", default=False))):
        err.print("Nothing was saved. With --save, a winner becomes a new profile.")
        return
    name = save_winner(client, result, use)
    step = "ninfer-tray restart" if use else f"ninfer-tray profiles use {name}"
    err.print(f"Saved as the profile {name}. To serve it, run `{step}`.")
