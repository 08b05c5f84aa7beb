"""A Wayland desktop with no screen: the Sway compositor, a keyboard, a session bus and a tray.

As on GNOME and KDE, the tray's menu belongs to the desktop, which reads it over the bus. So a pick from it
gives the app neither the focus nor an input event.
"""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.beds.cache import BedMissing, require_linux, require_programs
from tests.beds.desktop import _Service
from tests.support.waiting import wait_until

_PROGRAMS = ("sway", "swaymsg", "wtype", "wl-copy", "wl-paste", "dbus-daemon")
_CONFIG = "xwayland disable\noutput HEADLESS-1 resolution 1280x800\n"
_NO_SCREEN = {"WLR_BACKENDS": "headless", "WLR_RENDERER": "pixman", "WLR_LIBINPUT_NO_DEVICES": "1"}
_NOBODY = 65534
_WATCHER = "org.kde.StatusNotifierWatcher"
_AN_HOUR_IN_MS = "3600000"


class Wayland(contextlib.AbstractContextManager):
    """Add `env` to a child's environment and the child appears on this desktop."""

    def __init__(self):
        require_linux("wayland")
        require_programs(*_PROGRAMS)
        with contextlib.ExitStack() as self._cleanup:
            self._folder = Path(tempfile.mkdtemp(prefix="wayland-"))
            self._cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
            self.env = {"QT_QPA_PLATFORM": "wayland", "XDG_SESSION_TYPE": "wayland", "NO_AT_BRIDGE": "1"}
            self._start_compositor()
            self._start("wtype", "-s", _AN_HOUR_IN_MS, "-k", "Shift_L")  # a keyboard that stays plugged in
            self._start_bus()
            self._tray = _Tray(self.env["DBUS_SESSION_BUS_ADDRESS"])
            self._cleanup.callback(self._tray.close)
            self._cleanup = self._cleanup.pop_all()

    def __exit__(self, *_):
        self._cleanup.close()

    def pick_tray_item(self, label):
        self._tray.pick(label)

    def press(self, key):
        self._run("wtype", "-s", "300", "-k", key, "-s", "300")

    def command(self, words):
        """One of Sway's, such as `kill`, which closes the window that has the focus."""
        self._run("swaymsg", words)

    def focused_title(self):
        nodes = [json.loads(self._run("swaymsg", "-t", "get_tree"))]
        for node in nodes:
            if node["focused"] and node.get("pid"):
                return node["name"]
            nodes += node["nodes"] + node["floating_nodes"]
        return None

    def copy(self, text):
        """As another program does."""
        self._start("wl-copy", "--foreground", text)
        wait_until(lambda: self.paste() == text)

    def paste(self):
        return self._run("wl-paste", "--no-newline")

    def _start_compositor(self):
        config = self._folder / "config"
        config.write_text(_CONFIG)
        ordinary_user = []
        if os.getuid() == 0:  # Sway runs only as an ordinary user
            os.chown(self._folder, _NOBODY, _NOBODY)
            ordinary_user = ["setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
        self._sway_socket = self._folder / "sway.sock"
        sway = self._start(*ordinary_user, "sway", "--config", str(config))
        wait_until(lambda: self._run("swaymsg", "-t", "get_version") or not sway.running())
        if not sway.running():
            raise BedMissing(f"Sway does not start: {sway.lines}")
        self.env["WAYLAND_DISPLAY"] = str(next(self._folder.glob("wayland-?")))

    def _start_bus(self):
        address = f"unix:path={self._folder}/bus"
        self.env["DBUS_SESSION_BUS_ADDRESS"] = address
        bus = self._start("dbus-daemon", "--session", "--nofork", "--print-address", f"--address={address}")
        wait_until(lambda: any(line.startswith(address) for line in bus.lines))

    def _own_environment(self):
        folder = str(self._folder)
        basics = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": folder, "XDG_RUNTIME_DIR": folder}
        return basics | _NO_SCREEN | self.env | {"SWAYSOCK": str(self._sway_socket)}

    def _start(self, *argv):
        service = _Service(argv, self._own_environment(), self._folder)
        self._cleanup.callback(service.stop)
        return service

    def _run(self, *argv):
        return subprocess.run(
            argv, env=self._own_environment(), capture_output=True, text=True, timeout=120
        ).stdout


class _Tray:
    """The desktop's side of a StatusNotifier tray. Sway's own bar shows icons, but not their menus."""

    def __init__(self, bus_address):
        from jeepney import message_bus
        from jeepney.io.blocking import open_dbus_connection

        self._owner = None
        """The bus name of the program that has an icon."""
        self._closed = threading.Event()
        self._serving = open_dbus_connection(bus_address)
        self._asking = open_dbus_connection(bus_address)
        self._serving.send_and_get_reply(message_bus.RequestName(_WATCHER))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()
        self._serving.close()
        self._asking.close()

    def pick(self, label):
        item = wait_until(lambda: self._owner and self._enabled_item(label), pause=0.2)
        self._ask_menu("Event", "isvu", (item, "clicked", ("i", 0), 0))

    def _enabled_item(self, label):
        answer = self._ask_menu("GetLayout", "iias", (0, 1, []))
        items = answer[1][2] if len(answer) == 2 else ()  # else an error: the menu is not there yet
        for _, (number, properties, _) in items:
            values = {name: value for name, (_, value) in properties.items()}
            if values.get("label", "").replace("_", "") == label and values.get("enabled", True):
                return number
        return None

    def _ask_menu(self, method, signature, body):
        from jeepney import DBusAddress, new_method_call

        menu = DBusAddress("/MenuBar", self._owner, "com.canonical.dbusmenu")
        return self._asking.send_and_get_reply(new_method_call(menu, method, signature, body)).body

    def _serve(self):
        from jeepney import HeaderFields, MessageType, new_error, new_method_return

        while not self._closed.is_set():
            try:
                call = self._serving.receive(timeout=0.1)
            except TimeoutError:
                continue
            if call.header.message_type != MessageType.method_call:
                continue
            match call.header.fields[HeaderFields.member]:
                case "RegisterStatusNotifierItem":
                    self._owner = call.header.fields[HeaderFields.sender]
                    self._serving.send(new_method_return(call))
                case "Get":  # whether a tray is there
                    self._serving.send(new_method_return(call, "v", (("b", True),)))
                case "Introspect":
                    self._serving.send(new_method_return(call, "s", (_WATCHER_INTERFACE,)))
                case _:
                    self._serving.send(new_error(call, "org.freedesktop.DBus.Error.UnknownMethod"))


_WATCHER_INTERFACE = f"""<node><interface name="{_WATCHER}">
<property name="IsStatusNotifierHostRegistered" type="b" access="read"/>
</interface></node>"""
