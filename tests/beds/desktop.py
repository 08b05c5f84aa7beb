"""A Linux desktop of its own: X server, window manager, tray, session bus and keyring."""

import contextlib
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from engine_runner.protocol.serving import StopRecipe
from engine_runner.system.host import host
from tests.beds.cache import BedMissing, require_linux, require_programs
from tests.support.waiting import wait_until

WIDTH, HEIGHT = map(int, os.environ.get("TRAY_TEST_SCREEN", "1440x1000").split("x"))
_PROGRAMS = ("Xvfb", "openbox", "trayer", "xdotool", "xwininfo", "dbus-daemon", "gnome-keyring-daemon")
_TRAY = "trayer --edge top --align right --widthtype pixel --width 200 --height 32"
_TREE_LINE = re.compile(r"^( +)(0x\w+) .* (\d+)x(\d+)\S+ +\+(-?\d+)\+(-?\d+)$", re.MULTILINE)
_SCREENSHOT = """
import sys
from PySide6.QtGui import QGuiApplication
application = QGuiApplication([])
sys.exit(not application.primaryScreen().grabWindow(int(sys.argv[2])).save(sys.argv[1]))
"""


class _Service:
    """A background program that cannot outlive the tests."""

    def __init__(self, argv, env, cwd):
        self.lines = []
        self._tree = host.spawn_tree(argv, env, cwd)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self._tree.output as output:
            for line in output:
                self.lines.append(line.decode(errors="replace").strip())

    def running(self):
        return self._reader.is_alive()

    def stop(self):
        self._tree.interrupt(StopRecipe())
        self._reader.join(5)
        self._tree.kill()
        self._tree.wait()


