"""`agents`: run and connect any coding agent. `omp` shares these steps."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from msgspec import structs

from engine_runner.cli.arguments import AsJson, Yes
from engine_runner.cli.output import confirm, err, out, print_columns, warn
from engine_runner.cli.plain import print_json
from engine_runner.cli.starting import progress_printer
from engine_runner.client import Client
from engine_runner.formats.units import format_age
from engine_runner.protocol.agents import (
    AgentCommand,
    ConnectChoices,
    ConnectionStatus,
    ConnectOutcome,
    ConnectPreview,
)
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.system.commands import command_line

app = typer.Typer(
    name="agents", help="Run or connect Claude Code, Codex and other agents.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(help="omp, claude-code, codex, opencode, qwen-code or pi.")]
Folder = Annotated[Path, typer.Option(metavar="DIR", help="The project's folder.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the diff and write nothing.")]
PauseOnError = Annotated[
    bool, typer.Option("--pause-on-error", help="Wait for Enter after a failure, so that it can be read.")
]


@app.command(name="list")
def list_them(as_json: AsJson = False) -> None:
    """Say which are installed and connected, and when each was last seen."""
    from engine_runner.flows.connect import list_agents

    entries = list_agents(Client(), in_shell=True)
    if as_json:
        print_json(entries)
        return
    rows = [
        (
            each.name,
            "yes" if each.program else "no",
            _state_in_words(each.connection),
            format_age(time.time() - each.last_seen) if each.last_seen else "",
        )
        for each in entries
    ]
    print_columns([("Agent", "Installed", "Settings", "Last seen"), *rows], text_columns=range(4))
    for each in entries:
        for remark in each.connection.remarks:
            out.print(f"{each.name}: {remark}")


def _state_in_words(status: ConnectionStatus) -> str:
    if status.state == "connected" and status.in_force:
        return "connected, with exceptions"
    return status.state.replace("_", " ")


@app.command(name="run", context_settings={"ignore_unknown_options": True})
def run_agent(
    name: Name,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- ARGS]", help="For the agent.")] = None,
    folder: Folder = Path(),
    pause_on_error: PauseOnError = False,
) -> None:
    """Start the engine and open an agent on it, local only. No settings file is changed."""
    from engine_runner.flows.connect import find_agent
    from engine_runner.flows.run_agent import prepare_run

    try:
        launch, warnings = prepare_run(
            Client(), arguments or (), folder, progress_printer(), find_agent(name)
        )
        warn(*warnings)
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


@app.command(hidden=True, context_settings={"ignore_unknown_options": True})
def plain(name: Name, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Start an agent on its own settings, with the token. The script that connect makes runs this."""
    from engine_runner.flows.connect import find_agent
    from engine_runner.flows.run_agent import plain_launch

    launch, warnings = plain_launch(Client(), arguments or (), find_agent(name))
    warn(*warnings)
    raise typer.Exit(_hand_over(launch, come_back=False))


@app.command()
def connect(
    name: Name,
    default: Annotated[
        bool | None,
        typer.Option("--default/--no-default", help="Make it the agent's default. On if it has no other."),
    ] = None,
    lean_tools: Annotated[
        bool | None,
        typer.Option(
            "--lean-tools/--all-tools", help="Claude Code only: leave out tools that few people use."
        ),
    ] = None,
    progress: Annotated[
        bool | None,
        typer.Option("--progress/--no-progress", help="Show inside the agent what a turn waits for."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Write the local model into an agent's own settings."""
    from engine_runner.flows.connect import find_agent, preview_connect, saved_choices

    client, agent = Client(), find_agent(name)
    saved = saved_choices(client, agent=agent)
    choices = amended(saved, make_default=default, lean_tools=lean_tools, progress=progress)
    preview = preview_connect(client, choices, agent=agent, in_shell=True)
    if lean_tools and not preview.lean_tools_costs:
        raise typer.BadParameter(f"{agent.title} has no shorter list of tools", param_hint="--lean-tools")
    if progress and not preview.progress_shows and name != "omp":
        warn(f"{agent.title} gets no status line of ours: it has your own, or no place for one.")
    review_and_write(client, name, preview, dry_run=dry_run, yes=yes)


@app.command()
def undo(name: Name) -> None:
    """Take back what connect wrote, and nothing else."""
    take_back(name, None)


def take_back(name: str, folder: Path | None) -> None:
    from engine_runner.flows.connect import find_agent, undo_connect

    agent = find_agent(name)
    folder = folder or agent.folder(os.environ)
    _report(outcome := undo_connect(Client(), folder, agent), "Restored")
    if not (outcome.changed or outcome.warnings):
        out.print(f"There is nothing of ours to take back in {folder}.")


def review_and_write(client: Client, name: str, preview: ConnectPreview, *, dry_run: bool, yes: bool) -> None:
    from engine_runner.flows.connect import apply_connect, find_agent

    agent, command = find_agent(name), "omp {}" if name == "omp" else f"agents {{}} {name}"
    for line in preview.diff.splitlines():
        out.print(line, style=_DIFF_STYLES.get(line[:1]))
    _explain_choices(preview)
    warn(*preview.warnings, *(each.sentence for each in preview.in_force))
    if dry_run:
        err.print("Nothing was written." if preview.diff else "There is nothing to change.")
        return
    if preview.diff and not yes and not confirm("Write these changes?", default=True):
        raise TrayError(
            Code.DECLINED,
            "Nothing was written.",
            f"`ninfer-tray {command.format('run')}` works without connecting.",
        )
    outcome = apply_connect(client, preview, agent)
    _report(outcome, "Wrote")
    if any(each.overrules for each in preview.in_force):
        out.print(
            f"{agent.title} does not reach the local model yet, for the reason above. "
            f"`ninfer-tray {command.format('run')}` works now."
        )
    elif outcome.changed:
        out.print(f"{agent.title} is connected. `ninfer-tray {command.format('undo')}` takes this back.")
    else:
        out.print(f"{agent.title} is connected already; nothing was changed.")


def _explain_choices(preview: ConnectPreview) -> None:
    choices = preview.choices
    if preview.diff and choices.keep_warm:
        err.print(f"Keep the cache warm (--no-keep-warm leaves it out): {preview.keep_warm_costs}")
    if preview.lean_tools_costs:
        offer = "on (--all-tools turns it off)" if choices.lean_tools else "off (--lean-tools turns it on)"
        err.print(f"The shorter list of tools is {offer}. {preview.lean_tools_costs}")
    if preview.progress_shows:
        offer = "on (--no-progress turns it off)" if choices.progress else "off (--progress turns it on)"
        err.print(f"Showing progress is {offer}. {preview.progress_shows}")


_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def _hand_over(launch: AgentCommand, *, come_back: bool) -> int:
    """Ctrl-C and every other signal belong to the agent from here on."""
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


def amended(choices: ConnectChoices, **given: object) -> ConnectChoices:
    return structs.replace(choices, **{name: value for name, value in given.items() if value is not None})


def _report(outcome: ConnectOutcome, verb: str) -> None:
    for path in outcome.changed:
        out.print(f"{verb} {path}" if Path(path).exists() else f"Removed {path}")
    for backup in outcome.backups:
        out.print(f"Backup: {backup}")
    warn(*outcome.warnings)
