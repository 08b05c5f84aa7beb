"""WSL's distributions, as seen from Windows."""

import subprocess
from collections.abc import Sequence

from msgspec import structs

from engine_runner.backends.reach.shells import Wsl, find_tool
from engine_runner.catalogue.script_install import script_layout
from engine_runner.protocol.caller import Caller
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import Distribution, MachineSpec
from engine_runner.system.host import host

_DOCKERS_OWN = ("docker-desktop", "docker-desktop-data")
_PATIENCE_SECONDS = 60


def read_listing(output: bytes) -> tuple[Distribution, ...]:
    """The output of `wsl.exe --list --verbose`: UTF-16 with no mark, or UTF-8 when WSL_UTF8 is set."""
    text = output.decode("utf-16-le" if b"\0" in output else "utf-8", errors="replace").lstrip("\ufeff")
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
    """Blocks. With no distribution, or no WSL behind it, wsl.exe fails, and that is an empty list."""
    program = find_tool("wsl.exe", caller)
    listing = _run([program, "--list", "--verbose"], caller) if program else None
    found = read_listing(listing) if listing else ()
    if not look_inside:
        return found
    return tuple(
        structs.replace(each, has_script_install=each.version == 2 and _has_script_install(each, caller))
        for each in found
    )


def exact_name(typed: str, known: Sequence[Distribution]) -> str:
    found = next((each for each in known if each.name.casefold() == typed.casefold()), None)
    if found is None:
        names = ", ".join(each.name for each in known)
        raise TrayError(
            "wsl_distribution_missing",
            f"WSL has no distribution named {typed}.",
            f"It has {names}." if known else "On Windows, `wsl --install` installs Ubuntu.",
        )
    if found.version != 2:
        raise TrayError(
            "wsl_version_1",
            f"{found.name} runs under WSL 1, which cannot use the card.",
            f"Convert it with `wsl --set-version {found.name} 2`.",
        )
    return found.name


def _has_script_install(distribution: Distribution, caller: Caller) -> bool:
    shell = Wsl(MachineSpec(name=distribution.name, wsl=distribution.name), caller)
    return _run(shell.running(["test", "-x", script_layout().engine]), caller) is not None


def _run(argv: Sequence[str], caller: Caller) -> bytes | None:
    try:
        return subprocess.run(
            argv,
            env=caller.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_PATIENCE_SECONDS,
            creationflags=host.no_window,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