class Desktop(contextlib.AbstractContextManager):
    """Add `env` to a child's environment and the child appears on this desktop."""

    def __init__(self, *, tray=True, keyring=True):
        require_linux("desktop")
        require_programs(*_PROGRAMS)
        self.env = {"QT_QPA_PLATFORM": "xcb", "NO_AT_BRIDGE": "1", "XDG_SESSION_TYPE": "x11"}
        self._tray = None
        with contextlib.ExitStack() as self._cleanup:
            # Not under pytest's folder, which can be too long for the path of a socket.
            self._folder = Path(tempfile.mkdtemp(prefix="desktop-"))
            self._cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
            self._start_screen()
            self._start_bus()
            if keyring:
                self._start_keyring()
            if tray:
                self.start_tray()
            self._cleanup = self._cleanup.pop_all()

    def __exit__(self, *_):
        self._cleanup.close()

    def xdotool(self, *arguments) -> str:
        return self._run("xdotool", *map(str, arguments)).stdout.strip()

    def press(self, *keys: str) -> None:
        self.xdotool("key", "--delay", "60", *keys)

    def click(self, x: int, y: int, button: int = 1) -> None:
        # Wine misses a press and a release that come together.
        self.xdotool("mousemove", x, y, "sleep", 0.2, "mousedown", button, "sleep", 0.2, "mouseup", button)

    def windows(self, title: str) -> list[int]:
        """The visible windows whose title matches a regular expression."""
        return [int(found) for found in self.xdotool("search", "--onlyvisible", "--name", title).split()]

    def wait_for_window(self, title: str) -> int:
        wait_until(lambda: self.windows(title), timeout=90)
        return self.windows(title)[0]

    def screenshot(self, path: Path, window: int = 0) -> Path:
        done = self._run(sys.executable, "-c", _SCREENSHOT, str(path), str(window))
        assert done.returncode == 0, done.stderr
        return path

    def start_tray(self) -> None:
        self._tray = self._start(*_TRAY.split())
        wait_until(lambda: self.windows("^panel$"))

    def stop_tray(self) -> None:
        self._tray.stop()

    def tray_icons(self) -> list[tuple[int, int]]:
        """The centre of each docked icon."""
        found = _TREE_LINE.findall(self._run("xwininfo", "-tree", "-name", "panel").stdout)
        boxes = {tuple(map(int, line[2:])) for line in found}
        return sorted({(x + w // 2, y + h // 2) for w, h, x, y in boxes if 8 < w < 64 and h > 8})

    def click_tray_icon(self, button: int = 1) -> None:
        wait_until(self.tray_icons, timeout=90)
        self.click(*self.tray_icons()[-1], button)

    def open_tray_menu(self) -> None:
        for _ in range(6):  # A click is lost on an icon that is still docking.
            if not self._menu_is_open():
                self.click_tray_icon(button=3)
            deadline = time.monotonic() + 8
            while time.monotonic() < deadline:
                if self._menu_is_open():
                    return
                time.sleep(0.1)
        raise AssertionError("the tray menu does not open")

    def pick_tray_item(self, position: int) -> None:
        """0 is the first item and -1 the last. Disabled items are not counted, except under Wine."""
        self.open_tray_menu()
        self.press(*["Down"] * (position + 1), *["Up"] * -position, "Return")
        wait_until(lambda: not self._menu_is_open())

    def lock_keyring(self) -> None:
        """From now on a read waits for an unlock dialog, as on a real desktop."""
        assert self._ask_keyring("collection.lock()")

    def _menu_is_open(self) -> bool:
        for _, window, width, height, _, _ in _TREE_LINE.findall(
            self._run("xwininfo", "-root", "-children").stdout
        ):
            # A tooltip also bypasses the window manager, but is lower than any menu of ours.
            if int(width) > 40 and int(height) > 90:
                facts = self._run("xwininfo", "-id", window).stdout
                if "IsViewable" in facts and "Override Redirect State: yes" in facts:
                    return True
        return False

    def _start_screen(self) -> None:
        # A high number of our own choice: left to choose, Xvfb in a network namespace takes the socket of
        # the user's real display.
        for number in random.SystemRandom().sample(range(200, 5000), 5):
            screen = f"Xvfb :{number} -displayfd 1 -screen 0 {WIDTH}x{HEIGHT}x24 -nolisten tcp -noreset"
            server = self._start(*screen.split())
            wait_until(lambda s=server, n=number: str(n) in s.lines or not s.running())
            if server.running():
                break
        else:
            raise BedMissing(f"Xvfb does not start: {server.lines}")
        self.env["DISPLAY"] = f":{number}"
        manager = self._start("openbox", "--sm-disable", "--startup", "echo managing")
        wait_until(lambda: "managing" in manager.lines)

    def _start_bus(self) -> None:
        address = f"unix:path={self._folder}/bus"
        self.env["DBUS_SESSION_BUS_ADDRESS"] = address
        bus = self._start("dbus-daemon", "--session", "--nofork", "--print-address", f"--address={address}")
        wait_until(lambda: any(line.startswith(address) for line in bus.lines))

    def _start_keyring(self) -> None:
        self._start(
            "sh", "-c", "printf test | gnome-keyring-daemon --foreground --unlock --components=secrets"
        )
        self.env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.SecretService.Keyring"
        wait_until(lambda: self._ask_keyring("assert not collection.is_locked()"))

    def _ask_keyring(self, statement: str) -> bool:
        # Asking before the daemon owns its name would make the bus start a second, locked one.
        script = (
            "import secretstorage; from jeepney.bus_messages import message_bus\n"
            "bus = secretstorage.dbus_init()\n"
            "assert bus.send_and_get_reply(message_bus.NameHasOwner('org.freedesktop.secrets')).body[0]\n"
            f"collection = secretstorage.Collection(bus)\n{statement}"
        )
        return self._run(sys.executable, "-c", script).returncode == 0

    def _own_environment(self) -> dict[str, str]:
        folder = str(self._folder)
        basics = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": folder, "XDG_RUNTIME_DIR": folder}
        return basics | self.env

    def _start(self, *argv: str) -> _Service:
        service = _Service(argv, self._own_environment(), self._folder)
        self._cleanup.callback(service.stop)
        return service

    def _run(self, *argv: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(argv, env=self._own_environment(), capture_output=True, text=True, timeout=120)
