"""Whenever the writer dies, its files open afterwards and hold either the old values or the new."""

import contextlib
import os
import ssl
from unittest import mock

import pytest

from engine_runner.agents.omp.files import FILE_KINDS, read_omp_file
from engine_runner.download import web
from engine_runner.download.partial import Download, PartialFile, kept_bytes, partial_path
from engine_runner.download.run import download
from engine_runner.library.unfinished import Unfinished, UnfinishedDownload
from engine_runner.protocol.history import ReadHistory, RequestRecord
from engine_runner.storage.history import HistoryStore
from engine_runner.storage.inventory import Inventory
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.paths import Paths
from tests.agents.desk import Desk
from tests.download.file_server import noise, sha256
from tests.field.killing import after_each_death

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="the victims are forked")]

CONTENT = noise(200_000)
NO_CERTIFICATES = mock.Mock(return_value=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))  # they are slow to load
MODELS = "# mine\nproviders:\n  work:\n    baseUrl: http://127.0.0.1:9/v1\n    apiKey: sk\n"
CONFIG = "modelRoles:\n  default: work/big  # mine\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "live").mkdir()
    return tmp_path / "live"


def change_settings(folder):
    SettingsFile(Paths.under(folder)).change({"port": 5000, "idle_sleep_minutes": 9})


def test_settings(folder):
    file = SettingsFile(Paths.under(folder))
    file.change({"port": 4000, "idle_sleep_minutes": 7})
    seen = {
        (file.read().port, file.read().idle_sleep_minutes) for _ in after_each_death(folder, change_settings)
    }
    assert seen == {(4000, 7), (5000, 9)}


def history_in(folder):
    return contextlib.closing(HistoryStore(folder / "history.db"))


def add_requests(folder):
    with history_in(folder) as history:
        history.add([RequestRecord(time=1e9, client="omp", outcome="done", output_tokens=10)] * 3)


def clear_history(folder):
    with history_in(folder) as history:
        history.clear()


@pytest.mark.parametrize(
    ("before", "write", "after"), [(0, add_requests, 3), (3, add_requests, 6), (3, clear_history, 0)]
)
def test_history(folder, before, write, after):
    if before:
        add_requests(folder)
    seen = set()
    for _ in after_each_death(folder, write):
        with history_in(folder) as history:
            seen.add((history.page(ReadHistory()).total, sum(day.requests for day in history.days(9))))
        assert not list(folder.glob("*.damaged"))
    assert seen == {(before, before), (after, after)}


def unfinished_in(folder):
    return Unfinished(Paths.under(folder), Inventory(Paths.under(folder)))


def begun(title):
    return UnfinishedDownload(title=title, operation="add_model", request={"source": title})


@mock.patch.object(web, "_certificates", NO_CERTIFICATES)
def fetch(folder, url):
    task = Download(url, str(folder / "m.bin"), sha256(CONTENT), len(CONTENT))
    unfinished = unfinished_in(folder)
    unfinished.note(begun("this"), partial_path(folder / "m.bin", task.sha256))
    download(task, lambda _: None)
    unfinished.settle(begun("this"), "done")


def test_downloads(folder, server):
    url, target = server.put("f", CONTENT), folder / "m.bin"
    unfinished_in(folder).note(begun("another"), folder / "another.part")
    with contextlib.closing(PartialFile(partial_path(target, sha256(CONTENT)), len(CONTENT))) as partial:
        partial.store(0, CONTENT[:120_000])
        partial.sync()
    for death in after_each_death(folder, fetch, url):
        assert kept_bytes(target, sha256(CONTENT)) >= 120_000, death
        fetch(folder, url)
        assert target.read_bytes() == CONTENT, death
        assert [each.title for each in unfinished_in(folder).all().values()] == ["another"], death


class ReopenedDesk(Desk):
    def __init__(self, root):
        with mock.patch("pathlib.Path.mkdir"):  # its folder is there already
            super().__init__(root)


def connect(folder):
    ReopenedDesk(folder).connect(key_form="variable")


def follow(folder):
    ReopenedDesk(folder).serve(model_id="other", context_tokens=98304, concurrency=2)


def undo(folder):
    ReopenedDesk(folder).undo()


@pytest.mark.everything
@pytest.mark.parametrize("write", [connect, *(write for write in (follow, undo))])
def test_oh_my_pis_files(folder, write):
    def values():
        return [read_omp_file(folder / "agent", kind).values for kind in FILE_KINDS]

    Desk(folder).write(MODELS, CONFIG)
    users_own = values()
    if write is not connect:
        connect(folder)
    before, seen, finished = values(), [], []
    for death in after_each_death(folder, write):
        seen.append(values())
        write(folder)
        finished.append(values())
        undo(folder)
        assert values() == users_own, death
    after = finished[0]
    assert finished == [after] * len(finished)
    for models, config in seen:
        assert models in (before[0], after[0])
        assert config in (before[1], after[1])
        assert "ninfer" in models["providers"] or "ninfer" not in config["modelRoles"]["default"]
    assert before != after
    assert before in seen
    assert after in seen
