"""The command lines for ssh and wsl.exe. Whatever the user named stays one argument."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from engine_runner.catalogue.places import evidence, tool_failure
from engine_runner.machines.specs import is_windows_path
from engine_runner.protocol.codes import Code
from engine_runner.protocol.control import LINK_ARGUMENTS, MARK
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.machines import MachineSpec
from engine_runner.protocol.operation import Caller
from engine_runner.system.commands import as_typed

_DISTRIBUTIONS_KEY = r"Software\Microsoft\Windows\CurrentVersion\Lxss"
# The offer itself is translated, and may go to the console alone. These come just before it.
_BEFORE_THE_OFFER = re.compile(rb"aka\.ms/wslinstall|Wsl/CallMsi/")
MISSING = b"missing"
# Neither kind of login reads the profile that puts ~/.local/bin on the PATH, where Oh My Pi often is too.
_LINK_SCRIPT = (
    'cd; PATH="$HOME/.local/bin:$PATH"; export PATH; '
    f'if command -v "$1" >/dev/null; then exec "$1" {" ".join(LINK_ARGUMENTS)}; fi; '
    f"echo; echo {(MARK + MISSING).decode()}"
)
_PYTHON_SCRIPT = 'cd; PATH="$HOME/.local/bin:$PATH"; export PATH; exec python3 -'
_SSH_FAILED = 255
_SSH_OPTIONS = (
    *("BatchMode=yes", "StrictHostKeyChecking=yes", "LogLevel=INFO"),
    *("ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"),
    *("ControlMaster=no", "RemoteCommand=none", "PermitLocalCommand=no", "ForwardAgent=no", "ForwardX11=no"),
)


# Windows has a wsl.exe even without WSL. That one offers to install it, and waits a minute for a key.


def may_have_distributions() -> bool:
    """False if Windows has none on record for this user. Records can outlive WSL, so True proves nothing."""
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _DISTRIBUTIONS_KEY) as key:
                return winreg.QueryInfoKey(key)[0] > 0
        except OSError:
            return False
    return True


def is_about_to_wait(line: bytes) -> bool:
    """For a line of wsl.exe's output, in UTF-16 or UTF-8."""
    return bool(_BEFORE_THE_OFFER.search(line.replace(b"\0", b"")))


class FarShell(Protocol):
    """Where several commands are given, each is for one system, and they are tried in turn."""

    spec: MachineSpec
    environment: dict[str, str]

    def link_commands(self) -> list[list[str]]: ...

    def python_commands(self) -> list[list[str]]:
        """Each runs the Python program on its input."""

    def own_failure(self, code: int, lines: Sequence[str]) -> Problem | None:
        """Why the machine was not reached; None if the command there did run."""


def shell_for(spec: MachineSpec, caller: Caller) -> FarShell:
    """Blocks briefly."""
    return Ssh(spec, caller) if spec.ssh else Wsl(spec, caller)


