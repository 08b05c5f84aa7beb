"""What a user stored with a release opens whole. Each release's recording stays here for good."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest
import yaml

from engine_runner.protocol.history import ReadDailyTotals, ReadHistory
from engine_runner.protocol.library import ListModels
from tests.released.record import CONFIG, MODELS, TOKEN
from tests.standin import install_standin
from tests.support.app import App
from tests.support.turns import answer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the recordings hold POSIX paths")


def unpack(recording, home, port):
    files = json.loads(recording.read_text())
    texts = {}
    for name, file in files.items():
        text = "".join(file["lines"]).replace("<HOME>", str(home)).replace("<PYTHON>", sys.executable)
        texts[name] = text.replace("<PORT>", str(port))
    # The record for undo knows Oh My Pi's files by their hashes, which the new paths have changed.
    hashes = {
        files[name]["sha256"]: sha256(text.encode("latin-1")).hexdigest() for name, text in texts.items()
    }
    for name, text in texts.items():
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".sqlite":
            with closing(sqlite3.connect(path)) as database:
                database.executescript(text)
            continue
        for old, new in hashes.items():
            text = text.replace(old, new)
        path.write_bytes(text.encode("latin-1"))
        os.utime(path, ns=(files[name]["modified_ns"],) * 2)


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.json")), ids=lambda path: path.stem)
def app(request, scratch_home):
    install_standin(scratch_home / "standin", "august")
    installation = App(scratch_home / "tray")
    unpack(request.param, scratch_home, installation.port)
    yield installation
    installation.close()


def test_everything_is_found_and_the_connection_is_undone(app, scratch_home):
    agent = scratch_home / ".omp" / "agent"
    key_command = yaml.safe_load((agent / "models.yml").read_text())["providers"]["ninfer"]["apiKey"]
    assert (
        subprocess.check_output(["/bin/sh", "-c", key_command.removeprefix("!")], text=True) == f"{TOKEN}\n"
    )

    status, settings = app.client.status(), app.client.settings()
    assert (status.state, status.profile, status.context_tokens) == ("sleeping", "mine", 65_536)
    assert (settings.idle_sleep_minutes, status.machine.others) == (45, ("lab",))
    (model,) = app.client.call(ListModels())
    assert (model.path, model.in_use, model.problem) == (settings.model, True, None)
    (earlier,) = app.client.call(ReadHistory()).rows
    assert (earlier.outcome, earlier.profile, bool(earlier.output_tokens)) == ("done", "mine", True)
    assert app.client.call(ReadDailyTotals())[-1].output_tokens == earlier.output_tokens
    assert json.loads(app.cli("omp", "status", "--json").stdout)["state"] == "connected"

    assert "Paris" in answer(app)
    wait_until(lambda: app.client.call(ReadHistory()).total == 2)
    app.cli("omp", "undo")
    assert {path.name: path.read_text() for path in agent.iterdir()} == {
        "models.yml": MODELS,
        "config.yml": CONFIG,
    }


def test_its_extension_starts_the_runner_for_real_oh_my_pi(app, omp):
    assert not app.client.running()
    assert "Paris" in omp.run("-p", "--no-session", "What is the capital of France?", env=app.env).stdout
