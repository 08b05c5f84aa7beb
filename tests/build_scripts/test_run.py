"""run.py, in a checkout whose project is tiny and needs no network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from build_scripts import system_packages
from build_scripts.environment import Environment, SetupError
from build_scripts.launch import opens_tray
from tests.beds.cache import CHECKOUT
from tests.support.waiting import wait_until

PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import pathlib, time, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    here = pathlib.Path.cwd()
    with open("builds", "a") as builds:
        builds.write("x")
    assert not (here / "fail").exists()
    while (here / "hold").exists():
        time.sleep(0.05)
    with zipfile.ZipFile(pathlib.Path(folder, "tiny-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("tiny.pth", str(here))
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return "tiny-1-py3-none-any.whl"
"""
APP = "import json, os, sys; print(json.dumps([os.getcwd(), *sys.argv[1:]])); sys.exit(3)"

pytestmark = pytest.mark.slow


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    # Debian's Python has no pip to give, and none can be fetched here, so it takes our environment's uv.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    folder = tmp_path / "my checkout"
    shutil.copytree(CHECKOUT / "build_scripts", folder / "build_scripts")
    shutil.copy(CHECKOUT / "run.py", folder)
    (folder / "pyproject.toml").write_text(PROJECT)
    (folder / "requirements.lock").touch()
    (folder / "backend.py").write_text(BACKEND)
    (folder / "engine_runner").mkdir()
    (folder / "engine_runner" / "__main__.py").write_text(APP)
    return folder


def run(checkout, *arguments):
    command = [sys.executable, checkout / "run.py", *arguments]
    return subprocess.run(command, cwd=checkout.parent, capture_output=True, text=True)


@pytest.mark.everything
def test_it_installs_once_and_again_only_for_a_changed_project(checkout):
    first = run(checkout, "status", "a b")
    assert first.returncode == 3, first.stderr
    assert json.loads(first.stdout) == [str(checkout.parent), "status", "a b"]
    assert "Making an environment" in first.stderr
    assert run(checkout, "status").stderr == ""
    assert (checkout / "builds").read_text() == "x"

    (checkout / "pyproject.toml").write_text(PROJECT + "# changed\n")
    (checkout / "fail").touch()
    failed = run(checkout, "status")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr.splitlines()[-1].endswith("run the same command again.")
    (checkout / "fail").unlink()
    fixed = run(checkout, "status")
    assert fixed.returncode == 3
    assert "Updating" in fixed.stderr


@pytest.mark.everything
@pytest.mark.skipif(sys.platform == "win32", reason="kills a process group")
def test_a_first_run_that_was_killed_is_made_again_and_two_at_once_share_the_work(checkout):
    (checkout / "hold").touch()
    command = [sys.executable, checkout / "run.py", "status"]
    with subprocess.Popen(command, start_new_session=True) as killed:
        wait_until((checkout / "builds").exists, timeout=120)
        os.killpg(killed.pid, 9)
    (checkout / "hold").unlink()
    half_written = Environment(checkout).folder / "lib" / "half-written"
    half_written.touch()

    both = [subprocess.Popen(command), subprocess.Popen(command)]
    assert [process.wait() for process in both] == [3, 3]
    assert (checkout / "builds").read_text() == "xx"
    assert not half_written.exists()


def test_a_python_with_no_installer_gets_the_remedy(checkout, monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: None)  # ensurepip does nothing, as on Debian
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError, match=r"apt-get install python3\.\d+-venv"):
        Environment(checkout).ensure()


def test_only_the_tray_needs_qts_libraries():
    assert all(map(opens_tray, [[], ["--home", "x"], ["--home=x"]]))
    assert not any(map(opens_tray, [["status"], ["--help"], ["--home", "x", "start"]]))


@pytest.mark.skipif(sys.platform == "win32", reason="there is no sudo")
@pytest.mark.parametrize(
    ("terminal", "answer", "allowed"), [(True, "y", True), (True, "", False), (False, "y", False)]
)
def test_sudo_is_run_only_after_a_yes(tmp_path, monkeypatch, capsys, terminal, answer, allowed):
    sudo = tmp_path / "sudo"
    sudo.write_text('#!/bin/sh\n: > "$0.ran"\n')
    sudo.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    writer, reader = os.openpty() if terminal else reversed(os.pipe())
    with os.fdopen(writer, "w") as keyboard, os.fdopen(reader) as stdin:
        print(answer, file=keyboard, flush=True)
        monkeypatch.setattr(sys, "stdin", stdin)
        prefix = system_packages.permission(["apt-get", "install", "libegl1"], "Needed:")
    assert prefix == (["sudo"] if allowed else None)
    assert (tmp_path / "sudo.ran").exists() == allowed
    assert "apt-get install libegl1" in capsys.readouterr().err
