"""`ninfer-tray autostart`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.output import err, out
from engine_runner.cli.plain import print_json
from engine_runner.system.autostart import Autostart, login_entries, start_at_login
from engine_runner.system.paths import Paths

app = typer.Typer(name="autostart", help="Start at login. Off until you enable it.", no_args_is_help=True)


@app.command()
def enable(
    headless: Annotated[
        bool, typer.Option("--headless", help="Start only the runner, with no tray (on Linux, with systemd).")
    ] = False,
) -> None:
    """Open the tray at login, or start only the runner. Each replaces the other."""
    start_at_login(Paths.current(), "runner" if headless else "tray")
    chosen = Autostart(Paths.current(), headless=headless)
    out.print(f"The {'runner' if headless else 'tray'} will start at login: {chosen.location}")
    if headless and sys.platform == "linux":
        err.print(f"To start it now: systemctl --user start {Path(chosen.location).name}")
        err.print("To have it run from boot, with nobody logged in: loginctl enable-linger")


@app.command()
def disable() -> None:
    """Start nothing at login. What is running now keeps running."""
    start_at_login(Paths.current(), None)
    out.print("Nothing will start at login.")


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show what starts at login."""
    entries = login_entries(Paths.current())
    if as_json:
        print_json({name: {"enabled": e.enabled(), "location": e.location} for name, e in entries.items()})
        return
    lines = [f"The {name} starts at login: {e.location}" for name, e in entries.items() if e.enabled()]
    out.print("\n".join(lines) or "Nothing starts at login. Turn it on with `ninfer-tray autostart enable`.")
