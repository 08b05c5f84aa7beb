"""A real disk that is full, and that another program fills again as soon as there is room."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from engine_runner.protocol.conversations import ListConversations
from engine_runner.protocol.library import AddModel
from tests.download.file_server import sha256
from tests.standin import install_standin, write_model
from tests.support.app import App


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    try:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("a small disk cannot be mounted here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def app(scratch_home, small_disk):
    with contextlib.closing(App(small_disk / "home")) as installation:
        yield installation


def fill(disk):
    with (disk / "films").open("ab", buffering=0) as films, contextlib.suppress(OSError):
        while films.write(bytes(2**20)):
            pass


def refusal(app, *command):
    return " ".join(app.cli(*command, check=False).stderr.split())


def test_the_commands_that_free_space_run_on_a_disk_that_stays_full(app, small_disk, server, tmp_path):
    weights = write_model(tmp_path / "m.ninfer").read_bytes()
    model = app.client.run(AddModel(server.put("m.ninfer", weights), sha256(weights)))
    standin = install_standin(tmp_path / "standin", family="durable")
    app.configure(standin.executable, standin.model, "durable-4090")
    turn = {"model": app.client.start().model_id, "input": "Some words. " * 200, "prompt_cache_key": "kept"}
    with app.http() as http:
        http.post("/v1/responses", json=turn).raise_for_status()
    app.client.stop()
    (saved,) = app.client.call(ListConversations()).conversations

    app.client.quit()
    (app.paths.run / "reserve").unlink()  # as when it has paid for an earlier write
    fill(small_disk)
    said = refusal(app, "start")
    assert app.client.status().state == "ready" or f"The disk at {small_disk} is full" in said

    app.client.quit()
    fill(small_disk)
    app.cli("conversations", "delete", "--all")
    assert not Path(saved.path).exists()

    app.kill_runner()
    fill(small_disk)
    app.cli("models", "remove", model.id)
    assert not Path(model.path).exists()
    fill(small_disk)
    assert f"The disk at {small_disk} is full" in refusal(app, "config", "set", "stall_seconds", "99")


def test_a_first_start_on_a_full_disk_names_the_disk(app, small_disk):
    fill(small_disk)
    assert f"The disk at {small_disk} is full, so NInfer Tray cannot start" in refusal(app, "models", "list")
