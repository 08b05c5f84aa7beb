"""Damaged files, a full disk and a card in trouble are named, and lose nothing."""

import json

import pytest

from engine_runner.protocol.history import ReadHistory
from tests.support.turns import CHAT, answer, question
from tests.support.waiting import wait_until

PIXEL = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def test_damaged_records_are_reported_and_undo_still_works(serving, scratch_home):
    serving.cli("omp", "connect", "--yes")
    serving.client.quit()
    for record in serving.paths.state.glob("*.json"):
        record.write_bytes(record.read_bytes()[:9])
    assert json.loads(serving.cli("omp", "status", "--json").stdout)["state"] == "connected"
    shown = serving.cli("status")
    assert "damaged" in shown.stdout + shown.stderr
    serving.cli("omp", "undo")
    assert not (scratch_home / ".omp/agent/models.yml").exists()
    serving.client.start()
    assert "Paris" in answer(serving)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_machines_saved_by_notepad_are_all_there(app, encoding):
    app.cli("machines", "add", "box", "--url", "http://127.0.0.1:9/v1")
    app.client.quit()
    (file,) = app.paths.home.rglob("machines.json")
    file.write_text(file.read_text("utf-8"), encoding)
    file.with_suffix(".spare").unlink()
    assert app.client.status().machine.others == ("box",)


def test_a_cache_from_a_newer_release_is_only_learned_again(serving):
    serving.client.quit()
    caches = [file for file in serving.paths.home.rglob("*.json") if not file.with_suffix(".spare").exists()]
    caches = [file for file in caches if "version" in json.loads(file.read_text())]
    assert caches
    for file in caches:
        file.write_text('{"version": 99}')
    assert serving.client.start().state == "ready"


@pytest.mark.parametrize(
    "fail", [{"nvmlInit": "LibRmVersionMismatch"}, {"nvmlDeviceGetHandleByIndex": "GpuIsLost"}]
)
def test_a_lost_card_or_a_half_updated_driver_asks_for_a_restart(app, fake_nvml, fail):
    fake_nvml.configure(fail=fail)
    app.env.update(fake_nvml.env)
    for command in (["status"], ["doctor"], ["setup", "--yes"]):
        said = app.cli(*command, check=False)
        assert "Restart the computer" in " ".join((said.stdout + said.stderr).split()), command
    assert not app.client.settings().configured


def test_llama_server_without_the_card_says_so_and_outlives_requests_with_images(
    app, fake_nvml, llama_server, starter_model
):
    app.env.update(fake_nvml.env)
    app.configure(llama_server, starter_model, "starter", repairs_off=["picture"])  # so that they reach it
    before = app.client.start()
    assert before.on_processor
    assert "processor" in app.cli("status").stdout
    with app.http() as http:
        for number in range(21):
            parts = [
                {"type": "text", "text": str(number)},
                {"type": "image_url", "image_url": {"url": PIXEL}},
            ]
            assert "image input is not supported" in http.post(CHAT, json=question(app, parts)).text
    assert (app.client.status().engine_pid, app.client.status().restarts) == (before.engine_pid, 0)
    wait_until(lambda: app.client.call(ReadHistory()).total == 21)
    assert "wrong key" not in app.cli("doctor", check=False).stdout


def test_status_sees_what_pi_config_files_overrides(serving, tmp_path):
    serving.cli("omp", "connect", "--yes")
    (overlay := tmp_path / "work.yml").write_text("modelRoles:\n  default: cloud/large\n")
    said = serving.cli("omp", "status", env={"PI_CONFIG_FILES": str(overlay)}, check=False).stdout
    assert "overrides modelRoles.default" in " ".join(said.split())
