"""What each way of calling the test command would run. Nothing is run here."""

import subprocess
import sys

import pytest

from build_scripts import test

pytestmark = pytest.mark.skipif(not test._has_wine_bed(), reason="elsewhere there is no step under Wine")


@pytest.fixture
def commands_of(monkeypatch):
    commands = []

    def note(command, **_):
        commands.append(" ".join(map(str, command)))
        return subprocess.CompletedProcess(command, 0, "")

    monkeypatch.setattr(test.Environment, "ensure", lambda *_: None)
    monkeypatch.setattr(test, "qt_needs", lambda *_, **__: ([], []))
    monkeypatch.setattr(test.shutil, "which", lambda _: sys.executable)
    monkeypatch.setattr(test.system_packages, "permission", lambda command, *_: note(command) and None)
    monkeypatch.setattr(subprocess, "run", note)

    def run(*arguments):
        assert test.main(list(arguments)) == 0
        return [command for command in commands if "--collect-only" not in command]

    return run


def words_after(start, commands):
    return {word for command in commands if start in command for word in command.split(start)[1].split()}


def test_the_default_needs_neither_wine_nor_the_network(commands_of):
    commands = commands_of()
    assert words_after("tests.beds fetch", commands) == {"llama-server", "starter-model", "omp"}
    packages = words_after("apt-get install", commands)
    assert ("xvfb" in packages, "wine" in packages) == (True, False)
    (run,) = (command for command in commands if "-m pytest" in command)
    assert "offline.py" in run
    assert run.endswith("--quick")


def test_everything_fetches_every_bed_and_runs_every_kind_of_test(commands_of):
    commands = commands_of("--yes", "--everything")
    assert words_after("tests.beds fetch", commands) == set(test._BEDS) - {"system"}
    assert {"xvfb", "wine", "sway"} <= words_after("apt-get install", commands)
    selections = [command.partition("worksteal ")[2] for command in commands if "-m pytest" in command]
    assert selections == ["--network-tests only", "--network-tests none", "--network-tests none --agents"]
    assert any(command.endswith("tests.windows.suite") for command in commands)
