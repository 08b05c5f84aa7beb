"""`models`: the model files that the app knows."""

from collections.abc import Sequence
from typing import Annotated

import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.output import (
    confirm,
    err,
    interactive,
    out,
    print_columns,
    run_job,
    show_notices,
    warn,
)
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.formats.units import format_bytes
from engine_runner.formats.wording import describe_offer
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import (
    AddModel,
    BrowseModels,
    FindModels,
    ListModels,
    ModelEntry,
    MoveModels,
    Removed,
    RemoveModel,
    RestoreModel,
    UseModel,
    VerifyModels,
)
from engine_runner.protocol.operation import Caller

app = typer.Typer(name="models", help="Browse, download, switch and remove models.", no_args_is_help=True)


@app.command(name="list")
def list_models(as_json: AsJson = False) -> None:
    """List the models. A star marks the one in use."""
    entries = Client().call(ListModels())
    if as_json:
        print_json(entries)
    else:
        _print_models(entries)


@app.command()
def add(
    source: Annotated[
        str, typer.Argument(help="A catalogue id, OWNER/REPO/FILE on Hugging Face, a URL or a path.")
    ],
    sha256: Annotated[str | None, typer.Option(metavar="HEX", help="Required with a URL.")] = None,
    as_json: AsJson = False,
) -> None:
    """Download a model, or list a file where it is. Run it again to resume."""
    try:
        entry = run_job(Client(), AddModel(source, sha256))
    except TrayError as error:
        if error.problem.code != Code.HUB_TOKEN_NEEDED or not interactive():
            raise
        err.print(str(error))
        token = typer.prompt("Token (it is not stored)", hide_input=True, err=True)
        entry = run_job(Client(), AddModel(source, sha256, caller=Caller.current().with_hub_token(token)))
    if as_json:
        print_json(entry)
        return
    _print_models([entry])
    if not entry.in_use and not entry.problem:
        err.print(f"To serve it: `ninfer-tray models use {entry.id}`.")


@app.command()
def use(
    model: str,
    install: Annotated[bool, typer.Option("--install", help="Install an engine for it if need be.")] = False,
) -> None:
    """Switch to a model, with the engine and profile that it had last."""
    try:
        switched = run_job(Client(), UseModel(model, install))
    except TrayError as error:
        if error.problem.code != Code.ENGINE_NEEDED or not confirm(
            f"{error.problem.title} Install it?", False
        ):
            raise
        switched = run_job(Client(), UseModel(model, install=True))
    out.print(f"Using {model}, with the profile {switched.selection.profile}.")


@app.command()
def browse(
    words: Annotated[list[str] | None, typer.Argument(help="Also search Hugging Face for these.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the models that suit this computer."""
    found = Client().call(BrowseModels(" ".join(words or ())))
    if problem := found.search_problem:
        warn(f"Hugging Face was not searched. {problem.title} {problem.hint}")
    if as_json:
        print_json(found.offers)
        return
    for offer in found.offers:
        out.print(f"{offer.name}  ({describe_offer(offer)})", style="bold")
        for line in filter(None, (offer.good_for, offer.fit, offer.speed, offer.quality)):
            out.print(f"  {line}")
        step = f"use {offer.installed_as}" if offer.installed_as else f"add {offer.source}"
        out.print(f"  ninfer-tray models {step}", style="dim")
    if not found.offers:
        err.print("Nothing was found.")


@app.command()
def find(as_json: AsJson = False) -> None:
    """Look for models that LM Studio, Ollama, Jan, llama.cpp or a script has downloaded."""
    found = Client().call(FindModels())
    if as_json:
        print_json(found)
    elif found:
        rows = [
            (format_bytes(model.bytes), model.catalogue_id or model.name, model.owner, model.path)
            for model in found
        ]
        print_columns([("Size", "Model", "From", "Path"), *rows], text_columns=(1, 2, 3))
        err.print("`ninfer-tray models add PATH` identifies one and uses it where it is.")
    else:
        err.print("No model files were found that are not listed already.")


@app.command()
def verify(
    model: Annotated[str | None, typer.Argument(help="One model; all of them if left out.")] = None,
    as_json: AsJson = False,
) -> None:
    """Hash models again. Exits 1 if one is damaged or missing."""
    entries = run_job(Client(), VerifyModels(id=model))
    if as_json:
        print_json(entries)
    else:
        _print_models(entries)
    if bad := [entry for entry in entries if entry.status not in ("verified", "unpinned")]:
        raise TrayError(
            Code.MODEL_DAMAGED,
            f"Not as it was when it was added: {', '.join(entry.id for entry in bad)}.",
            "Remove it with `ninfer-tray models remove --force ID`, and add it or run set-up again.",
        )


@app.command()
def restore(
    model: str,
    path: Annotated[str | None, typer.Option("--from", metavar="PATH", help="Where its file is now.")] = None,
) -> None:
    """Download a missing or damaged model again, or say where its file has moved."""
    _print_models([run_job(Client(), RestoreModel(model, path))])


@app.command()
def remove(
    model: str,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is in use, or has changed since it was downloaded.")
    ] = False,
) -> None:
    """Take a model off the list. Its file is deleted only if the app downloaded it."""
    print_removed(Client().call(RemoveModel(model, force)))


@app.command()
def move(folder: str) -> None:
    """Keep downloaded models in another folder from now on, and move them there."""
    moved = run_job(Client(), MoveModels(folder))
    out.print(f"Models are kept in {moved.folder}. Moved: {', '.join(moved.models) or 'none'}.")
    show_notices(moved.notices)


def print_removed(removed: Removed) -> None:
    freed = f", which freed {format_bytes(removed.freed_bytes)}" if removed.freed_bytes else ""
    out.print(f"Removed {removed.id}{freed}.")
    for path in removed.kept:
        out.print(f"Left in place: {path}")


def _print_models(entries: Sequence[ModelEntry]) -> None:
    if not entries:
        err.print("No models yet. `ninfer-tray setup` or `ninfer-tray models add` gets one.")
        return
    rows = [
        (
            f"{entry.id} *" if entry.in_use else entry.id,
            format_bytes(entry.bytes),
            entry.status,
            entry.format or "",
            entry.path,
        )
        for entry in entries
    ]
    print_columns([("Model", "Size", "Status", "Format", "Path"), *rows], text_columns=(0, 2, 3, 4))
    warn(*(entry.problem for entry in entries if entry.problem))
