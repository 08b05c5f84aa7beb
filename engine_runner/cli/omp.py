"""`omp`: connect Oh My Pi to the engine, and run it."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from engine_runner.cli.agents import (
    DryRun,
    Folder,
    PauseOnError,
    amended,
    review_and_write,
    run_agent,
    take_back,
)
from engine_runner.cli.arguments import AsJson, Yes
from engine_runner.cli.engines import install_omp
from engine_runner.cli.output import confirm, err, interactive, out
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.protocol.agents import KeyForm, ThinkingLevel
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

app = typer.Typer(name="omp", help="Connect Oh My Pi to the engine, and run it.", no_args_is_help=True)


Profile = Annotated[str | None, typer.Option(metavar="NAME", help="One of Oh My Pi's own profiles.")]
Stateful = Annotated[
    bool | None,
    typer.Option(
        "--stateful/--no-stateful",
        help="Send only what is new in each turn. On by default where the engine saves conversations.",
    ),
]
Key = Annotated[
    KeyForm | None, typer.Option(help="Where the key comes from: `ninfer-tray token`, or NINFER_TRAY_TOKEN.")
]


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
    choices = amended(saved_choices(client, folder), stateful=stateful, key_form=key)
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
        _print_yaml(pasteable.text.replace("\r\n", "\n"))
        err.print(pasteable.where)
    else:
        _print_yaml(pasteable.whole)
        if not pasteable.whole_fits:
            err.print(f"This is a whole models.yml. For text to paste into {pasteable.file}, add --fit.")


@app.command()
def connect(
    local_only: Annotated[
        bool | None,
        typer.Option("--local-only/--no-local-only", help="Keep plain `omp` from using any other provider."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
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
    from engine_runner.flows.connect import preview_connect, saved_choices

    client, folder = Client(), _folder(profile)
    choices = amended(
        saved_choices(client, folder),
        local_only=local_only,
        make_default=default,
        keep_warm=keep_warm,
        thinking=thinking,
        stateful=stateful,
        key_form=key,
    )
    preview = preview_connect(client, choices, folder)
    if preview.suggest_local_only and local_only is None:
        if yes or dry_run or not interactive():
            err.print("Oh My Pi has no other provider here. --local-only would keep it that way.")
        elif confirm("Oh My Pi has no other provider here. Keep it local only?", default=True):
            preview = preview_connect(client, amended(choices, local_only=True), folder)
    review_and_write(client, "omp", preview, dry_run=dry_run, yes=yes)


@app.command()
def undo(profile: Profile = None) -> None:
    """Take back what connect wrote, and nothing else."""
    take_back("omp", _folder(profile))


@app.command()
def status(
    as_json: AsJson = False,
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
    for line in found.remarks:
        out.print(f"  {line}")
    if found.state != "connected":
        err.print("`ninfer-tray omp connect` writes what Oh My Pi needs.")


@app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def run(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- ARGS]", help="For Oh My Pi.")] = None,
    folder: Folder = Path(),
    pause_on_error: PauseOnError = False,
) -> None:
    """Start the engine and open Oh My Pi on it, local only. No settings file is changed."""
    run_agent("omp", arguments, folder, pause_on_error)


@app.command(name="open")
def open_window(
    folder: Annotated[Path | None, typer.Argument(help="The project's folder; by default this one.")] = None,
    recent: Annotated[bool, typer.Option("--recent", help="List the folders opened lately instead.")] = False,
) -> None:
    """Do `omp run` in a new terminal window."""
    from engine_runner.flows.run_agent import open_agent, recent_folders

    if recent:
        projects = recent_folders(Client())
        for project in projects:
            out.print(str(project))
        if not projects:
            err.print("No folder has been opened yet.")
    else:
        open_agent(Client(), folder or Path())


app.command("install")(install_omp)


def _print_yaml(text: str) -> None:
    """In ASCII, since a pipe on Windows would turn a name such as José into another code page, or into `?`.

    Our YAML has such letters only in comments and between double quotes, where these escapes stand for them.
    """
    print(text.encode("ascii", "backslashreplace").decode(), end="")


def _is_our_output(path: Path) -> bool:
    """As after `>> models.yml`."""
    try:
        return os.path.samestat(os.fstat(sys.stdout.fileno()), path.stat())
    except OSError:
        return False


def _folder(profile: str | None) -> Path:
    from engine_runner.flows.connect import omp_folder

    return omp_folder(profile)
