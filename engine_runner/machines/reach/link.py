"""The near end of a link to another machine's runner."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import msgspec
from msgspec import Struct, structs

from engine_runner import __version__
from engine_runner.catalogue.places import evidence
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.machines.reach.command import FarCommand
from engine_runner.machines.reach.shells import MISSING, FarShell
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.control import Contact, Greeting, Opening
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.machines import CommandResult, MachineSpec
from engine_runner.protocol.operation import PROTOCOL_VERSION, Caller
from engine_runner.system import ports
from engine_runner.system.accepting import Acceptor
from engine_runner.system.multiplex import Multiplexer

_GREETING_SECONDS = 120.0
"""Enough for WSL to boot and a runner to start. ssh gives up on a silent host far sooner."""
_NOT_FOUND = (1, 127, 9009)
"""What a shell on Windows or POSIX exits with when it has no such command."""

_NEVER_FORWARDED = ("config set port", "quit", "report", "doctor")
"""Commands that act on this computer, whichever machine is in use."""


class _Release(Struct):
    protocol: int
    version: str


@dataclass(frozen=True)
class Link:
    url: str
    """A loopback address here that leads to the runner's control port there."""
    contact: Contact
    caller: Caller


@asynccontextmanager
async def linked(shell: FarShell, *, start: bool) -> AsyncIterator[Link]:
    """When the link breaks, every connection through it is cut."""
    opening = Opening(protocol=PROTOCOL_VERSION, home=shell.spec.home, start=start)
    async with _greeted(shell, opening, _GREETING_SECONDS) as (command, greeting):
        assert greeting.contact
        multiplexer = Multiplexer(command.output, command.input)
        threading.Thread(target=multiplexer.run, daemon=True, name="link").start()

        async def carry(connection: socket.socket) -> None:
            connection.setblocking(True)
            multiplexer.carry(connection)

        acceptor = Acceptor(ports.listen(0), carry)
        try:
            yield Link(f"http://{ports.LOOPBACK}:{acceptor.port}", greeting.contact, greeting.caller)
        finally:
            multiplexer.close()
            await acceptor.close()


async def run_there(shell: FarShell, arguments: Sequence[str]) -> CommandResult:
    opening = Opening(protocol=PROTOCOL_VERSION, home=shell.spec.home, run=tuple(arguments))
    async with _greeted(shell, opening, None) as (_, greeting):
        assert greeting.result
        return greeting.result


def from_machine(name: str, problem: Problem) -> Problem:
    """Another runner's words, so that they are not taken for this computer's."""
    advice = problem.advice
    if isinstance(advice, Action) and advice.command.startswith(_NEVER_FORWARDED):
        advice = Action(advice.words, f"machines run {name} -- {advice.command}")
    return Problem.advising(problem.code, f"On {name}: {problem.title}", advice, problem.details)


@asynccontextmanager
async def _greeted(
    shell: FarShell, opening: Opening, seconds: float | None
) -> AsyncIterator[tuple[FarCommand, Greeting]]:
    spec, said = shell.spec, tuple[str, ...]()
    for argv in shell.link_commands():
        command = await asyncio.to_thread(FarCommand, argv, shell.environment)
        message = None
        try:
            await asyncio.to_thread(command.send, msgspec.json.encode(opening) + b"\n")
            try:
                message = await asyncio.wait_for(asyncio.to_thread(command.next_message), seconds)
            except TimeoutError:
                raise _silent(spec, command.said) from None
            if message is not None:
                yield command, _read_greeting(message, spec, any_release=opening.run is not None)
                return
        except BaseException:
            command.kill()
            raise
        finally:
            if message is not None:
                command.kill()
            code = await asyncio.to_thread(command.finish)
        if failure := shell.own_failure(code, command.said):
            raise TrayError.of(failure)
        said = command.said
        if any(line.startswith("Traceback") for line in said) or code not in (*_NOT_FOUND, 2):
            raise _broken(spec, said)
    raise _missing(spec, said)


def _read_greeting(message: bytes, spec: MachineSpec, *, any_release: bool) -> Greeting:
    if message == MISSING:
        raise _missing(spec, ())
    try:
        release = msgspec.json.decode(message, type=_Release)
        if release.protocol != PROTOCOL_VERSION and not any_release:
            raise _mismatch(spec, release)
        greeting = msgspec.json.decode(message, type=Greeting)
    except UNREADABLE as error:
        raise _broken(spec, (str(error),)) from None
    if problem := greeting.problem:
        code = Code.RUNNER_OUTDATED if problem.code == Code.VERSION_MISMATCH else problem.code
        raise TrayError.of(structs.replace(from_machine(spec.name, problem), code=code))
    if not (greeting.contact or greeting.result):
        raise _broken(spec, ())
    return greeting


def _mismatch(spec: MachineSpec, release: _Release) -> TrayError:
    return TrayError(
        Code.VERSION_MISMATCH,
        f"{spec.name} has NInfer Tray {release.version} (protocol {release.protocol}), "
        f"and this computer has {__version__} (protocol {PROTOCOL_VERSION}).",
        "Upgrade NInfer Tray on this computer."
        if release.protocol > PROTOCOL_VERSION
        else Action("Put this release there.", f"machines install {spec.name}"),
    )


def _missing(spec: MachineSpec, said: Sequence[str]) -> TrayError:
    where = f" at {spec.program}" if spec.program else ""
    return TrayError(
        Code.RUNNER_MISSING,
        f"NInfer Tray is not installed on {spec.name}{where}.",
        Action(
            "If it is there already, add the machine again with --program PATH. Otherwise, install it.",
            f"machines install {spec.name}",
        ),
        evidence(said),
    )


def _broken(spec: MachineSpec, said: Sequence[str]) -> TrayError:
    return TrayError(
        Code.RUNNER_BROKEN,
        f"NInfer Tray on {spec.name} does not run, or the login may not run commands.",
        Action("Install it afresh.", f"machines install {spec.name}"),
        evidence(said),
    )


def _silent(spec: MachineSpec, said: Sequence[str]) -> TrayError:
    return TrayError(
        Code.MACHINE_SILENT,
        f"{spec.name} did not answer within {_GREETING_SECONDS:.0f} s.",
        "Check that logging in to it asks no question and starts no other shell.",
        evidence(said),
    )
