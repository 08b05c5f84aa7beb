"""Adding, finding, verifying, moving and removing models."""

import json
import os
from pathlib import Path
from unittest import mock

import psutil
import pytest

from engine_runner.download.hub import parse_hub_name, pick_files
from engine_runner.download.work import Work
from engine_runner.library import model_move
from engine_runner.library.models import describe
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import (
    AddModel,
    CancelDownloads,
    ListDownloads,
    ListModels,
    MoveModels,
    PauseDownloads,
    RemoveModel,
)
from engine_runner.storage.settings import Settings
from engine_runner.storage.settings_file import SettingsFile
from tests.download.file_server import noise, sha256
from tests.download.hub import COMMIT
from tests.standin import write_model
from tests.support.waiting import alive, wait_until

MIB = 2**20


def add(stores, source, sha=None):
    return stores.model_sources(Settings(), Work()).add(str(source), sha)


@pytest.fixture
def weights(tmp_path):
    return write_model(tmp_path / "weights.ninfer", 3)


@pytest.fixture
def pinned(stores, server, weights):
    """The catalogue id `big`."""
    content = weights.read_bytes()
    row = {"id": "big", "format": "ninfer-3", "url": server.put("big.ninfer", content)}
    stores.paths.config.mkdir(parents=True, exist_ok=True)
    stores.paths.lanes.write_text(
        json.dumps({"models": [row | {"sha256": sha256(content), "bytes": len(content)}]})
    )
    return content


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("a/b:q4_k_m", ["m-Q4_K_M.gguf"]),
        ("hf://a/b@v1/m-Q4_K_M.gguf", ["m-Q4_K_M.gguf"]),
        ("https://huggingface.co/a/b/blob/main/m.ninfer?download=true", ["m.ninfer", "m.ninfer.part-0001"]),
        ("a/b:Q8", ["Q8/m-00001-of-00002.gguf", "Q8/m-00002-of-00002.gguf"]),
        ("a/b", None),
        ("a/b:Q2", None),
    ],
)
def test_hub_names(name, files):
    paths = ["Q8/m-00001-of-00002.gguf", "Q8/m-00002-of-00002.gguf", "m-Q4_K_M.gguf", "m.ninfer"]
    paths += ["m.ninfer.part-0001", "mmproj-Q4_K_M.gguf"]
    if files:
        assert pick_files(parse_hub_name(name), paths) == files
    else:
        with pytest.raises(TrayError, match="Name one as"):
            pick_files(parse_hub_name(name), paths)


def test_a_hub_name_is_pinned_to_a_revision_and_the_hubs_hash(stores, hub, weights):
    hub.put_repo("owner/repo", {"Big.ninfer": weights.read_bytes()})
    entry = describe(add(stores, "owner/repo"), None)
    assert (entry.id, entry.verified, entry.format, entry.sha256) == (
        *("big", True, "ninfer-3", sha256(weights.read_bytes())),
    )
    assert COMMIT in entry.source
    assert "dflash2" in entry.components


@pytest.mark.parametrize(
    "place",
    ["projects/ninfer-4090/models", "elsewhere", ".cache/huggingface/hub/models--a--b/snapshots/c"],
)
def test_a_copy_that_is_here_is_used_and_never_deleted(stores, server, pinned, scratch_home, place):
    os.environ["NINFER_MODEL_DIR"] = str(scratch_home / "elsewhere")
    (scratch_home / place).mkdir(parents=True)
    (scratch_home / place / "big.ninfer").write_bytes(pinned[:-1] + b"?")
    (scratch_home / place / "renamed.ninfer").write_bytes(pinned)
    record = add(stores, "BIG")
    assert (Path(record.path), server.requests) == (scratch_home / place / "renamed.ninfer", [])
    assert stores.models.remove(record, even_changed=True).kept == (record.path,)
    assert Path(record.path).read_bytes() == pinned
    assert stores.models.records() == []


def test_a_start_checks_only_that_the_file_is_unchanged(stores, pinned, weights):
    record = add(stores, weights)
    assert (record.id, record.pinned) == ("big", True)
    stores.inventory.require_unchanged(weights)
    os.utime(weights, (1, 1))
    with pytest.raises(TrayError, match="models verify big"):
        stores.inventory.require_unchanged(weights)
    record = stores.models.verify(record, Work())
    stores.inventory.require_unchanged(weights)

    weights.write_bytes(pinned[:-1] + b"?")
    os.utime(weights, (1, 1))
    stores.inventory.require_unchanged(weights)
    assert describe(stores.models.verify(record, Work()), None).status == "damaged"
    with pytest.raises(TrayError, match="is damaged"):
        stores.inventory.require_unchanged(weights)


