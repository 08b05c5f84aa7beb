"""The tray under a real Wayland compositor, which takes a copy or a raise only from the focused program."""

import subprocess

import pytest

from tests.beds.fixtures import bed_or_skip
from tests.beds.wayland import Wayland
from tests.support.waiting import wait_until

pytestmark = pytest.mark.everything


@pytest.fixture
def wayland():
    with bed_or_skip():
        bed = Wayland()
    with bed:
        yield bed


@pytest.fixture
def tray(app, standin, wayland, tmp_path):
    """The app as it starts at login, with no window. Gives the file with what it says to the compositor."""
    app.configure(standin.executable, standin.model)
    app.env.update(wayland.env)
    said = tmp_path / "wayland.log"
    with (
        said.open("wb") as log,
        subprocess.Popen(
            app.command("--at-login"), env={**app.env, "WAYLAND_DEBUG": "client"}, stderr=log
        ) as process,
    ):
        yield said
        process.kill()


def test_copy_omp_config_in_the_trays_menu_reaches_the_clipboard(wayland, tray):
    wayland.copy("what was there")
    wayland.pick_tray_item("Copy OMP config")
    wait_until(lambda: "Copy OMP config" in (wayland.focused_title() or ""))
    wayland.press("Escape")
    wait_until(lambda: wayland.focused_title() is None)
    assert wayland.paste() == "what was there"

    wayland.pick_tray_item("Copy OMP config")
    wait_until(wayland.focused_title)
    wayland.press("Return")
    wait_until(lambda: wayland.focused_title() is None)
    assert "contextWindow: 114688" in wayland.paste()


def test_a_second_launch_hands_its_right_to_the_focus_to_the_first(app, wayland, tray):
    wayland.pick_tray_item("Performance")
    wait_until(wayland.focused_title)
    wayland.command("workspace elsewhere")
    second = app.cli(env={"XDG_ACTIVATION_TOKEN": "from-the-launcher"})
    assert "already running" in second.stderr
    wait_until(lambda: '.activate("from-the-launcher"' in tray.read_text())
