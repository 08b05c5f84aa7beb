"""The `ninfer-tray` command and its subcommands."""

import importlib
import os
from collections.abc import Callable
from typing import Annotated

import typer

from engine_runner import __version__
from engine_runner.cli import lifecycle

_MODULES = (
    *("quickstart", "setup", "omp", "agents", "check", "clients", "lanes", "models", "downloads", "engines"),
    *("profiles", "conversations", "machines", "config", "autostart", "history", "bench", "doctor"),
    "uninstall",
)
_EVERYDAY = ("start", "stop", "restart", "sleep", "pause", "resume", "quit", "status", "logs", "token")


_ALIASES: dict[tuple[str, ...], tuple[str, ...]] = {
    ("version",): ("--version",),
    ("ps",): ("status",),
    ("list",): ("models", "list"),
    ("pull",): ("models", "add"),
    ("config", "list"): ("config", "get"),
}
"""What users of Ollama, LM Studio and git try first."""


def _in_own_words(arguments: list[str]) -> list[str]:
    if arguments[0] == "help":
        return [*arguments[1:], "--help"]
    for alias, own in _ALIASES.items():
        if tuple(arguments[: len(alias)]) == alias:
            return [*own, *arguments[len(alias) :]]
    return arguments


def _modules_for(command: str) -> tuple[str, ...]:
    """The modules that this command needs beside `lifecycle`. Importing them is much of a command's time."""
    if command in _EVERYDAY:
        return ()
    is_completing = "_NINFER_TRAY_COMPLETE" in os.environ  # the shell's Tab offers every command
    return (command,) if command in _MODULES and not is_completing else _MODULES


def run(arguments: list[str], become_runner: Callable[[], None]) -> int:
    """`become_runner` is passed in because commands may not import the runner."""
    arguments = _in_own_words(arguments)
    app = typer.Typer(
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    app.add_typer(lifecycle.app)
    for name in _modules_for(arguments[0]):
        app.add_typer(importlib.import_module(f"engine_runner.cli.{name}").app)
    try:
        app(arguments, prog_name="ninfer-tray", obj=become_runner)
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    return 0


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ninfer-tray {__version__}")
        raise typer.Exit


def _options(
    home: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Keep all files under this folder, as NINFER_TRAY_HOME does."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Set up, run and watch a local NInfer engine, and connect Oh My Pi to it.

    With no command it opens the tray or, without a screen, runs `quickstart`.
    """
