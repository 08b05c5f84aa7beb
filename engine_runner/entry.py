"""The entry point. It dispatches before importing Qt or Typer, so that `token` and `start` are fast."""

import gc
import io
import os
import sys

from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.system.paths import HOME_VARIABLE, Paths
from engine_runner.system.relaunch import AT_LOGIN


def main() -> int:
    _prepare_streams()
    try:
        code = _dispatch(_take_home(sys.argv[1:]))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if os.environ.get("NINFER_TRAY_DEBUG") or (
            "--worker" in sys.argv and not isinstance(error, TrayError)
        ):
            raise
        problem = problem_from(error)
        details = [f"  | {line}" for line in problem.details]
        print(f"Error: {problem.title}", *details, problem.hint, sep="\n", file=sys.stderr)
        return 1
    return code


def _dispatch(arguments: list[str]) -> int:
    if arguments == ["token"]:
        import logging

        from engine_runner.client import Client

        logging.disable()  # Oh My Pi on Windows takes stderr for part of the key
        print(Client().token())
        return 0
    if arguments == ["start"]:
        from engine_runner.cli.starting import start_and_report

        start_and_report()
        gc.freeze()  # or Python's exit first searches every module for garbage
        return 0
    if arguments in (["status"], ["ps"], ["status", "--json"]):
        gc.disable()
        from engine_runner.cli.status import report_status

        report_status(as_json="--json" in arguments)
        gc.freeze()
        return 0
    if arguments == ["status", "--json", "--watch"]:
        from engine_runner.cli.feed import print_feed
        from engine_runner.client import Client

        print_feed(Client())
        return 0
    if arguments[:1] == ["--worker"] and arguments[1:2] and arguments[1].startswith("engine_runner."):
        import importlib

        return int(importlib.import_module(arguments[1]).main(arguments[2:]))
    if at_login := arguments == [AT_LOGIN]:
        arguments = []
    if not arguments and "_NINFER_TRAY_COMPLETE" not in os.environ:  # the shell's Tab gives no arguments
        from importlib.util import find_spec

        from engine_runner.system.qt_libraries import has_screen, require_qt_libraries

        if has_screen() and find_spec("PySide6"):  # `machines install` leaves Qt out
            require_qt_libraries()
            import gui.app

            return gui.app.main(Paths.current(), by_hand=not at_login)
    from engine_runner.cli.app import run

    return run(arguments or ["quickstart"], _serve)


def _serve() -> None:
    from engine_runner.runner.process import serve

    serve(Paths.current(), foreground=True)


def _take_home(arguments: list[str]) -> list[str]:
    """Move `--home DIR`, wherever it stands before a `--`, into the environment, which children inherit."""
    rest = list(arguments)
    home = os.environ.get(HOME_VARIABLE)
    for index, argument in enumerate(arguments):
        if argument == "--":
            break
        if argument.startswith("--home="):
            home = rest.pop(index).partition("=")[2]
            break
        if argument == "--home" and index + 1 < len(arguments):
            home = rest[index + 1]
            del rest[index : index + 2]
            break
    if home:
        os.environ[HOME_VARIABLE] = home
        os.environ[HOME_VARIABLE] = str(Paths.current().home)  # absolute, as children run elsewhere
    return rest


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # the windowed launcher has none
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a legacy code page lacks some of our characters