class Ssh:
    def __init__(self, spec: MachineSpec, caller: Caller) -> None:
        self.spec = spec
        self.environment = caller.environment() | {"SSH_ASKPASS_REQUIRE": "never"}
        self._destination = spec.ssh or ""
        self._config = ["-F", spec.ssh_config] if spec.ssh_config else []
        if not (program := find_tool("ssh", caller, "OpenSSH")):
            raise TrayError(
                Code.SSH_MISSING,
                "OpenSSH's client, ssh, is not installed on this computer.",
                "Install openssh-client, or on Windows the optional feature OpenSSH Client.",
            )
        self._program = program

    def link_commands(self) -> list[list[str]]:
        program, arguments = self.spec.program, " ".join(LINK_ARGUMENTS)
        if program and is_windows_path(program):  # a form that cmd.exe and PowerShell read alike
            return [self._running(f'cmd /d /c call "{program}" {arguments}')]
        posix = self._running(shlex.join(_link_words(program)))
        return [posix] if program else [posix, self._running(f"ninfer-tray {arguments}")]

    def python_commands(self) -> list[list[str]]:
        posix = shlex.join(["sh", "-c", _PYTHON_SCRIPT])
        return [self._running(command) for command in (posix, "py -3 -", "python -")]

    def forward_command(self, local_port: int, host: str, port: int) -> list[str]:
        # Not through a shared connection of the user's, which would keep the forward after we end.
        forward = ["-N", "-S", "none", "-L", f"127.0.0.1:{local_port}:[{host}]:{port}"]
        return self._command(*forward, "-o", "ExitOnForwardFailure=yes")

    def own_failure(self, code: int, lines: Sequence[str]) -> Problem | None:
        if code != _SSH_FAILED:
            return None
        login = as_typed(["ssh", *self._config, self._destination])
        known = tool_failure("ssh", lines, name=self.spec.name, address=self._destination, login=login)
        return known or Problem(
            Code.MACHINE_UNREACHABLE,
            f"ssh could not connect to {self._destination}.",
            f"Check that `{login}` works.",
            evidence(lines),
        )

    def _running(self, command: str) -> list[str]:
        return [*self._command("-o", "ClearAllForwardings=yes"), command]

    def _command(self, *extra: str) -> list[str]:
        options = [word for option in _SSH_OPTIONS for word in ("-o", option)]
        return [self._program, *self._config, "-T", *options, *extra, "--", self._destination]


class Wsl:
    def __init__(self, spec: MachineSpec, caller: Caller) -> None:
        self.spec = spec
        self.environment = caller.environment()
        self._distribution = spec.wsl or ""
        if not (program := find_tool("wsl.exe", caller)):
            raise TrayError(
                Code.WSL_MISSING,
                "wsl.exe is not on this computer.",
                "WSL is part of Windows: run `wsl --install` there as an administrator.",
            )
        if not may_have_distributions():
            raise missing_distribution(self._distribution, ())
        self._program = program

    def link_commands(self) -> list[list[str]]:
        return [self.running(_link_words(self.spec.program))]

    def python_commands(self) -> list[list[str]]:
        return [self.running(["sh", "-c", _PYTHON_SCRIPT])]

    def own_failure(self, code: int, lines: Sequence[str]) -> Problem | None:
        login = as_typed(["wsl", "--distribution", self._distribution])
        return tool_failure("wsl", lines, name=self.spec.name, address=self._distribution, login=login)

    def running(self, words: Sequence[str]) -> list[str]:
        """In the Linux home, as files on the Windows side are slow there; and with no shell between."""
        return [self._program, "--distribution", self._distribution, "--cd", "~", "--exec", *words]


def missing_distribution(name: str, known: Sequence[str]) -> TrayError:
    return TrayError(
        Code.WSL_DISTRIBUTION_MISSING,
        f"WSL has no distribution named {name}.",
        f"It has {', '.join(known)}."
        if known
        else "On Windows, `wsl --install` installs Ubuntu. If you have one, see that `wsl --list` answers.",
    )


def find_tool(name: str, caller: Caller, windows_subfolder: str = "") -> str | None:
    folders = caller.environment().get("PATH", os.defpath).split(os.pathsep)
    if sys.platform == "win32":
        folders.append(str(Path(os.environ["SYSTEMROOT"], "System32", windows_subfolder)))
    # One folder at a time, because Windows would otherwise look in the working folder first.
    names = [name, f"{name}.exe"] if sys.platform == "win32" else [name]
    found = (shutil.which(str(Path(folder, each))) for folder in folders if folder for each in names)
    return next((str(Path(path).absolute()) for path in found if path), None)


def _link_words(program: str | None) -> list[str]:
    if program and not program.startswith("/"):
        program = f"./{program.removeprefix('~/')}"
    return ["sh", "-c", _LINK_SCRIPT, "sh", program or "ninfer-tray"]
