"""Whether a window can open. Qt aborts when it cannot, and blames libxcb-cursor whatever the cause."""

import importlib.util
import os
import re
import shutil
import socket
import sys
from pathlib import Path

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_INSTALLERS = (
    ("apt-get", "install", "-y", "--no-install-recommends"),
    ("dnf", "install", "-y"),
    ("pacman", "-S", "--needed", "--noconfirm"),
)
# The package that holds each library, for each of the installers above.
_PACKAGES = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd-glx", "libglvnd"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib2"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "freetype", "freetype2"),
    "libbrotlidec.so.1": ("libbrotli1", "libbrotli", "brotli"),
    "libzstd.so.1": ("libzstd1", "libzstd", "zstd"),
    "libgssapi_krb5.so.2": ("libgssapi-krb5-2", "krb5-libs", "krb5"),
    "libX11.so.6": ("libx11-6", "libX11", "libx11"),
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb", "libx11"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
    "libxcb.so.1": ("libxcb1", "libxcb", "libxcb"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb", "libxcb"),
    "libxcb-render.so.0": ("libxcb-render0", "libxcb", "libxcb"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil", "xcb-util-renderutil"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb"),
    "libxcb-shm.so.0": ("libxcb-shm0", "libxcb", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb", "libxcb"),
    "libxcb-util.so.1": ("libxcb-util1", "xcb-util", "xcb-util"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb", "libxcb"),
    "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb", "libxcb"),
}
_USE_THE_TERMINAL = "Every action also has a command: see `ninfer-tray --help`."


def has_screen() -> bool:
    """On Linux a display must also be listening: WSL and tmux often leave DISPLAY pointing at nothing."""
    if sys.platform in ("win32", "darwin"):
        return "SSH_CONNECTION" not in os.environ
    return _wayland_listens() or _x_listens()


def require_qt_libraries() -> None:
    """Raise TrayError where creating the QApplication would abort the process."""
    if sys.platform != "linux":
        return
    if failure := _loading_failure():
        raise _explain(failure)
    if _platforms() == ["xcb"] and not _x_admits_us():
        raise TrayError(
            Code.DISPLAY_REFUSED,
            f"The display {os.environ.get('DISPLAY', '')} does not accept a connection.",
            f"Check DISPLAY and XAUTHORITY, and run this as the desktop's own user. {_USE_THE_TERMINAL}",
        )


def missing_libraries() -> list[str]:
    return [name for name in _PACKAGES if _load_error(name)]


def install_command(libraries: list[str]) -> list[str]:
    """The command, to be run as root, that installs these. Empty with a package manager unknown to us."""
    for column, installer in enumerate(_INSTALLERS):
        if libraries and shutil.which(installer[0]):
            return [*installer, *dict.fromkeys(_PACKAGES[name][column] for name in libraries)]
    return []


def _explain(failure: str) -> TrayError:
    missing = missing_libraries()
    if not missing:
        return TrayError(
            Code.QT_LIBRARY_MISSING,
            f"Qt cannot load: {failure}.",
            f"Install or update the system package that holds that library. {_USE_THE_TERMINAL}",
        )
    command = install_command(missing)
    how = f"Run `sudo {' '.join(command)}`." if command else "Install them with your package manager."
    return TrayError(
        Code.QT_LIBRARY_MISSING,
        f"The tray needs system libraries that are missing: {', '.join(missing)}.",
        f"{how} {_USE_THE_TERMINAL}",
    )


def _platforms() -> list[str]:
    """The platform plugins that Qt would try."""
    if chosen := os.environ.get("QT_QPA_PLATFORM"):
        return [name.partition(":")[0] for name in chosen.split(";")]
    usable = {"wayland": _wayland_listens(), "xcb": os.environ.get("DISPLAY")}
    return [name for name, is_there in usable.items() if is_there]


def _loading_failure() -> str | None:
    """Loads only what Qt is about to load anyway. One plugin that loads is enough."""
    package = importlib.util.find_spec("PySide6")
    if package is None or package.origin is None:
        raise TrayError(
            Code.QT_MISSING, "PySide6 is not installed.", f"Install the app again. {_USE_THE_TERMINAL}"
        )
    folder = Path(package.origin).parent / "Qt" / "plugins" / "platforms"
    failure = None
    for name in _platforms():
        for plugin in folder.glob(f"libq{name}*.so"):
            if not (failure := _load_error(str(plugin))):
                return None
    return failure


def _load_error(library: str) -> str | None:
    import ctypes

    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None


def _x_admits_us() -> bool:
    import ctypes

    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    # Left open: an X server whose last client leaves resets, and would turn Qt away meanwhile.
    return not xcb.xcb_connection_has_error(ctypes.c_void_p(xcb.xcb_connect(None, None)))


def _wayland_listens() -> bool:
    name = os.environ.get("WAYLAND_DISPLAY")
    return name is not None and _socket_listens(str(Path(os.environ.get("XDG_RUNTIME_DIR", ""), name)))


def _x_listens() -> bool:
    display = re.fullmatch(r"(.*):(\d{1,4})(\.\d+)?", os.environ.get("DISPLAY", ""))
    if not display:
        return False
    machine, number = display[1], int(display[2])
    if machine in ("", "unix"):
        path = f"/tmp/.X11-unix/X{number}"
        return _socket_listens(f"\0{path}") or _socket_listens(path)
    try:
        socket.create_connection((machine.strip("[]"), 6000 + number), timeout=2).close()
    except (OSError, UnicodeError):
        return False
    return True


def _socket_listens(path: str) -> bool:
    if sys.platform == "win32":
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(2)
        try:
            probe.connect(path)
        except OSError:
            return False
        return True
