"""Installing this very release on another machine. Only its libraries come from a package index."""

import asyncio
import base64
from importlib.resources import files

import msgspec
from msgspec import Struct

from engine_runner.backends.reach.command import FarCommand
from engine_runner.backends.reach.link import from_machine
from engine_runner.backends.reach.shells import Shell
from engine_runner.backends.reach.wheel import own_requirements, own_wheel
from engine_runner.catalogue.places import evidence
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.link import MARK
from engine_runner.protocol.operation import Progress, Report

_STEPS = 4


class _Message(Struct):
    phase: str | None = None
    program: str | None = None
    problem: Problem | None = None


async def install(shell: Shell, report: Report) -> str:
    """The path of the program there."""
    name, done = shell.spec.name, 0
    report(Progress(name, "Sending", done, _STEPS, "steps"))
    script = await asyncio.to_thread(_script, shell.spec.home)
    said: tuple[str, ...] = ()
    for argv in shell.python_commands():
        command = await asyncio.to_thread(FarCommand, argv, shell.environment)
        try:
            sending = asyncio.create_task(asyncio.to_thread(command.send, script, last=True))
            while line := await asyncio.to_thread(command.next_message):
                message = msgspec.json.decode(line, type=_Message)
                if message.problem:
                    raise TrayError.of(from_machine(name, message.problem))
                done += 1
                finished = bool(message.program)
                report(Progress(name, message.phase or "Installed", done, _STEPS, "steps", finished=finished))
                if message.program:
                    return message.program
            await sending
        except asyncio.CancelledError:
            command.kill()
            raise
        finally:
            code = await asyncio.to_thread(command.finish)
        if failure := shell.own_failure(code, command.said):
            raise TrayError.of(failure)
        if done:
            raise TrayError(
                "install_failed", f"The install on {name} broke off.", "Run it again.", evidence(command.said)
            )
        said = said or command.said
    raise TrayError(
        "python_missing", f"{name} has no Python.", "Install Python 3.11 or newer there.", evidence(said)
    )


def _script(home: str | None) -> bytes:
    wheel_name, wheel = own_wheel()
    order = {
        "home": home,
        "requirements": own_requirements(),
        "wheel_name": wheel_name,
        "wheel": base64.b64encode(wheel).decode(),
    }
    source = files("resources").joinpath("far_install.py").read_text(encoding="utf-8")
    return f"{source}\ninstall({MARK.decode()!a}, {msgspec.json.encode(order).decode()!a})\n".encode()
