"""`config`: the settings file from the command line."""

from typing import Annotated

import msgspec
import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.conversations import confirm_going_cold
from engine_runner.cli.output import err, out, show_notices, warn
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.system.paths import Paths

app = typer.Typer(name="config", help="Read and change settings.", no_args_is_help=True)


@app.command()
def get(
    name: Annotated[str | None, typer.Argument(help="One setting; all of them if left out.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print settings."""
    from engine_runner.flows.settings import read_settings

    found, warnings = read_settings(Client(), name)
    show_notices(warnings)
    if as_json:
        print_json(found)
    else:
        out.print(
            _spell(found) if name else "\n".join(f"{key}: {_spell(value)}" for key, value in found.items())
        )


@app.command(name="set")
def set_setting(
    name: str, value: Annotated[str, typer.Argument(help="`null` restores the default.")]
) -> None:
    """Change one setting."""
    from engine_runner.flows.settings import SERVING_SETTINGS, doubt_about, typed_setting

    client = Client()
    name, checked = typed_setting(client, name, value)
    if name in SERVING_SETTINGS:
        confirm_going_cold(client.call(PreviewChange({name: checked})))
    client.call(ChangeSettings({name: checked}))
    out.print(f"{name}: {_spell(checked)}")
    if checked and (doubt := doubt_about(client, name, checked)):
        warn(doubt)
    elif name in SERVING_SETTINGS and client.status().state == "ready":
        err.print("The engine takes this up at its next start: `ninfer-tray restart`.")


@app.command()
def path() -> None:
    """Print where the settings file is."""
    out.print(str(Paths.current().settings))


def _spell(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
