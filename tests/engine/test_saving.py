"""Each family's saving, against scripted replies for what the engines seldom do."""

import json
import os
import struct
import time
from dataclasses import replace
from pathlib import Path

import pytest

from engine_runner.families.llama_cpp.slot_saver import SlotSaver
from engine_runner.families.ninfer.checkpoints import CheckpointSaver, session_of
from engine_runner.families.saving import Reading, SaverServices
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.request import Prompt
from engine_runner.protocol.snapshot import SaveReport
from engine_runner.storage.conversation_index import ConversationIndex
from engine_runner.storage.conversations import Store
from engine_runner.system.paths import Paths

SESSION = "a" * 64
SLOT = struct.pack("<4sII", b"qsgg", 2, 77) + b"cache"


def scripted(kind, store, answer, quota_bytes=2**20):
    """A saver whose engine is `answer(method, path)`, and the calls that it makes."""
    calls = []

    async def ask(method, path, _seconds, _body=None):
        calls.append((method, path))
        return answer(method, path)

    async def read(_fields):
        return True

    return kind(SaverServices(ask, read, quota_bytes), store), calls


@pytest.fixture
def checkpoints(tmp_path):
    return Store("checkpoints", tmp_path, {"engine": "e", "model": "m"}, report=tmp_path / "shutdown.json")


def test_a_conversation_is_named_as_the_engine_names_it():
    digest = "667534e35adee9faa33493ea07bdbf65dbe75da1b7c8ab29df7f7f88a7c834b3"
    assert session_of({}, b'{"prompt_cache_key": "example"}') == digest
    assert session_of({"X-NInfer-Session": SESSION}, b"{}") == SESSION
    for body in (b"{}", b"[", b'{"ninfer_session": "../../x"}', b'{"prompt_cache_key": 7}'):
        assert session_of({}, body) is None


async def test_a_save_waits_for_the_scheduler_and_tries_a_race_again(checkpoints):
    gauges = iter([1, 1, 0])
    receipts = iter([(409, {"reason": "transaction_busy"}), (200, {"committed": True})])

    def answer(method, path):
        if path == "/v1/ninfer/status":
            return 200, {"scheduler": {"running": next(gauges)}}
        return next(receipts) if method == "POST" else (200, {"state": "missing"})

    saver, calls = scripted(CheckpointSaver, checkpoints, answer)
    saver.changed(SESSION)
    assert (await saver.save(), saver.unsaved) == (SaveReport(saved=1), frozenset())
    assert calls[:3] == [("GET", "/v1/ninfer/status")] * 3


async def test_a_checkpoint_newer_than_the_turn_is_not_written_again(checkpoints):
    disk = {"state": "available", "created_at_unix_ms": int(time.time() + 60) * 1000}
    saver, calls = scripted(CheckpointSaver, checkpoints, lambda *_: (200, disk))
    saver.changed(SESSION)
    assert await saver.save() == SaveReport(unchanged=1)
    assert "POST" not in dict(calls)


async def test_a_server_with_another_identity_does_not_serve(checkpoints):
    saver, _ = scripted(CheckpointSaver, checkpoints, lambda *_: (200, {"identity": {"binary_sha256": "x"}}))
    with pytest.raises(TrayError, match="another engine"):
        await saver.open()


def test_the_engines_report_has_the_last_word_and_a_missing_one_proves_nothing(checkpoints):
    saver, _ = scripted(CheckpointSaver, checkpoints, None)
    ours = SaveReport(saved=1, refused=1, reasons=("capacity",))
    assert not saver.conclude(ours).confirmed
    checkpoints.report.write_text(json.dumps({"saved": 1, "skipped": 3, "refused": 0}))
    assert saver.conclude(ours) == SaveReport(saved=2, unchanged=2)


def slots_of(paths, model):
    store = Store("slots", paths.data / "slots", {"engine": "e", "model": model})
    store.folder.mkdir(parents=True, exist_ok=True)
    ConversationIndex(paths).opened(store)
    return store


def reading_of(number):
    prompt = Prompt(0, 0, 0, messages=(number,))
    return Reading(f"{number:012x}", prompt, will_go_on=True, has_ended=True, has_output=True)


async def save_a_slot(store, status=200, *, number=1, **quota):
    def answer(method, _path):
        if method == "GET":
            return 200, [{"id": 0, "id_task": 5}, {"id": 1}]
        (store.folder / "saving.part").write_bytes(SLOT if status == 200 else b"half")
        return status, {"n_saved": 77} if status == 200 else {"error": {"message": "No space left"}}

    saver, _ = scripted(SlotSaver, store, answer, **quota)
    saver.began(reading_of(number))
    return await saver.save()


async def restores(store, number=1):
    saver, calls = scripted(SlotSaver, store, lambda *_: (200, [{"id": 0}]))
    await saver.open()
    await saver.swap_in(reading_of(number))
    return calls.count(("POST", "/slots/0?action=restore"))


async def test_a_slot_goes_back_only_whole_and_only_to_its_own_model(tmp_path):
    paths = Paths.under(tmp_path)
    store = slots_of(paths, "one")
    assert await save_a_slot(store) == SaveReport(saved=1)
    assert await save_a_slot(store, 500) == SaveReport(refused=1, reasons=("No space left",))
    other = slots_of(paths, "two")
    assert (await restores(store), await restores(other)) == (1, 0)
    (saved,) = ConversationIndex(paths).conversations(other)
    assert (saved.tokens, saved.warm, saved.differs_in) == (77, False, ("model",))

    Path(saved.path).write_bytes(SLOT.upper())
    assert (await restores(store), list(store.folder.iterdir())) == (0, [])


async def test_the_slots_of_old_set_ups_do_not_pile_up(tmp_path):
    paths = Paths.under(tmp_path)
    for model in ("one", "two", "three"):
        await save_a_slot(store := slots_of(paths, model))
    assert sorted(saved.warm for saved in ConversationIndex(paths).conversations(store)) == [False, True]


async def test_the_oldest_files_go_past_the_quota_and_one_that_is_too_large_is_refused(tmp_path):
    store = slots_of(Paths.under(tmp_path), "one")
    for number in (1, 2, 3):
        await save_a_slot(store, number=number, quota_bytes=2 * len(SLOT))
        os.utime(max(store.folder.glob("*.bin")), (number, number))
    assert [await restores(store, number) for number in (1, 2, 3)] == [0, 1, 1]
    refused = await save_a_slot(store, number=4, quota_bytes=len(SLOT) - 1)
    assert refused == SaveReport(refused=1, reasons=("it is larger than saved_slots_gb",))


async def test_only_the_conversation_whose_turn_is_running_cannot_be_deleted(tmp_path):
    paths = Paths.under(tmp_path)
    await save_a_slot(store := slots_of(paths, "one"))
    (saved,) = ConversationIndex(paths).conversations(store)
    saver, calls = scripted(SlotSaver, store, lambda *_: (200, [{"id": 0}]))
    saver.began(replace(reading_of(2), has_ended=False))
    await saver.forget(saved)
    assert calls == []
    saver.began(replace(reading_of(1), has_ended=False))
    with pytest.raises(TrayError, match="is working on"):
        await saver.forget(saved)
