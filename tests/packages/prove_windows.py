"""The installer changes its user's registry and PATH, so it is tried only in a Windows of our own: Wine."""

import json
import os
import re
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from engine_runner import __version__
from tests.packages.installed import (
    USERS_OMP_MODELS,
    Installed,
    ThisComputer,
    WineComputer,
    package,
    succeeded,
)
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.desktop(keyring=False), pytest.mark.timeout(1800)]
under_wine = pytest.mark.skipif(sys.platform == "win32", reason="it would replace your own installation")

CURRENT_VERSION = r"Software\Microsoft\Windows\CurrentVersion"
APPS_KEY, RUN_KEY = rf"{CURRENT_VERSION}\Uninstall\ninfer-tray", rf"{CURRENT_VERSION}\Run"
LONG_PATH = ";".join([r"%USERPROFILE%\bin", *(rf"C:\tools\number-{n}" for n in range(120))])
SET_PATH = """
import sys, winreg
key = winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment")
winreg.SetValueEx(key, "Path", 0, winreg.REG_EXPAND_SZ, sys.argv[1])
"""
READ_KEY = """
import json, sys, winreg
key = winreg.CreateKey(winreg.HKEY_CURRENT_USER, sys.argv[1])
print(json.dumps(dict(winreg.EnumValue(key, n)[:2] for n in range(winreg.QueryInfoKey(key)[1]))))
"""
EARLIER_INSTALLER = os.environ.get("TRAY_EARLIER_INSTALLER")
RUN_IN_A_SHELL = "import subprocess, sys; subprocess.run(sys.argv[1], shell=True, check=True)"
CREDENTIALS = """
from win32ctypes.pywin32 import win32cred
print(win32cred.CredRead("ninfer-tray", win32cred.CRED_TYPE_GENERIC)["CredentialBlob"].decode("utf-16"))
"""


@pytest.fixture
def computer(request, tmp_path):
    return (
        ThisComputer(tmp_path) if sys.platform == "win32" else WineComputer(request.getfixturevalue("wine"))
    )


def registry(computer, key):
    return json.loads(computer.python(READ_KEY, key))


def only(folder, pattern):
    (found,) = folder.glob(pattern)
    return found


def uninstall(computer, folder, *switches):
    """The uninstaller returns at once, and a copy of it does the work."""
    succeeded(computer.run(folder / "ninfer-tray-uninstall.exe", "/S", *switches))
    wait_until(lambda: not list(folder.glob("ninfer-tray*")), timeout=300, pause=0.5)
    wait_until(lambda: not registry(computer, APPS_KEY))


def test_the_zip_holds_nothing_of_wines_or_the_test_beds():
    names = [name.lower() for name in zipfile.ZipFile(package("*.zip")).namelist()]
    assert "ninfer-tray/ninfer-tray-lib/pyside6/plugins/platforms/qwindows.dll" in names
    assert not [name for name in names if re.search(r"/(icu|mscms|bcryptprimitives|ucrtbase)|standin", name)]


def test_the_portable_zip_serves_a_request(computer):
    place = computer.folder / "Zoë & 王 (1)"
    zipfile.ZipFile(package("*.zip")).extractall(place)
    home = {"NINFER_TRAY_HOME": computer.spell(place / "home")}
    app = Installed(computer, place / "ninfer-tray" / "ninfer-tray.exe", env=home)
    for name, subsystem in (("ninfer-tray.exe", 3), ("ninfer-trayw.exe", 2)):  # console, and windowed
        program = app.program.with_name(name).read_bytes()
        assert program[program.index(b"PE\0\0") + 92] == subsystem
        assert f"FileVersion\0\0{__version__}".encode("utf-16-le") in program
    try:
        app.set_up()
        app.cli("start")
        assert app.answers(app.token())
    finally:
        app.cli("quit")