def test_a_download_that_the_user_has_replaced_is_theirs(stores, pinned):
    record = add(stores, "big")
    Path(record.path).write_bytes(b"my own fine-tune")
    with pytest.raises(TrayError, match="has been changed"):
        add(stores, "big")
    assert stores.models.remove(stores.models.get("big")).kept == (record.path,)
    assert Path(record.path).read_bytes() == b"my own fine-tune"


def test_two_files_of_one_name_are_two_models(stores, weights, tmp_path):
    (tmp_path / "old").mkdir()
    records = [
        add(stores, path) for path in (weights, write_model(tmp_path / "old" / weights.name, 2), weights)
    ]
    assert [record.id for record in records] == ["weights", "weights-2", "weights"]
    assert [(entry.format, entry.verified) for entry in stores.models.entries(None)] == [
        ("ninfer-3", False),
        ("ninfer-2", False),
    ]


def test_bad_sources(stores, server, weights, tmp_path):
    for source, sha, code in (
        (write_model(tmp_path / "short.ninfer", truncated=True), None, "model_truncated"),
        (weights, "0" * 64, "download_mismatch"),
        (weights, "abc", "bad_hash"),
        ("models/typo.ninfer", None, "model_missing"),
        ("nothing", None, "unknown_model"),
        (server.put("a.ninfer", b"x"), None, "hash_needed"),
    ):
        with pytest.raises(TrayError) as caught:
            add(stores, source, sha)
        assert caught.value.problem.code == code
    assert (stores.models.records(), server.requests) == ([], [])


def test_a_move_to_another_drive_checks_the_copy(stores, pinned, weights, tmp_path):
    record = add(stores, weights)
    with mock.patch.object(os, "link", side_effect=OSError("another drive")):
        assert Path(model_move.copy_model(record, tmp_path / "d", Work()).path).read_bytes() == pinned
        weights.write_bytes(pinned[:-1] + b"?")
        with pytest.raises(TrayError, match="Nothing was deleted"):
            model_move.copy_model(record, tmp_path / "e", Work())


def test_the_install_folder_gets_a_warning(stores, tmp_path):
    (notice,) = model_move.prepare_folder(stores.paths.data / "engines" / "models", stores.paths)
    assert notice.level == "warning"
    assert model_move.prepare_folder(tmp_path, stores.paths) == ()


@pytest.mark.fresh_interpreter  # so that the worker is the runner's child
def test_pause_crash_move_resume_and_cancel(app, server, standin, tmp_path):
    content = noise(14 * MIB)
    request = AddModel(server.put("a.ninfer", content), sha256(content).upper())
    server.hold_at = 12 * MIB

    def begin(request):
        job = app.client.begin(request)
        app.wait_for(
            lambda s: any((p.done or 0) >= 12 * MIB for j in s.jobs if j.id == job.id for p in j.progress)
        )
        (worker,) = psutil.Process(app.client.status().runner_pid).children()[-1:]
        return worker

    worker = begin(request)
    lowered = psutil.BELOW_NORMAL_PRIORITY_CLASS if psutil.WINDOWS else min(psutil.Process().nice() + 10, 19)
    assert worker.nice() == lowered
    (paused,) = app.client.call(PauseDownloads())
    assert (paused.state, paused.total_bytes) == ("paused", len(content))
    assert not alive(worker.pid)
    worker = begin(request)
    app.kill_runner()
    wait_until(lambda: not alive(worker.pid) and not app.client.running())
    assert app.client.call(ListModels()) == ()

    app.client.run(MoveModels(str(tmp_path / "larger")))
    server.reset()
    app.cli("downloads", "resume")
    assert min(int(sent["range"][6:].partition("-")[0]) for sent in server.requests) >= 8 * MIB
    (listed,) = json.loads(app.cli("models", "list", "--json").stdout)
    assert (listed["id"], listed["bytes"], listed["verified"]) == ("a", len(content), True)
    assert app.client.call(ListDownloads()) == ()

    server.hold_at = 12 * MIB
    begin(AddModel(request.source, "0" * 64))
    app.client.call(CancelDownloads())
    assert [path for path in (tmp_path / "larger").rglob("*") if path.is_file()] == [Path(listed["path"])]

    app.configure(standin.executable, listed["path"])
    for _ in range(2):
        app.client.run(MoveModels(str(tmp_path / "largest")))
    moved = Path(SettingsFile(app.paths).read().model)
    assert moved.is_relative_to(tmp_path / "largest")
    assert moved.read_bytes() == content
    assert list((tmp_path / "larger").iterdir()) == []
    with pytest.raises(TrayError, match="in use"):
        app.client.call(RemoveModel("a"))
    assert app.client.call(RemoveModel("a", force=True)).freed_bytes == len(content)
    assert app.client.status().state == "unconfigured"
