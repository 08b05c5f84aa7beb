"""`config`: the settings file from the command line."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from engine_runner.cli.output import err, out, print_json
from engine_runner.client import Client
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.system.paths import Paths

app = typer.Typer(name="config", help="Read and change settings.", no_args_is_help=True)


@app.command()
def get(
    name: Annotated[str | None, typer.Argument(help="One setting; all of them if left out.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print settings."""
    from engine_runner.storage.settings_file import SettingsFile, setting_name

    values = msgspec.structs.asdict(SettingsFile(Paths.current()).read())
    if as_json:
        print_json(values[setting_name(name)] if name else values)
    elif name:
        out.print(_spell(values[setting_name(name)]))
    else:
        out.print("\n".join(f"{key}: {_spell(value)}" for key, value in values.items()))


@app.command(name="set")
def set_setting(
    name: str, value: Annotated[str, typer.Argument(help="`null` restores the default.")]
) -> None:
    """Change one setting."""
    from engine_runner.storage.settings_file import PATH_SETTINGS, setting_name, setting_value

    name = setting_name(name)
    checked = setting_value(name, None if value.lower() == "null" else value)
    if checked and name in PATH_SETTINGS:
        checked = str(Path(checked).expanduser().absolute())
    client = Client()
    client.call(ChangeSettings({name: checked}))
    out.print(f"{name}: {_spell(checked)}")
    if name in ("engine", "model", "profile", "gpu") and client.status().state == "ready":
        err.print("The engine takes this up at its next start: `ninfer-tray restart`.")


@app.command()
def path() -> None:
    """Print where the settings file is."""
    out.print(str(Paths.current().settings))


def _spell(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
