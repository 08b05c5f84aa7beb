"""WSL's distributions, as seen from Windows."""

import threading
from collections.abc import Sequence
from pathlib import Path

import webencodings
from msgspec import structs

from engine_runner.catalogue.script_install import script_layout
from engine_runner.machines.reach.shells import (
    Wsl,
    find_tool,
    is_about_to_wait,
    may_have_distributions,
    missing_distribution,
)
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import Distribution, MachineSpec
from engine_runner.protocol.operation import Caller
from engine_runner.system.commands import run_command
from engine_runner.system.host import host

_DOCKERS_OWN = ("docker-desktop", "docker-desktop-data")
_LISTING_SECONDS = 10
"""Listing starts no distribution, and set-up waits for it on computers that will never use WSL."""
_BOOT_SECONDS = 60


def read_listing(output: bytes) -> tuple[Distribution, ...]:
    """The output of `wsl.exe --list --verbose`."""
    text, _ = webencodings.decode(output, "utf-16le")
    rows = filter(None, map(_read_row, text.splitlines()))
    return tuple(row for row in rows if row.name not in _DOCKERS_OWN)


def _read_row(line: str) -> Distribution | None:
    """The header and the states are translated, and a name or a state can be several words."""
    name, _, rest = line[2:].partition("  ")
    words = rest.split()
    if line[:2] not in ("* ", "  ") or not name.strip() or len(words) < 2 or words[-1] not in ("1", "2"):
        return None
    return Distribution(name=name.strip(), version=int(words[-1]), default=line[0] == "*")


def list_distributions(caller: Caller, *, look_inside: bool = False) -> tuple[Distribution, ...]:
    """Blocks. With no distribution, no WSL behind wsl.exe, or no answer, the list is empty."""
    program = find_tool("wsl.exe", caller) if may_have_distributions() else None
    found = read_listing(_listing(program, caller)) if program else ()
    if not look_inside:
        return found
    return tuple(
        structs.replace(each, has_script_install=each.version == 2 and _has_script_install(each, caller))
        for each in found
    )


def exact_name(typed: str, known: Sequence[Distribution]) -> str:
    found = next((each for each in known if each.name.casefold() == typed.casefold()), None)
    if found is None:
        raise missing_distribution(typed, [each.name for each in known])
    if found.version != 2:
        raise TrayError(
            Code.WSL_VERSION_1,
            f"{found.name} runs under WSL 1, which cannot use the card.",
            f"Convert it with `wsl --set-version {found.name} 2`.",
        )
    return found.name


def _listing(program: str, caller: Caller) -> bytes:
    # Only newer releases heed this variable. Without it, every release writes UTF-16.
    environment = {name: value for name, value in caller.environment().items() if name != "WSL_UTF8"}
    try:
        tree = host.spawn_tree([program, "--list", "--verbose"], environment, Path(program).parent)
    except OSError:
        return b""
    deadline = threading.Timer(_LISTING_SECONDS, tree.kill)
    deadline.start()
    try:
        lines = []
        with tree.output as output:
            for line in output:
                if is_about_to_wait(line):
                    return b""
                lines.append(line)
        return b"".join(lines) if tree.wait() == 0 else b""
    finally:
        deadline.cancel()
        tree.kill()
        tree.wait()


def _has_script_install(distribution: Distribution, caller: Caller) -> bool:
    shell = Wsl(MachineSpec(name=distribution.name, wsl=distribution.name), caller)
    test = shell.running(["test", "-x", script_layout().engine])
    return run_command(test, shell.environment, seconds=_BOOT_SECONDS).returncode == 0
