"""The far end of a link: what another machine's runner starts here through `ssh` or `wsl.exe`."""

import os
import socket
import sys
from pathlib import Path

import msgspec
from msgspec import structs

from engine_runner import __version__
from engine_runner.client.core import Client
from engine_runner.client.transport import read_contact
from engine_runner.protocol.control import MARK, Greeting, Opening
from engine_runner.protocol.errors import problem_from
from engine_runner.protocol.lifecycle import Ping
from engine_runner.protocol.machines import CommandResult
from engine_runner.protocol.operation import PROTOCOL_VERSION, Caller
from engine_runner.system.commands import run_command
from engine_runner.system.multiplex import Multiplexer
from engine_runner.system.paths import HOME_VARIABLE, Paths
from engine_runner.system.ports import LOOPBACK
from engine_runner.system.relaunch import app_command


def main(_: list[str]) -> int:
    """Ends with its input. The runner that it may have started is detached, and lives on."""
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    greeting = Greeting(protocol=PROTOCOL_VERSION, version=__version__)
    try:
        greeting = _answer(msgspec.json.decode(source.readline(), type=Opening), greeting)
    except Exception as error:
        greeting = structs.replace(greeting, problem=problem_from(error))
    sink.write(b"\n" + MARK + msgspec.json.encode(greeting) + b"\n")
    sink.flush()
    if contact := greeting.contact:
        Multiplexer(source, sink, lambda: socket.create_connection((LOOPBACK, contact.port))).run()
        os._exit(0)  # without waiting for the thread that is stuck reading
    return 0


def _answer(opening: Opening, greeting: Greeting) -> Greeting:
    if opening.home:
        os.environ[HOME_VARIABLE] = str(Path(opening.home).expanduser().absolute())
    paths = Paths.current()
    if opening.run is not None:  # whatever the release, since `quit` is the cure for a mismatch
        return structs.replace(greeting, result=_run(paths, opening.run))
    if opening.protocol != PROTOCOL_VERSION:
        return greeting
    Client(paths).call(Ping(), spawn=opening.start)
    return structs.replace(greeting, contact=read_contact(paths), caller=Caller.current())


def _run(paths: Paths, arguments: tuple[str, ...]) -> CommandResult:
    done = run_command(
        app_command(paths, *arguments), os.environ | {"PYTHONIOENCODING": "utf-8"}, seconds=None
    )
    return CommandResult(done.returncode, done.stdout, done.stderr)
