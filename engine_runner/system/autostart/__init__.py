"""Start at login, by whatever means this system has. Nothing here needs administrator rights."""

import hashlib
import sys
from typing import Literal, Protocol

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.system.paths import Paths
from engine_runner.system.relaunch import AT_LOGIN, app_command


class _Entry(Protocol):
    location: str

    def enabled(self) -> bool: ...

    def write(self, command: list[str]) -> None: ...

    def remove(self) -> None: ...

    def runs(self, command: list[str]) -> bool: ...

    def amend(self, old: list[str], new: list[str]) -> None:
        """Change the command, and keep what the user has added to the entry."""


class Autostart:
    """The login entry of the tray or, if `headless`, of the runner alone. Every call blocks."""

    def __init__(self, paths: Paths, headless: bool = False) -> None:
        name = "ninfer-tray-runner" if headless else "ninfer-tray"
        if paths.home:  # each installation has entries of its own
            name += "-" + hashlib.sha256(bytes(paths.home)).hexdigest()[:8]
        self._entry = _entry(name, headless)
        self._command = app_command(paths, "serve" if headless else AT_LOGIN, windowed=True)
        self.location = self._entry.location

    def enabled(self) -> bool:
        """False also when the user has switched the entry off in the system's own settings."""
        return self._entry.enabled()

    def enable(self) -> None:
        """Also repairs an entry that points to an earlier installation."""
        try:
            self._entry.write(self._command)
        except OSError as error:
            raise self._refusal(error) from error

    def add_login_flag(self) -> None:
        """Add the command's last word to an entry that is on, and runs this very program without it."""
        if self.enabled() and self._entry.runs(self._command[:-1]):
            self._entry.amend(self._command[:-1], self._command)

    def disable(self) -> None:
        try:
            self._entry.remove()
        except OSError as error:
            raise self._refusal(error) from error

    def _refusal(self, error: OSError) -> TrayError:
        if error.filename:
            return TrayError.of(problem_from(error))
        return TrayError(
            Code.AUTOSTART_REFUSED,
            f"Cannot change {self.location}: {error.strerror}.",
            "A policy or a security program may protect it. Use the system's own start-up settings.",
        )


def _entry(name: str, headless: bool) -> _Entry:
    if sys.platform == "win32":
        from engine_runner.system.autostart.run_key import RunValue

        return RunValue(name)
    from engine_runner.system.autostart.login_files import DesktopEntry, LaunchAgent, SystemdUnit

    if sys.platform == "darwin":
        return LaunchAgent(name)
    return SystemdUnit(name) if headless else DesktopEntry(name)


def start_at_login(paths: Paths, what: Literal["tray", "runner"] | None) -> None:
    """Each replaces the other: the tray starts a runner itself, and two would race."""
    entries = login_entries(paths)
    if what:
        entries.pop(what).enable()
    for other in entries.values():
        other.disable()


def starts_at_login(paths: Paths) -> bool:
    return any(entry.enabled() for entry in login_entries(paths).values())


def login_entries(paths: Paths) -> dict[str, Autostart]:
    return {"tray": Autostart(paths), "runner": Autostart(paths, headless=True)}