@under_wine
def test_install_use_upgrade_and_uninstall(computer, wine, desktop):
    computer.python(SET_PATH, LONG_PATH)
    succeeded(computer.run(package("*.exe"), "/S"))
    folder = only(wine.drive_c, "users/*/AppData/Local/Programs/ninfer-tray")
    data = folder.parents[1] / "ninfer-tray"
    shortcut = only(
        folder.parents[3], "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/NInfer Tray.lnk"
    )
    assert registry(computer, APPS_KEY)["DisplayVersion"] == __version__

    app = Installed(computer, folder / "ninfer-tray.exe")
    app.check_commands()
    app.set_up()
    token = app.token()
    assert computer.python(CREDENTIALS).strip() == token
    app.download_model()
    downloaded = only(data, "data/models/*/*.ninfer")
    app.connect_omp()
    app.cli("autostart", "enable")
    app.cli("quit")

    succeeded(computer.run("start", computer.spell(shortcut)))
    app.start_from_the_tray(desktop)
    assert app.answers(token)
    app.check_frozen(keyring="keyring.backends.Windows")
    desktop.open_tray_menu()
    desktop.press("p")
    desktop.wait_for_window("NInfer Tray")

    moved = Installed(computer, app.program, "second", {"NINFER_TRAY_HOME": r"C:\elsewhere"})
    moved.set_up()
    moved.cli("start")
    moved.cli("autostart", "enable")
    assert len(registry(computer, RUN_KEY)) == 2
    stale, kept_inside = folder / "ninfer-tray-lib/stale.dll", folder / "models/mine.gguf"
    kept_inside.parent.mkdir()
    for path in (stale, kept_inside):
        path.write_text("x")
    settings = (data / "settings.yaml").read_bytes()
    succeeded(computer.run(package("*.exe"), "/S"))
    assert [[stop["how"] for stop in each.engine.stops()] for each in (app, moved)] == [["SIGINT"]] * 2
    assert [each.status()["runner_pid"] for each in (app, moved)] == [None, None]
    wait_until(lambda: not desktop.tray_icons())
    assert not stale.exists()
    assert registry(computer, "Environment")["Path"] == f"{LONG_PATH};{computer.spell(folder)}"
    app.cli("start")
    assert app.token() == token
    assert app.answers(token)

    uninstall(computer, folder)
    assert len(app.engine.stops()) == 2
    assert [path for path in folder.rglob("*") if path.is_file()] == [kept_inside]
    assert not shortcut.exists()
    assert registry(computer, "Environment")["Path"] == LONG_PATH
    assert registry(computer, RUN_KEY) == {}
    assert app.omp_models.read_bytes() == USERS_OMP_MODELS
    assert downloaded.read_bytes() == app.engine.model.read_bytes()
    assert (data / "settings.yaml").read_bytes() == settings


@under_wine
def test_a_busy_program_is_left_whole_and_the_switches_delete_only_what_they_name(computer, wine):
    folder = wine.drive_c / "My programs" / "Tray"
    # /D= takes the rest of the command line, without quotes.
    install = (package("*.exe"), "/S", *f"/D={computer.spell(folder)}".split())
    succeeded(computer.run(*install))
    # Not in the test above, since Wine gives new programs only the first 1,024 characters of PATH.
    assert __version__ in succeeded(computer.run("cmd", "/c", "ninfer-tray", "--version")).stdout
    app = Installed(computer, folder / "ninfer-tray.exe")
    app.set_up()
    app.download_model()
    data = only(wine.drive_c, "users/*/AppData/Local/ninfer-tray")
    app.connect_omp()

    with wine.start("logs", "-f", python=app.program) as follower:
        assert computer.run(*install).returncode == 2
        assert follower.poll() is None
        follower.kill()
    assert not (folder / "ninfer-tray-new").exists()
    app.cli("--version")

    uninstall(computer, folder, "/KEEPOMP", "/DELETEMODELS", "/DELETESETTINGS")
    assert not folder.exists()
    assert not data.exists()
    assert "not found" in computer.run(wine.python_folder / "python.exe", "-c", CREDENTIALS).stderr.lower()
    assert b"ninfer" in app.omp_models.read_bytes()
    assert app.engine.model.exists()


@under_wine
@pytest.mark.skipif(
    not EARLIER_INSTALLER, reason="TRAY_EARLIER_INSTALLER names no earlier release's installer"
)
def test_it_upgrades_the_last_release_and_all_that_it_stored_works(computer, wine):
    succeeded(computer.run(Path(EARLIER_INSTALLER), "/S"))
    folder = only(wine.drive_c, "users/*/AppData/Local/Programs/ninfer-tray")
    app, data = Installed(computer, folder / "ninfer-tray.exe"), folder.parents[1] / "ninfer-tray"
    assert __version__ not in app.cli("--version").stdout
    app.set_up()
    token, model = app.token(), app.download_model()
    app.cli("config", "set", "idle_sleep_minutes", "45")
    app.connect_omp()
    app.cli("start")
    assert app.answers(token)
    turns = wait_until(lambda: json.loads(app.cli("history", "--json").stdout))
    key_command = yaml.safe_load(app.omp_models.read_text("utf-8"))["providers"]["ninfer"]["apiKey"]
    settings = (data / "settings.yaml").read_bytes()

    succeeded(computer.run(package("*.exe"), "/S"))
    assert __version__ in app.cli("--version").stdout
    assert (data / "settings.yaml").read_bytes() == settings
    assert app.cli("config", "get", "idle_sleep_minutes").stdout.startswith("45")
    assert model in [each["path"] for each in json.loads(app.cli("models", "list", "--json").stdout)]
    kept = json.loads(app.cli("history", "--json").stdout)
    assert turns[0].items() <= next(row for row in kept if row["id"] == turns[0]["id"]).items()
    assert computer.python(RUN_IN_A_SHELL, key_command.removeprefix("!")).strip() == token
    app.cli("start")
    assert app.answers(token)
    wait_until(lambda: json.loads(app.cli("omp", "status", "--json").stdout)["state"] == "connected")
    uninstall(computer, folder)
    assert app.omp_models.read_bytes() == USERS_OMP_MODELS
