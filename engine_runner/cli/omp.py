"""`omp`: connect Oh My Pi to the engine, and run it."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from msgspec import structs

from engine_runner.cli.engines import install_omp
from engine_runner.cli.output import confirm, err, interactive, out, print_json
from engine_runner.cli.starting import progress_printer
from engine_runner.client import Client
from engine_runner.protocol.agents import AgentCommand, ConnectChoices, ConnectOutcome, ThinkingLevel
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.system.commands import command_line

app = typer.Typer(name="omp", help="Connect Oh My Pi to the engine, and run it.", no_args_is_help=True)


class _KeyForm(StrEnum):
    command = "command"
    variable = "variable"


Profile = Annotated[str | None, typer.Option(metavar="NAME", help="One of Oh My Pi's own profiles.")]
Stateful = Annotated[
    bool | None,
    typer.Option(
        "--stateful/--no-stateful", help="Chain turns with the Responses API. On by default on durable lanes."
    ),
]
Key = Annotated[
    _KeyForm | None, typer.Option(help="Where the key comes from: `ninfer-tray token`, or NINFER_TRAY_TOKEN.")
]

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@app.command()
def config(
    fit: Annotated[
        bool | None,
        typer.Option(
            "--fit/--no-fit",
            help="Fit the text to your models.yml, as on a terminal. A pipe otherwise gets a whole file.",
        ),
    ] = None,
    stateful: Stateful = None,
    key: Key = None,
    profile: Profile = None,
) -> None:
    """Print a config to paste into Oh My Pi's files, and say where it goes. It holds no secret."""
    from engine_runner.flows.connect import config_to_paste, saved_choices

    client, folder = Client(), _folder(profile)
    choices = _amended(saved_choices(client, folder), stateful=stateful, key_form=key and key.value)
    pasteable = config_to_paste(client, choices, folder)
    if _is_our_output(pasteable.file):
        if pasteable.present:
            err.print(pasteable.where)
            return
        if not pasteable.at_end:
            raise TrayError(
                Code.CANNOT_SPLICE,
                f"The config cannot go at the end of {pasteable.file}, so nothing was added.",
                "Run `ninfer-tray omp connect`, or `ninfer-tray omp config --fit` to see where it goes.",
            )
        sys.stdout.buffer.write(pasteable.text.encode())
    elif sys.stdout.isatty() if fit is None else fit:
        print(pasteable.text.replace("\r\n", "\n"), end="")
        err.print(pasteable.where)
    else:
        print(pasteable.whole, end="")
        if not pasteable.whole_fits:
            err.print(f"This is a whole models.yml. For text to paste into {pasteable.file}, add --fit.")


