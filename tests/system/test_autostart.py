"""Start at login. Entries are read back by the programs that will read them at login."""

import ctypes
import json
import os
import plistlib
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from engine_runner.protocol.errors import TrayError
from engine_runner.system.autostart import Autostart
from engine_runner.system.autostart.login_files import DesktopEntry, LaunchAgent, SystemdUnit
from engine_runner.system.paths import Paths
from engine_runner.system.relaunch import app_command
from tests.beds.cache import require_programs
from tests.beds.fixtures import bed_or_skip
from tests.support.waiting import wait_until
from tests.windows import on_windows

if sys.platform == "win32":
    import winreg

    from engine_runner.system.autostart import run_key

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="XDG and systemd")
AWKWARD = ["two words", 'it\'s "so"', "$HOME `id` 100%u", "back\\slash", "R&D; модель"]


@pytest.fixture
def systemctl(tmp_path, monkeypatch):
    """Stands in for the user's systemd, which tests must not touch."""
    program = tmp_path / "bin" / "systemctl"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    return program


@on_linux
def test_the_commands_switch_between_tray_runner_and_nothing(app, systemctl, scratch_home):
    def enabled():
        status = json.loads(app.cli("autostart", "status", "--json").stdout)
        return [name for name, entry in status.items() if entry["enabled"]]

    assert enabled() == []
    app.cli("autostart", "enable")
    assert enabled() == ["tray"]
    (entry,) = (scratch_home / ".config" / "autostart").iterdir()
    assert f'"--home" "{app.paths.home}" "--at-login"\n' in entry.read_text()
    app.cli("autostart", "enable", "--headless")
    assert enabled() == ["runner"]
    app.cli("autostart", "disable")
    assert not [path for path in (scratch_home / ".config").rglob("*") if not path.is_dir()]
    assert not app.client.running()


@on_linux
def test_without_systemd_nothing_is_written_and_the_tray_stays_on(app, systemctl):
    Autostart(app.paths).enable()
    systemctl.write_text("#!/bin/sh\nexit 1\n")
    refused = app.cli("autostart", "enable", "--headless", check=False)
    assert refused.returncode == 1
    assert "wsl.conf" in refused.stderr
    assert Autostart(app.paths).enabled()
    assert not Path(Autostart(app.paths, headless=True).location).exists()


@on_linux
def test_a_desktop_launches_the_entry_with_every_argument_intact(tmp_path):
    with bed_or_skip():
        require_programs("gio")
    seen = tmp_path / "seen"
    script = "import json, pathlib, sys; pathlib.Path(sys.argv[1]).write_text(json.dumps(sys.argv[2:]))"
    entry = DesktopEntry("ninfer-tray")
    entry.write([sys.executable, "-c", script, str(seen), *AWKWARD])
    subprocess.run(["gio", "launch", entry.path], check=True, env={**os.environ, "LC_ALL": "C.UTF-8"})
    assert json.loads(wait_until(lambda: seen.exists() and seen.read_text())) == AWKWARD


@on_linux
@pytest.mark.parametrize("line", ["Hidden=true", "X-GNOME-Autostart-enabled = false"])
def test_an_entry_switched_off_in_the_desktops_settings_is_off_until_enabled_again(app, line):
    autostart = Autostart(app.paths)
    autostart.enable()
    with Path(autostart.location).open("a") as file:
        file.write(line + "\n")
    assert not autostart.enabled()
    autostart.enable()
    assert autostart.enabled()


@on_linux
def test_the_unit_escapes_what_systemd_would_expand(systemctl, tmp_path):
    unit = SystemdUnit("ninfer-tray-runner")
    unit.write([sys.executable, "--home", '/my "$HOME" 100%h\\', "serve"])
    assert '"--home" "/my \\"$$HOME\\" 100%%h\\\\" "serve"\n' in unit.path.read_text()
    if shutil.which("systemd-analyze"):
        verify = ["systemd-analyze", "--user", "verify", unit.path]
        env = {**os.environ, "XDG_RUNTIME_DIR": str(tmp_path)}
        verdict = subprocess.run(verify, env=env, capture_output=True, text=True)
        assert verdict.returncode == 0, verdict.stderr
        assert unit.path.name not in verdict.stderr


def test_the_launch_agent_holds_the_command():
    agent = LaunchAgent("ninfer-tray")
    agent.write(["python", *AWKWARD])
    written = plistlib.loads(agent.path.read_bytes())
    assert written == {"Label": "ninfer-tray", "ProgramArguments": ["python", *AWKWARD], "RunAtLoad": True}
    agent.remove()
    assert not agent.enabled()


def test_each_installation_has_entries_of_its_own(tmp_path):
    homes = [Paths.under(tmp_path / name) for name in ("one", "two")]
    assert len({Autostart(paths, headless).location for paths in homes for headless in (False, True)}) == 4


@pytest.fixture
def registry(monkeypatch):
    """A scratch key in place of the one that Windows reads."""
    root = rf"Software\ninfer-tray-test-{uuid.uuid4().hex}"
    monkeypatch.setattr(run_key, "WINDOWS_KEY", root)
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, root) as key:
        yield key
    ctypes.windll.advapi32.RegDeleteTreeW(ctypes.c_void_p(winreg.HKEY_CURRENT_USER), root)


@on_windows
def test_the_run_key_starts_the_windowed_launcher_and_follows_task_managers_switch(registry):
    autostart = Autostart(Paths.under(Path("C:/R&D модели")))
    name = autostart.location.rpartition("\\")[2]
    assert not autostart.enabled()
    autostart.enable()
    with winreg.OpenKey(registry, "Run") as key:
        command = winreg.QueryValueEx(key, name)[0]
    assert "pythonw.exe" in command
    assert command.endswith('-P -m engine_runner --home "C:\\R&D модели" --at-login')

    with winreg.CreateKey(registry, r"Explorer\StartupApproved\Run") as key:
        winreg.SetValueEx(key, name, 0, winreg.REG_BINARY, b"\x03" + bytes(11))
    assert not autostart.enabled()
    autostart.enable()
    assert autostart.enabled()
    autostart.disable()
    autostart.disable()
    assert not autostart.enabled()


@on_windows
def test_a_command_too_long_for_the_run_key_is_refused(registry):
    autostart = Autostart(Paths.under(Path("C:/" + "x" * 240)))
    with pytest.raises(TrayError, match="260 characters"):
        autostart.enable()
    assert not autostart.enabled()


def test_an_earlier_releases_entry_gains_the_login_flag_and_no_other_does(app, request):
    if sys.platform == "win32":
        request.getfixturevalue("registry")
    autostart = Autostart(app.paths)
    autostart.add_login_flag()
    assert not autostart.enabled()
    another_copy = ["elsewhere", *app_command(app.paths)[1:]]
    autostart._entry.write(another_copy)
    autostart.add_login_flag()
    assert autostart._entry.runs(another_copy)

    autostart._entry.write(app_command(app.paths, windowed=True))
    for _ in range(2):
        autostart.add_login_flag()
        assert autostart._entry.runs(app_command(app.paths, "--at-login", windowed=True))


def test_a_launch_agent_is_marked():
    agent = LaunchAgent("ninfer-tray")
    agent.write(["python", "R&D"])
    assert (agent.runs(["python", "R&D"]), agent.runs(["python"])) == (True, False)
    agent.amend(["python", "R&D"], ["python", "R&D", "--at-login"])
    assert plistlib.loads(agent.path.read_bytes())["ProgramArguments"] == ["python", "R&D", "--at-login"]
