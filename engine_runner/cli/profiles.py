"""`profiles`: list, explain, copy, change and size the serving options."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.output import confirm, err, interactive, out, print_columns, show_notices, warn
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.formats.text import read_text
from engine_runner.protocol import profiles as ops
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import ENGINE_KINDS
from engine_runner.system.commands import as_typed

app = typer.Typer(
    name="profiles", help="Choose and change the engine's serving options.", no_args_is_help=True
)
Id = Annotated[str, typer.Argument(metavar="ID", help="A profile from `profiles list`.")]
NewId = Annotated[str, typer.Argument(metavar="NEW_ID", help="A name for the new profile.")]
Values = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OPTION=VALUE]...", help="Such as max-context=65536 or vision=off."),
]
Title = Annotated[str | None, typer.Option(help="A description for lists and menus.")]


def draft_of(text: str) -> Path:
    handle, name = tempfile.mkstemp(prefix="ninfer-profile-", suffix=".yaml")
    with os.fdopen(handle, "wb") as file:
        file.write(text.encode())
    return Path(name)


def open_in_editor(draft: Path) -> str:
    """The draft's text once the editor has closed."""
    usual = "notepad" if sys.platform == "win32" else "nano" if shutil.which("nano") else "vi"
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or usual
    try:
        words = [editor] if shutil.which(editor) else shlex.split(editor, posix=sys.platform != "win32")
        program, *arguments = (word.strip('"') for word in words)
        subprocess.run([shutil.which(program) or program, *arguments, str(draft)], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise TrayError(
            Code.EDITOR_FAILED,
            f"The editor {editor} could not be run, or ended with an error, so nothing was saved.",
            "Set VISUAL or EDITOR to your editor, or use `ninfer-tray profiles set`.",
        ) from error
    return read_text(draft).text


@app.command(name="list")
def list_profiles(as_json: AsJson = False) -> None:
    """List the profiles, and which of them suit your engine and model."""
    from engine_runner.cli.profiles_text import print_list

    profiles = Client().call(ops.ListProfiles())
    (print_json if as_json else print_list)(profiles)


@app.command()
def show(
    profile: Annotated[str | None, typer.Argument(metavar="[ID]", help="The one in use if left out.")] = None,
    command: Annotated[bool, typer.Option("--command", help="Print only the command line.")] = False,
    as_json: AsJson = False,
) -> None:
    """Explain each option, and print the exact command line."""
    from engine_runner.cli.profiles_text import print_details

    details = Client().call(ops.ShowProfile(profile))
    if as_json:
        print_json(details)
    elif not command:
        print_details(details)
    elif details.command:
        out.print(as_typed(details.command))
    elif details.profile.problem:
        raise TrayError.of(details.profile.problem)
    else:
        raise TrayError(
            Code.UNCONFIGURED, "The command line depends on the engine.", "Run `ninfer-tray setup`."
        )


@app.command()
def options(
    llama: Annotated[bool, typer.Option("--llama-cpp", help="List llama.cpp's.")] = False,
    ninfer: Annotated[bool, typer.Option("--ninfer", help="List NInfer's.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the options that a profile for your engine can hold."""
    from engine_runner.cli.profiles_text import print_options

    asked = (kind for kind, flag in zip(ENGINE_KINDS, (ninfer, llama), strict=True) if flag)
    found = Client().call(ops.ListOptions([None, *asked][-1]))
    (print_json if as_json else print_options)(found)


@app.command()
def copy(source: Id, new_id: NewId, values: Values = None, title: Title = None) -> None:
    """Make a profile of your own from another."""
    client = Client()
    _saved(client, client.call(ops.CopyProfile(source, new_id, _read_values(values), title)))


@app.command(name="set")
def set_options(
    profile: Id,
    values: Values = None,
    reset: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="Put an option back to its published value.")
    ] = None,
    extra: Annotated[
        str | None,
        typer.Option(metavar="ARGUMENTS", help="Further flags, passed on as they are. Replaces the old."),
    ] = None,
    title: Title = None,
) -> None:
    """Change one of your profiles. `off` removes an option."""
    if not (values or reset or title) and extra is None:
        raise typer.BadParameter("give at least one OPTION=VALUE, --reset, --extra or --title")
    client = Client()
    _saved(
        client,
        client.call(ops.ChangeProfile(profile, _read_values(values), tuple(reset or ()), extra, title)),
    )


@app.command()
def edit(profile: Id) -> None:
    """Open one of your profiles in $VISUAL or $EDITOR. It is saved only once it is valid."""

    client = Client()
    before = client.call(ops.ReadProfileText(profile))
    draft = draft_of(before)
    while (text := open_in_editor(draft)) != before:
        try:
            details = client.call(ops.WriteProfileText(profile, text))
        except TrayError as error:
            if interactive() and confirm(f"{error}\nEdit it again?", default=True):
                continue
            raise error.reworded(more=f"Your text is kept in {draft}.") from error
        _saved(client, details)
        break
    else:
        err.print("Nothing changed.")
    draft.unlink()


@app.command(name="import")
def import_command(
    new_id: NewId,
    script: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A script, a recipe or a recipe's name; else standard input."),
    ] = None,
) -> None:
    """Make a profile from a pasted command line. Nothing in it is run."""
    from engine_runner.formats.text import MAX_TEXT_BYTES, decode_text, masked, read_text

    client, folder = Client(), None
    recipes = client.call(ops.ListRecipes()) if script and not script.exists() else ()
    if recipe := next((each for each in recipes if each.name == str(script)), None):
        text = recipe.text
    elif script and str(script) != "-":
        text, folder = read_text(script, has_comments=True).text, str(script.absolute().parent)
    else:
        if sys.stdin.isatty():
            end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
            err.print(f"Paste the command, then press {end}.")
        text = decode_text(sys.stdin.buffer.read(MAX_TEXT_BYTES), "The input", has_comments=True).text
    _saved(client, client.call(ops.ImportProfile(new_id, masked(text), script_folder=folder)))


@app.command()
def recipes() -> None:
    """List the recipes that came with the engine. `profiles import ID NAME` takes one."""
    if found := Client().call(ops.ListRecipes()):
        print_columns([("Recipe", "For"), *((each.name, each.about) for each in found)], text_columns=(0, 1))
    else:
        err.print("This engine came with no recipes.")


@app.command()
def use(profile: Id) -> None:
    """Serve with this profile from the next start, trying its full size again."""
    client = Client()
    details = client.call(ops.UseProfile(profile))
    out.print(f"Using {details.profile.id}.")
    show_notices(details.notices)
    _mention_restart(client)


@app.command()
def remove(profile: Id) -> None:
    """Delete one of your profiles."""
    Client().call(ops.RemoveProfile(profile))
    out.print(f"Removed {profile}.")


@app.command()
def fit(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[ID] [OPTION=VALUE]...", help="All profiles if left out.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate memory against what is free now, and recommend what fits."""
    from engine_runner.cli.profiles_text import print_fit

    values = list(words or ())
    profile = values.pop(0) if values and "=" not in values[0] else None
    report = Client().call(ops.EstimateFit(profile, _read_values(values)))
    (print_json if as_json else print_fit)(report)


def _read_values(words: list[str] | None) -> dict[str, ops.OptionValue]:
    for word in words or ():
        if "=" not in word:
            raise typer.BadParameter(
                f'write "{word}" as OPTION=VALUE, such as max-context=65536 or vision=on'
            )
    return {name: value for name, _, value in (word.partition("=") for word in words or ())}


def _saved(client: Client, details: ops.ProfileDetails) -> None:
    profile = details.profile
    out.print(f"Saved {profile.id} in {details.path}.")
    show_notices(details.notices)
    if profile.problem:
        warn(f"it cannot start as things are. {profile.problem.title}")
    elif profile.active:
        _mention_restart(client)
    else:
        err.print(f"`ninfer-tray profiles use {profile.id}` serves with it.")


def _mention_restart(client: Client) -> None:
    if client.status().state in ("starting", "ready"):
        err.print("The engine takes this up at its next start: `ninfer-tray restart`.")