@app.command()
def connect(
    local_only: Annotated[
        bool | None,
        typer.Option("--local-only/--no-local-only", help="Keep plain `omp` from using any other provider."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the diff and write nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
    default: Annotated[
        bool | None, typer.Option("--default/--no-default", help="Make it Oh My Pi's default model.")
    ] = None,
    keep_warm: Annotated[
        bool | None,
        typer.Option("--keep-warm/--no-keep-warm", help="Turn off what empties the cache. On at first."),
    ] = None,
    thinking: Annotated[ThinkingLevel | None, typer.Option(help="How hard the model thinks.")] = None,
    stateful: Stateful = None,
    key: Key = None,
    profile: Profile = None,
) -> None:
    """Write the provider and the default role into Oh My Pi's files. Choices are remembered."""
    from engine_runner.flows.connect import apply_connect, preview_connect, saved_choices

    client, folder = Client(), _folder(profile)
    choices = _amended(
        saved_choices(client, folder),
        local_only=local_only,
        make_default=default,
        keep_warm=keep_warm,
        thinking=thinking,
        stateful=stateful,
        key_form=key and key.value,
    )
    preview = preview_connect(client, choices, folder)
    if preview.suggest_local_only and local_only is None:
        if yes or dry_run or not interactive():
            err.print("Oh My Pi has no other provider here. --local-only would keep it that way.")
        elif confirm("Oh My Pi has no other provider here. Keep it local only?", default=True):
            preview = preview_connect(client, _amended(choices, local_only=True), folder)
    for line in preview.diff.splitlines():
        out.print(line, style=_DIFF_STYLES.get(line[:1]))
    if preview.diff and preview.choices.keep_warm:
        err.print(f"Keep the cache warm (--no-keep-warm leaves it out): {preview.keep_warm_costs}")
    _warn(preview.warnings)
    if dry_run:
        err.print("Nothing was written." if preview.diff else "There is nothing to change.")
        return
    if preview.diff and not yes and not confirm("Write these changes?", default=True):
        raise TrayError(
            Code.DECLINED, "Nothing was written.", "`ninfer-tray omp run` works without connecting."
        )
    outcome = apply_connect(client, preview)
    _report(outcome, "Wrote")
    out.print(
        "Oh My Pi is connected. `ninfer-tray omp undo` takes this back."
        if outcome.changed
        else "Oh My Pi is connected already; nothing was changed."
    )


@app.command()
def undo(profile: Profile = None) -> None:
    """Take back what connect wrote, and nothing else."""
    from engine_runner.flows.connect import undo_connect

    folder = _folder(profile)
    outcome = undo_connect(Client(), folder)
    _report(outcome, "Restored")
    if not outcome.changed:
        out.print(f"There is nothing of ours to take back in {folder}.")


@app.command()
def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    profile: Profile = None,
) -> None:
    """Say whether Oh My Pi is connected, and whether its settings have drifted."""
    from engine_runner.flows.connect import connection_status

    found = connection_status(Client(), _folder(profile))
    if as_json:
        print_json(found)
        return
    local_only = found.state == "connected" and found.choices and found.choices.local_only
    out.print(f"{found.folder}: {found.state.replace('_', ' ')}{', local only' if local_only else ''}")
    for line in found.drift:
        out.print(f"  {line}")
    if found.state != "connected":
        err.print("`ninfer-tray omp connect` writes what Oh My Pi needs.")


@app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def run(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- ARGS]", help="For Oh My Pi.")] = None,
    folder: Annotated[Path, typer.Option(metavar="DIR", help="The project's folder.")] = Path(),
    pause_on_error: Annotated[
        bool, typer.Option("--pause-on-error", help="Wait for Enter after a failure, so that it can be read.")
    ] = False,
) -> None:
    """Start the engine and open Oh My Pi on it, local only. No settings file is changed."""
    from engine_runner.flows.run_agent import prepare_run

    try:
        launch, warnings = prepare_run(Client(), arguments or (), folder, progress_printer())
        _warn(warnings)
        code = _hand_over(launch, come_back=pause_on_error)
    except (TrayError, OSError) as error:
        if not pause_on_error:
            raise
        problem = problem_from(error)
        err.print("\n".join((problem.title, *problem.details, problem.hint)), style="red")
        code = 1
    if code and pause_on_error:
        with contextlib.suppress(EOFError):
            err.input("Press Enter to close.")
    raise typer.Exit(code)


@app.command(name="open")
def open_window(
    folder: Annotated[Path | None, typer.Argument(help="The project's folder; by default this one.")] = None,
    recent: Annotated[bool, typer.Option("--recent", help="List the folders opened lately instead.")] = False,
) -> None:
    """Do `omp run` in a new terminal window."""
    from engine_runner.flows.run_agent import open_omp, recent_folders

    if recent:
        projects = recent_folders(Client())
        for project in projects:
            out.print(str(project))
        if not projects:
            err.print("No folder has been opened yet.")
    else:
        open_omp(Client(), folder or Path())


app.command("install")(install_omp)


def _hand_over(launch: AgentCommand, *, come_back: bool) -> int:
    """Ctrl-C and every other signal belong to Oh My Pi from here on."""
    if sys.platform != "win32" and not come_back:
        os.chdir(launch.folder)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execve(launch.argv[0], list(launch.argv), launch.environment | {"PWD": str(launch.folder)})
    signal.signal(signal.SIGINT, lambda *_: None)
    try:
        line, environment = command_line(launch.argv, launch.environment)
    except OSError as error:
        title = f"{Path(launch.argv[0]).name} cannot be given an argument with a line break."
        raise TrayError(Code.OMP_ARGUMENT, title, "Put that text in a file and pass @FILE.") from error
    code = subprocess.call(line, env=environment, cwd=launch.folder)
    return code if code >= 0 else 128 - code


def _is_our_output(path: Path) -> bool:
    """As after `>> models.yml`."""
    try:
        return os.path.samestat(os.fstat(sys.stdout.fileno()), path.stat())
    except OSError:
        return False


def _folder(profile: str | None) -> Path:
    from engine_runner.flows.connect import omp_folder

    return omp_folder(profile)


def _amended(choices: ConnectChoices, **given: object) -> ConnectChoices:
    return structs.replace(choices, **{name: value for name, value in given.items() if value is not None})


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        err.print(f"Warning: {warning}", style="yellow")


def _report(outcome: ConnectOutcome, verb: str) -> None:
    for path in outcome.changed:
        out.print(f"{verb} {path}" if Path(path).exists() else f"Removed {path}")
    for backup in outcome.backups:
        out.print(f"Backup: {backup}")
    _warn(outcome.warnings)
