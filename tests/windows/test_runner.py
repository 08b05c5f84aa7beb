"""The real runner on Windows, with the stand-in as its engine."""

import ctypes
import json
import os
import subprocess
import sys

import psutil
import pytest

from engine_runner.system.paths import HOME_VARIABLE, Paths
from tests.standin import install_standin
from tests.support.waiting import alive, wait_until
from tests.windows import on_windows

pytestmark = on_windows

if sys.platform == "win32":
    from engine_runner.system.windows import session


@pytest.mark.parametrize(
    ("family", "profile", "behaviour", "how"),
    [
        ("august", "wsl-4090", {}, "SIGINT"),
        ("durable", "durable-4090", {}, "stop_event"),
        ("durable", "durable-4090", {"deny_stop_event": True}, "SIGINT"),
    ],
)
def test_the_windowless_runner_stops_each_build_cleanly(app, tmp_path, family, profile, behaviour, how):
    engine = install_standin(tmp_path / "engine", family=family, **behaviour)
    app.configure(engine.executable, engine.model, profile)
    app.client.start()
    assert psutil.Process(app.client.status().runner_pid).cmdline()[0].endswith("pythonw.exe")
    app.client.stop()
    assert [stop["how"] for stop in engine.stops()] == [how]


def test_log_off_stops_the_engine_cleanly_and_it_comes_back_asleep(serving, standin):
    user32, runner = ctypes.windll.user32, serving.client.status().runner_pid
    window = user32.FindWindowW(session.window_class(runner), None)
    assert window
    assert not user32.IsWindowVisible(window)

    assert user32.SendMessageW(window, session.WM_QUERYENDSESSION, 0, 0)
    user32.SendMessageW(window, session.WM_ENDSESSION, False, 0)  # someone cancelled the log-off
    with serving.http() as http:
        assert http.get("/v1/models").status_code == 200
    assert standin.stops() == []

    # Windows would kill the process once this returns, so the engine must have stopped by then.
    user32.SendMessageW(window, session.WM_ENDSESSION, True, 0)
    assert [stop["how"] for stop in standin.stops()] == ["SIGINT"]
    wait_until(lambda: not alive(runner))
    serving.client.token()
    serving.wait_for(lambda snapshot: snapshot.state == "sleeping")


def test_a_missing_runtime_and_a_quarantined_engine_are_named(app, standin):
    standin.configure(fail="missing_dll")
    app.configure(standin.executable, standin.model)
    refused = app.cli("start", check=False)
    assert refused.returncode == 1
    assert "0xC0000135" in refused.stderr
    assert "Visual C++" in refused.stderr

    standin.executable.unlink()
    refused = app.cli("start", check=False)
    assert str(standin.executable) in refused.stderr
    assert "quarantined" in refused.stderr


def test_output_is_right_on_a_cp1252_pipe(app, tmp_path):
    def piped(*arguments):
        env = {**os.environ, "PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0"}
        done = subprocess.run(app.command(*arguments), env=env, stdin=subprocess.DEVNULL, capture_output=True)
        assert b"Traceback" not in done.stderr
        assert b"Error: Something unexpected" not in done.stderr
        return done

    engine = install_standin(tmp_path / "café 模型", family="august")
    app.configure(engine.executable, engine.model)
    assert piped("start").returncode == 0
    for arguments in (["--help"], ["status"], ["logs"], ["profiles", "list"], ["omp", "config"]):
        done = piped(*arguments)
        assert done.returncode == 0, done.stderr
        assert "??" not in done.stdout.decode("cp1252").replace("café ??", "")
    assert json.loads(piped("status", "--json").stdout.decode("ascii"))["state"] == "ready"
    assert "café".encode("cp1252") in piped("config", "get", "engine").stdout


def test_files_go_in_the_local_folder_that_does_not_roam(monkeypatch):
    monkeypatch.delenv(HOME_VARIABLE)
    monkeypatch.delenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", raising=False)
    paths = Paths.current()
    assert paths.config.parts[-3:] == ("AppData", "Local", "ninfer-tray")
    assert (paths.data.parent, paths.state.parent) == (paths.config, paths.config)
    assert paths.data != paths.state
