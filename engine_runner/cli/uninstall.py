"""`ninfer-tray uninstall`. The packages' uninstallers run it before they delete the program."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from engine_runner.cli.arguments import Yes
from engine_runner.cli.lifecycle import requests_at_stake
from engine_runner.cli.output import confirm, err, interactive, out, warn
from engine_runner.client import Client
from engine_runner.formats.units import format_bytes
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

app = typer.Typer()

_KEPT_LISTED = 40


@app.command()
def uninstall(
    yes: Yes = False,
    keep_omp: Annotated[
        bool, typer.Option("--keep-omp", help="Leave the agents' settings as they are.")
    ] = False,
    delete_models: Annotated[
        bool, typer.Option("--delete-models", help="Delete the models and engines that the app downloaded.")
    ] = False,
    delete_settings: Annotated[
        bool,
        typer.Option(
            "--delete-settings", help="Delete settings, profiles, token, history, conversations and logs."
        ),
    ] = False,
    by_uninstaller: Annotated[bool, typer.Option("--by-uninstaller", hidden=True)] = False,
) -> None:
    """Before removing the program: quit, remove start at login and undo the Oh My Pi config.

    Models and settings stay unless you ask.
    """
    from engine_runner.flows import uninstall as flow

    client = Client()
    paths = client.paths
    folders = [] if keep_omp else flow.connected_folders(paths)
    if not yes:
        if not interactive():
            raise TrayError(Code.NEEDS_ANSWER, "There is no terminal to ask in.", "Run it again with --yes.")
        if cut := requests_at_stake(client):
            err.print(cut)
        if not confirm("Quit NInfer Tray and uninstall it?", default=False):
            raise typer.Exit(1)
        folders = [
            (a, each) for a, each in folders if confirm(f"Undo its changes to {a.title} in {each}?", True)
        ]
        if not delete_models and (size := flow.downloaded_bytes(paths)):
            delete_models = confirm(
                f"Delete the downloaded models and engines ({format_bytes(size)})?", False
            )

    client.quit()
    for agent, folder in folders:
        _undo(client, agent.name, folder)
    flow.remove_autostart(paths)
    out.print("NInfer Tray is not running, and will not start at login.")
    if delete_models:
        freed, kept = flow.delete_downloads(paths)
        out.print(f"Deleted {format_bytes(freed)} of models and engines.")
        _report_kept(kept)
    else:
        out.print("Your models and engines are kept.")
    if delete_settings:
        kept = flow.delete_settings(paths)
        out.print("Deleted the settings, token and history.")
        _report_kept(kept)
    else:
        out.print(f"Your settings are kept in {paths.config}")
    if not by_uninstaller:
        err.print(f"To remove the program itself, {_how_to_remove()}.")


def _report_kept(kept: list[Path]) -> None:
    for path in kept[:_KEPT_LISTED]:
        name = "".join(c if c.isprintable() else "?" for c in str(path))
        out.print(f"Kept your own {'folder' if path.is_dir() else 'file'} {name}")
    if len(kept) > _KEPT_LISTED:
        out.print(f"Kept {len(kept) - _KEPT_LISTED:,} more of your own.")


def _undo(client: Client, name: str, folder: Path) -> None:
    from engine_runner.flows.connect import find_agent, undo_connect

    agent = find_agent(name)
    try:
        outcome = undo_connect(client, folder, agent)
    except TrayError as error:
        raise error.reworded(more="To uninstall without undoing, add --keep-omp.") from error
    out.print(f"Undid the changes to {agent.title} in {folder}")
    warn(*outcome.warnings)


def _how_to_remove() -> str:
    if not getattr(sys, "frozen", False):
        return "use the tool that installed it, such as `pipx uninstall ninfer-tray`, or delete the checkout"
    folder = Path(sys.executable).parent
    uninstaller = folder / ("ninfer-tray-uninstall.exe" if sys.platform == "win32" else "uninstall.sh")
    return f"run {uninstaller}" if uninstaller.exists() else f"delete {folder}"
