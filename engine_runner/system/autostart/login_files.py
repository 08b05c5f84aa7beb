"""Start at login on Linux and macOS, where an entry is a file."""

import os
import plistlib
import re
from abc import ABC, abstractmethod
from pathlib import Path

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.commands import run_command
from engine_runner.system.files import write_atomically

_SWITCHED_OFF = re.compile(rb"^\s*(Hidden\s*=\s*true|X-GNOME-Autostart-enabled\s*=\s*false)", re.M | re.I)
# A durable engine saves its conversations while it stops, and may take this long.
_STOP_SECONDS = 960


def _config_folder() -> Path:
    chosen = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    return chosen if chosen.is_absolute() else Path.home() / ".config"


class _File(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.location = str(path)

    def enabled(self) -> bool:
        return self.path.is_file()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def runs(self, command: list[str]) -> bool:
        return self._spell(command) in self.path.read_bytes()

    def amend(self, old: list[str], new: list[str]) -> None:
        write_atomically(self.path, self.path.read_bytes().replace(self._spell(old), self._spell(new)))

    @abstractmethod
    def _spell(self, command: list[str]) -> bytes:
        """The command as it stands in the file, with what ends it."""


class DesktopEntry(_File):
    """XDG autostart."""

    def __init__(self, name: str) -> None:
        super().__init__(_config_folder() / "autostart" / f"{name}.desktop")

    def enabled(self) -> bool:
        try:
            return not _SWITCHED_OFF.search(self.path.read_bytes())
        except OSError:
            return False

    def write(self, command: list[str]) -> None:
        lines = [
            "[Desktop Entry]",
            "Type=Application",
            "Name=NInfer Tray",
            "Comment=Run and watch a local NInfer engine",
            "Terminal=false",
        ]
        write_atomically(self.path, os.fsencode("\n".join(lines) + "\n") + self._spell(command))

    def _spell(self, command: list[str]) -> bytes:
        return os.fsencode(f"Exec={' '.join(map(desktop_word, command))}\n")


def desktop_word(word: str) -> str:
    """The specification has two layers: the quoting of Exec, inside the escapes of any string value."""
    quoted = '"' + re.sub(r'(["`$\\])', r"\\\1", word).replace("%", "%%") + '"'
    return quoted.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")


class SystemdUnit(_File):
    """A user unit. Enabling takes effect at the next login; a runner that is up now is left alone."""

    def __init__(self, name: str) -> None:
        super().__init__(_config_folder() / "systemd" / "user" / f"{name}.service")
        self._link = self.path.parent / "default.target.wants" / self.path.name

    def enabled(self) -> bool:
        return self._link.exists()

    def write(self, command: list[str]) -> None:
        if not _tell_systemd("show-environment"):
            raise TrayError(
                Code.NO_SYSTEMD,
                "No systemd user session answers, so nothing would start the background service.",
                "In WSL, set systemd=true under [boot] in /etc/wsl.conf and restart it. You can also do "
                "without: a connected Oh My Pi starts it when it is needed.",
            )
        lines = [
            "[Unit]",
            "Description=NInfer Tray runner",
            "StartLimitIntervalSec=300",
            "StartLimitBurst=3",
            "",
            "[Service]",
            os.fsdecode(self._spell(command)).rstrip(),
            "Restart=on-failure",
            "RestartSec=5",
            "# Only the runner gets SIGTERM: it stops the engine in the way that its build needs.",
            "KillMode=mixed",
            f"TimeoutStopSec={_STOP_SECONDS}",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        write_atomically(self.path, os.fsencode("\n".join(lines) + "\n"))
        self._link.parent.mkdir(exist_ok=True)
        self._link.unlink(missing_ok=True)
        self._link.symlink_to(self.path)  # all that `systemctl enable` does
        _tell_systemd("daemon-reload")

    def remove(self) -> None:
        self._link.unlink(missing_ok=True)
        if self.path.exists():
            super().remove()
            _tell_systemd("daemon-reload")

    def _spell(self, command: list[str]) -> bytes:
        program, *arguments = command
        words = [_unit_word(program), *(_unit_word(word.replace("$", "$$")) for word in arguments)]
        return os.fsencode(f"ExecStart={' '.join(words)}\n")


def _unit_word(word: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", word).replace("%", "%%").replace("\n", "\\n") + '"'


def _tell_systemd(verb: str) -> bool:
    return run_command(["systemctl", "--user", verb], seconds=20).returncode == 0


class LaunchAgent(_File):
    """macOS."""

    def __init__(self, name: str) -> None:
        super().__init__(Path.home() / "Library" / "LaunchAgents" / f"{name}.plist")

    def write(self, command: list[str]) -> None:
        agent = {"Label": self.path.stem, "ProgramArguments": command, "RunAtLoad": True}
        write_atomically(self.path, plistlib.dumps(agent))

    def _spell(self, command: list[str]) -> bytes:
        text = plistlib.dumps({"ProgramArguments": command})
        return text[text.index(b"<array>") : text.index(b"</dict>")]
