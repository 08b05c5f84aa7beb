"""`clients`: settings to copy into other programs."""

from typing import Annotated

import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.output import err, out
from engine_runner.cli.plain import print_json
from engine_runner.client import Client

app = typer.Typer()


@app.command()
def clients(
    name: Annotated[str | None, typer.Argument(help="A client's id. Without one, they are listed.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print settings to paste into an editor, a chat page, an agent or a program."""
    from engine_runner.flows.connect import client_settings

    known = client_settings(Client())
    chosen = [client for client in known if name is None or name.lower().replace(" ", "-") == client.id]
    if not chosen:
        raise typer.BadParameter(f"Choose one of {', '.join(client.id for client in known)}.")
    if as_json:
        print_json(chosen)
    elif name is None:
        for client in known:
            out.print(f"{client.id:<12} {client.name}")
        err.print("`ninfer-tray clients ID` prints a client's settings.")
    else:
        (client,) = chosen
        print(client.text, end="", flush=True)
        for line in (f"This goes in {client.where}.", *client.notes):
            err.print(line)
        err.print(f"`ninfer-tray token` prints the token. More: {client.docs}")
