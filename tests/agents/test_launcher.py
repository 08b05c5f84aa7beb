"""Plain `qwen` gets the token from a script of ours, and works on without it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from engine_runner.agents import base
from tests.agents.other_desk import OtherDesk

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell")


def qwen_in_new_terminal(*arguments):
    command = ["bash", "-c", '. ~/.bashrc; qwen "$@"', "-", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@posix_only
def test_only_a_new_terminal_counts_as_connected_and_undo_restores_the_start_up_file(root):
    desk, start_up = OtherDesk(root, "qwen-code"), Path.home() / ".bashrc"
    desk.install()
    start_up.write_text("export MY_KEY=S3CRET")
    assert "S3CRET" not in desk.connect(make_default=True).diff
    assert "Open a new terminal" in desk.connection(in_shell=True).drift[0]
    assert desk.connection(in_shell=False).state == "connected"
    os.environ["PATH"] = subprocess.check_output(["bash", "-c", '. ~/.bashrc; printf %s "$PATH"'], text=True)
    assert desk.connection(in_shell=True).state == "connected"
    assert desk.agent.program(os.environ, desk.paths) == root / "bin" / "qwen"
    desk.undo()
    assert (start_up.read_text(), desk.files()) == ("export MY_KEY=S3CRET", {})


@posix_only
def test_the_agent_still_starts_when_the_app_is_gone(root, monkeypatch):
    monkeypatch.setattr(base, "key_command", lambda _: f"{root}/gone token")
    desk = OtherDesk(root, "qwen-code")
    desk.install('echo "$1"')
    desk.connect(make_default=True)
    assert qwen_in_new_terminal("two words") == "two words\n"


def test_the_agent_gets_its_arguments_and_the_token(app, standin, root):
    app.configure(standin.executable, standin.model)
    app.client.start()
    OtherDesk(root, "qwen-code").install('echo "$NINFER_TRAY_TOKEN" "$@"')
    if sys.platform == "win32":
        (root / "bin" / "qwen.cmd").write_text("@echo %NINFER_TRAY_TOKEN% %*")
        os.environ["LOCALAPPDATA"] = str(root)
        os.environ["PATH"] = f"{root / 'Microsoft' / 'WindowsApps'};{os.environ['PATH']}"
    app.cli("agents", "connect", "qwen-code", "--yes")
    if sys.platform == "win32":
        printed = subprocess.check_output("qwen --help -- -p", shell=True, text=True)
    else:
        printed = qwen_in_new_terminal("--help", "--", "-p")
    assert printed.split() == [app.client.token(), "--help", "--", "-p"]


@posix_only
def test_opening_the_agent_wakes_the_engine_but_asking_for_its_help_does_not(app, standin, root):
    app.configure(standin.executable, standin.model)
    OtherDesk(root, "qwen-code").install()
    app.cli("agents", "connect", "qwen-code", "--yes")
    app.client.start()
    app.cli("sleep")
    qwen_in_new_terminal("--help")
    assert app.client.status().state == "sleeping"
    qwen_in_new_terminal()
    app.wait_for(lambda snapshot: snapshot.state == "ready")
