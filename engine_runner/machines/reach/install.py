"""Installing this very release on another machine. Only its libraries come from a package index."""

import asyncio
import base64
import hashlib
import io
import re
import zipfile
from importlib import metadata
from importlib.resources import files
from pathlib import Path

import msgspec
from msgspec import Struct

import engine_runner
import resources
from engine_runner.catalogue.places import evidence
from engine_runner.machines.reach.command import FarCommand
from engine_runner.machines.reach.link import from_machine
from engine_runner.machines.reach.shells import FarShell
from engine_runner.protocol.codes import Code
from engine_runner.protocol.control import MARK
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.operation import Progress, Report

_DISTRIBUTION = "ninfer-tray"
_FOR_THE_TRAY = re.compile(r"(pyside6|qasync)\b|.*\bextra *==", re.IGNORECASE)
_STEPS = 4


# This installation's own code as a wheel, for a machine that has none. It needs no Qt there.


def own_requirements() -> list[str]:
    try:
        return [line for line in metadata.requires(_DISTRIBUTION) or () if not _FOR_THE_TRAY.match(line)]
    except metadata.PackageNotFoundError:
        raise _cannot_send() from None


def own_wheel() -> tuple[str, bytes]:
    """Its file name and content. Blocks on the disk."""
    files = {}
    for package in (engine_runner, resources):
        folder = Path(package.__file__ or "").parent
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith("."):
                files[path.relative_to(folder.parent).as_posix()] = path.read_bytes()
    if "engine_runner/entry.py" not in files:
        raise _cannot_send()
    stem = f"ninfer_tray-{engine_runner.__version__}"
    described = {
        "METADATA": [
            *("Metadata-Version: 2.1", f"Name: {_DISTRIBUTION}", f"Version: {engine_runner.__version__}"),
            *(f"Requires-Dist: {line}" for line in own_requirements()),
        ],
        "WHEEL": [
            "Wheel-Version: 1.0",
            "Generator: ninfer-tray",
            "Root-Is-Purelib: true",
            "Tag: py3-none-any",
        ],
        "entry_points.txt": ["[console_scripts]", "ninfer-tray = engine_runner.entry:main"],
    }
    files |= {
        f"{stem}.dist-info/{name}": "\n".join([*lines, ""]).encode() for name, lines in described.items()
    }
    record = f"{stem}.dist-info/RECORD"
    rows = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[record] = "\n".join([*rows, f"{record},,", ""]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def _cannot_send() -> TrayError:
    return TrayError(
        Code.NO_OWN_CODE,
        "This copy of NInfer Tray does not carry its own source, so it cannot install itself elsewhere.",
        "Install it on that machine as you did here, then add the machine with --program PATH.",
    )


class _Message(Struct):
    phase: str | None = None
    program: str | None = None
    problem: Problem | None = None


async def install(shell: FarShell, report: Report) -> str:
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
                Code.INSTALL_FAILED,
                f"The install on {name} broke off.",
                "Run it again.",
                evidence(command.said),
            )
        said = said or command.said
    raise TrayError(
        Code.PYTHON_MISSING, f"{name} has no Python.", "Install Python 3.11 or newer there.", evidence(said)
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
