"""`engines`: server builds, side by side."""

from typing import Annotated

import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.conversations import confirm_going_cold
from engine_runner.cli.models import print_removed
from engine_runner.cli.output import err, out, print_columns, run_job
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.formats.units import format_bytes
from engine_runner.formats.wording import NOT_PINNED, describe_update
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.library import (
    CheckEngine,
    EngineEntry,
    InstallEngine,
    InstallOmp,
    ListEngines,
    RemoveEngine,
    RollBackEngine,
    UpgradeEngine,
)

app = typer.Typer(name="engines", help="Install, upgrade and roll back engines.", no_args_is_help=True)


@app.command(name="list")
def list_engines(as_json: AsJson = False) -> None:
    """List the engines."""
    entries = Client().call(ListEngines())
    if as_json:
        print_json(entries)
    elif entries:
        rows = [(entry.id, format_bytes(entry.bytes), _role(entry), entry.path) for entry in entries]
        print_columns([("Engine", "Size", "Status", "Path"), *rows], text_columns=(0, 2, 3))
    else:
        err.print("No engines yet. `ninfer-tray setup` installs one.")


@app.command()
def install(
    source: Annotated[str, typer.Argument(help="A catalogue id, a lane, or an archive's path or URL.")],
    sha256: Annotated[
        list[str] | None, typer.Option(metavar="HEX", help="Required with a URL; once for each volume.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Install an engine beside the others, from tar.gz, zip, 7z or the first of split volumes."""
    _install(InstallEngine(source, tuple(sha256 or ())), as_json)


@app.command()
def build(
    repository: Annotated[str, typer.Argument(help="A git address or folder.")],
    commit: Annotated[str, typer.Option(metavar="SHA", help="The commit, all 40 digits.")],
    define: Annotated[
        list[str] | None, typer.Option("--define", "-D", metavar="NAME=VALUE", help="A CMake setting.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Build an engine from source with CMake and Ninja."""
    cmake = tuple(f"-D{setting}" for setting in define or ())
    _install(InstallEngine(repository, commit=commit, cmake=cmake), as_json)


@app.command()
def check(as_json: AsJson = False) -> None:
    """Look for a newer engine than the one in use. Nothing is installed."""
    update = run_job(Client(), CheckEngine())
    if as_json:
        print_json(update)
        return
    out.print("\n".join(describe_update(update)))
    if update.available:
        err.print("To install it: `ninfer-tray engines upgrade`.")


@app.command()
def upgrade(
    engine: Annotated[
        str | None,
        typer.Argument(help="An id, an executable or an archive. Left out, it is the lane's newest."),
    ] = None,
) -> None:
    """Switch to another engine. Unless it answers a real request, the old one comes back."""
    condition = "" if engine else "If there is a newer engine, "
    confirm_going_cold(Client().call(PreviewChange(other_engine=True)), condition)
    switched = run_job(Client(), UpgradeEngine(engine))
    if switched.changed:
        out.print(f"Upgraded to {switched.selection.engine}\n`ninfer-tray engines rollback` goes back.")
        for entry in Client().call(ListEngines()):
            if entry.in_use:
                _say_if_unpinned(entry)
    else:
        out.print(f"Nothing to do: {switched.selection.engine} is in use already.")


@app.command()
def rollback() -> None:
    """Go back to the engine before this one, with its model and profile."""
    confirm_going_cold(Client().call(PreviewChange(other_engine=True)))
    out.print(f"Rolled back to {run_job(Client(), RollBackEngine()).selection.engine}")


@app.command()
def remove(engine: str) -> None:
    """Delete an installed engine. Models in its folder stay."""
    print_removed(Client().call(RemoveEngine(engine)))


def install_omp() -> None:
    """Download the pinned Oh My Pi, which is then used when none is on PATH."""
    out.print(run_job(Client(), InstallOmp()))


def _install(request: InstallEngine, as_json: bool) -> None:
    entry = run_job(Client(), request)
    if as_json:
        print_json(entry)
        return
    out.print(f"Installed {entry.id}: {entry.path}")
    _say_if_unpinned(entry)
    if not entry.in_use:
        err.print(f"To switch to it: `ninfer-tray engines upgrade {entry.id}`.")


def _say_if_unpinned(entry: EngineEntry) -> None:
    if entry.release:
        err.print(f"This is release {entry.release.tag} of {entry.release.repository}. {NOT_PINNED}")


def _role(entry: EngineEntry) -> str:
    roles = {"in use": entry.in_use, "previous": entry.previous, "your own": not entry.installed}
    roles |= {"missing": entry.missing, "update available": bool(entry.update and entry.update.available)}
    return ", ".join(role for role, holds in roles.items() if holds)
