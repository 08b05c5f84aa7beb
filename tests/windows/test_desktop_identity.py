"""Habits of the Windows desktop: the task bar, the foreground, a token that roams, and the tar of Git."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gui.single_instance import SingleInstance
from gui.wizard.agent import where_the_icon_is
from tests.support.waiting import wait_until
from tests.windows import on_windows

pytestmark = on_windows

_MAKE_SHORTCUT = """
Set link = CreateObject("WScript.Shell").CreateShortcut(WScript.Arguments(0))
link.TargetPath = "C:\\Windows\\notepad.exe"
link.Save
"""


@pytest.fixture(scope="session")
def qapp_args():
    return ["ninfer-tray", "-platform", "offscreen"]


def test_the_shortcut_takes_the_identity_of_the_process(tmp_path):
    from engine_runner.system.windows.identity import APP_ID, give_identity_to

    shortcut = tmp_path / "NInfer Tray.lnk"
    script = tmp_path / "make.vbs"
    script.write_text(_MAKE_SHORTCUT)
    subprocess.run(["cscript", "//nologo", script, shortcut], check=True)
    give_identity_to(shortcut)
    assert b"notepad.exe" in shortcut.read_bytes()
    if "WINEPREFIX" not in os.environ:  # Wine takes the property, but does not store it
        assert APP_ID.encode("utf-16-le") in shortcut.read_bytes()
    with pytest.raises(OSError, match="WinError"):
        give_identity_to(Path(tmp_path, "absent.lnk"))


def test_the_token_is_stored_for_this_computer_only(app, monkeypatch):
    import keyring
    from keyring.backends import Windows

    from engine_runner.system.vault import Vault

    written = []
    monkeypatch.setattr(Windows.win32cred, "CredWrite", lambda credential, _: written.append(credential))
    monkeypatch.setattr(Vault, "read", lambda _: "secret")
    keyring.set_keyring(Windows.WinVaultKeyring())
    Vault(app.paths, 30).write("secret")
    assert [each["Persist"] for each in written] == [Windows.win32cred.CRED_PERSIST_LOCAL_MACHINE]


def test_a_7z_archive_goes_to_the_tar_of_windows_and_not_to_that_of_git_bash(tmp_path, monkeypatch):
    from engine_runner.library.install.unpack import _tar_that_reads_7z

    for folder in ("Git", "System32"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "tar.exe").touch()
    monkeypatch.setenv("PATH", str(tmp_path / "Git"))
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    assert Path(_tar_that_reads_7z()) == tmp_path / "System32" / "tar.exe"


def test_a_second_launch_lets_the_first_come_forward_before_it_is_asked_to(app, qapp, monkeypatch):
    happened = []
    monkeypatch.setattr(
        ctypes.windll.user32, "AllowSetForegroundWindow", lambda _: happened.append("allowed")
    )
    first = SingleInstance(app.paths, by_hand=False)
    assert first.claim()
    first.listen(lambda: happened.append("shown"))
    assert not SingleInstance(app.paths, by_hand=True).claim()
    wait_until(lambda: qapp.processEvents() or "shown" in happened)
    first.release()
    assert happened == ["allowed", "shown"]


def test_the_wizard_says_where_windows_hides_a_new_icon():
    assert "^ arrow" in where_the_icon_is(sys.platform)
    assert "arrow" not in where_the_icon_is("linux")
