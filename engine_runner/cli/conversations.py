"""`conversations`: the copies that the engine keeps on disk across restarts."""

import time
from typing import Annotated

import typer
from msgspec import structs

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.output import confirm, err, out, print_columns, show_notices
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.formats.units import UNKNOWN, format_age, format_bytes, format_count
from engine_runner.protocol.conversations import (
    COLD_RESTART,
    NOT_ENCRYPTED,
    DeleteConversations,
    ListConversations,
    SavedConversation,
)
from engine_runner.protocol.snapshot import Notice

app = typer.Typer(name="conversations", help="Conversations saved on disk across restarts.")


@app.command(name="list")
def list_conversations(as_json: AsJson = False) -> None:
    """List them with size and age, newest first. Plain `conversations` does the same."""
    client = Client()
    found = client.call(ListConversations())
    if as_json:
        print_json(found)
        return
    if saved := found.conversations:
        print_columns([("Conversation", "Tokens", "Size", "Age", "Next turn"), *map(_row, saved)], (0, 4))
        err.print(f"{format_bytes(sum(each.bytes for each in saved))} in all. {NOT_ENCRYPTED}")
    else:
        err.print("No conversation is saved.")
    if found.unsaved:
        err.print(f"The running engine has {found.unsaved} to save, once it is idle or stops.")
    if found.keeping is None and client.status().state != "unconfigured":
        err.print(COLD_RESTART)


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_conversations(as_json)


@app.command()
def delete(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="An id, or its first characters.")
    ] = None,
    cold: Annotated[bool, typer.Option("--cold", help="Those that this set-up cannot resume.")] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="All of them. A running engine restarts to forget them.")
    ] = False,
) -> None:
    """Delete saved copies. Clients keep their own history, so the next turn is only slower."""
    if bool(ids) + cold + everything != 1:
        raise typer.BadParameter("give ids, --cold or --all")
    client = Client()
    if cold:
        ids = [each.id for each in client.call(ListConversations()).conversations if each.warm is False]
    deleted = client.call(DeleteConversations(tuple(ids or ()), everything))
    freed = format_bytes(sum(each.bytes for each in deleted))
    out.print(f"Deleted {len(deleted)}, which frees {freed}." if deleted else "Nothing to delete.")


def confirm_going_cold(warning: Notice | None, condition: str = "") -> None:
    """In a terminal, the user may call it off."""
    if warning:
        show_notices([structs.replace(warning, title=condition + warning.title)])
        if not confirm("Go on?", default=True):
            raise typer.Abort


def _row(saved: SavedConversation) -> tuple[str, ...]:
    next_turn = {True: "warm", False: f"cold (changed: {', '.join(saved.differs_in)})", None: UNKNOWN}
    age = format_age(time.time() - saved.saved_at)
    return saved.id, format_count(saved.tokens), format_bytes(saved.bytes), age, next_turn[saved.warm]
