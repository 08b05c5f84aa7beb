"""The checks that stand between the user and Qt's abort."""

import shutil
import sys

import pytest

from engine_runner.system import qt_libraries

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack Qt's libraries")


@pytest.mark.parametrize("display", [None, "", ":9998", "nonsense"])
def test_a_display_that_nothing_serves_is_no_screen(monkeypatch, display):
    monkeypatch.setenv("WAYLAND_DISPLAY", "/absent/wayland-0")
    if display is not None:
        monkeypatch.setenv("DISPLAY", display)
    assert not qt_libraries.has_screen()


@pytest.mark.desktop(tray=False, keyring=False)
def test_the_library_that_is_really_missing_is_named_instead_of_an_abort(desktop, app, tmp_path):
    app.env.update(desktop.env)
    assert qt_libraries.has_screen()
    # The loader stops at the first file of the right name, so an empty one makes the library unloadable.
    (tmp_path / "libxcb-icccm.so.4").touch()
    refused = app.cli(check=False, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert refused.returncode == 1
    assert "missing: libxcb-icccm.so.4." in refused.stderr
    assert "cursor" not in refused.stderr
    assert "libxcb-icccm4" in refused.stderr or "xcb-util-wm" in refused.stderr


@pytest.mark.parametrize(
    ("manager", "packages"),
    [
        ("apt-get", ["libxcb-cursor0", "libxcb-shm0", "libxcb-xkb1"]),
        ("dnf", ["xcb-util-cursor", "libxcb"]),
        ("pacman", ["xcb-util-cursor", "libxcb"]),
    ],
)
def test_the_install_command_is_the_systems_own(monkeypatch, manager, packages):
    monkeypatch.setattr(shutil, "which", lambda name: name == manager)
    command = qt_libraries.install_command(["libxcb-cursor.so.0", "libxcb-shm.so.0", "libxcb-xkb.so.1"])
    assert command[0] == manager
    assert command[-len(packages) :] == packages
    assert qt_libraries.install_command([]) == []


def test_commands_load_no_qt_library(app):
    trace = app.cli("status", env={"LD_DEBUG": "files"}).stderr
    assert "libc.so" in trace
    assert "libQt6" not in trace
    assert "libxcb" not in trace
