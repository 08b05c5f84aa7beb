"""`config`: the settings file from the command line."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from engine_runner.cli.conversations import confirm_going_cold
from engine_runner.cli.output import err, out, print_json, show_notices
from engine_runner.client import Client, TrayError
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.machines import RUNNERS_SETTINGS
from engine_runner.protocol.profiles import ShowProfile
from engine_runner.system.paths import Paths

app = typer.Typer(name="config", help="Read and change settings.", no_args_is_help=True)

_SERVING_SETTINGS = ("engine", "model", "profile", "gpu", "save_slots")


@app.command()
def get(
    name: Annotated[str | None, typer.Argument(help="One setting; all of them if left out.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print settings."""
    from engine_runner.storage.settings_file import SettingsFile, setting_name

    client = Client()
    own = name is not None and setting_name(name) in RUNNERS_SETTINGS  # known while a machine is away too
    values = msgspec.structs.asdict(SettingsFile(client.paths).read() if own else client.settings())
    if own or client.active_kind() not in ("ssh", "wsl"):
        show_notices(SettingsFile(client.paths).examine().warnings)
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
    client = Client()
    if checked and name in PATH_SETTINGS and client.active_kind() not in ("ssh", "wsl"):
        checked = str(Path(checked).expanduser().absolute())
    if name in _SERVING_SETTINGS:
        confirm_going_cold(client, PreviewChange({name: checked}))
    client.call(ChangeSettings({name: checked}))
    out.print(f"{name}: {_spell(checked)}")
    if checked and (doubt := _doubt(client, name, checked)):
        err.print(f"Warning: {doubt}", style="yellow")
    elif name in _SERVING_SETTINGS and client.status().state == "ready":
        err.print("The engine takes this up at its next start: `ninfer-tray restart`.")


@app.command()
def path() -> None:
    """Print where the settings file is."""
    out.print(str(Paths.current().settings))


def _doubt(client: Client, name: str, value: Any) -> str | None:
    """Why this may not do what was meant. It is no refusal, as the file or the card may be yet to come."""
    from engine_runner.launch.cards import choose_gpu

    try:
        if name == "lane":
            return "This only names the lane. `ninfer-tray setup --lane ID` installs one and switches to it."
        if name == "profile":
            client.call(ShowProfile(value))
        elif name == "gpu":
            choose_gpu(client.status().gpus, value)
        elif name in ("engine", "model") and client.active_kind() == "local" and not Path(value).is_file():
            return f"There is no file {value}, so the engine cannot start."
    except TrayError as error:
        return "\n  ".join((str(error), *error.problem.details))
    return None


def _spell(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
