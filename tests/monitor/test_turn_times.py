"""The parts of a turn add up to its whole, and stand under the right headings."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from msgspec import structs

from engine_runner.formats.turn_time import time_spent
from engine_runner.formats.turns import explain_turn, turn_note
from engine_runner.monitor.happenings import happenings_between
from engine_runner.protocol.history import RequestRecord
from engine_runner.protocol.lifecycle import CancelRequest
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot
from tests.beds.puppet import write_puppet
from tests.support.chats import rows_of
from tests.support.projects import invented_turn, send, turn_body
from tests.support.waiting import wait_until


def test_time_that_nobody_measured_does_not_pass_for_a_wait():
    old = RequestRecord(time=0, client="omp", outcome="cancelled", total_seconds=30)
    assert [(part.heading, part.seconds) for part in time_spent(old)] == [("Other", 30)]


def test_an_ordinary_turn_is_told_nothing_of_repairs_to_its_shape():
    assert explain_turn(invented_turn(0, "blog", "one", repairs=("thinking_level", "late_system"))) == []
    (told,) = explain_turn(invented_turn(0, "blog", "one", repairs=("picture",)))
    assert "picture was left out" in told


def test_only_a_change_of_model_is_noted_when_the_engine_becomes_ready():
    old = Served(family="all", model_id="a", model_name="A", context_tokens=1, max_output_tokens=1)
    ready = Snapshot(state="ready", served=structs.replace(old, model_id="b", model_name="B"))

    def noted(last):
        return [each.title for each in happenings_between(Snapshot(state="starting"), ready, 0, last)]

    assert (noted(None), noted(ready.served), noted(old)) == ([], [], ["Switched to B."])


@pytest.mark.everything
def test_on_real_llama_server_for_finished_queued_cancelled_and_crashed_turns(
    app, llama_server, starter_model, tmp_path
):
    write_puppet(starter_model, model := tmp_path / "qwen3.8-puppet.gguf", thinking_words=3000)
    app.configure(llama_server, model, "llama-cpp", keep_warm=False)
    app.cli("profiles", "copy", "llama-cpp", "mine", "ctx-size=32768", "flash-attn=on", "threads=1")
    app.configure(llama_server, model, "mine", save_slots=False)
    model_id = app.client.start().model_id
    app.client.sleep()

    def begin(project, stage, **fields):
        """Gives the turn once it is at that stage."""

        def found(snapshot):
            turns = snapshot.activity.requests if snapshot.activity else ()
            return [each for each in turns if (each.name, each.stage) == (project, stage)]

        pool.submit(send, app, turn_body(project, "Hello", model=model_id, tools=[], **fields))
        return found(app.wait_for(found))[0]

    def engine():
        return psutil.Process(app.client.status().engine_pid)

    with ThreadPoolExecutor() as pool:
        begin("finished", "thinking", max_tokens=1200)
        engine().suspend()
        app.client.call(CancelRequest(begin("left-the-queue", "waiting").number))
        begin("queued", "waiting", max_tokens=20)
        engine().resume()
        rows_of(app, 3, "omp")
        app.client.call(CancelRequest(begin("cancelled-thinking", "thinking").number))
        app.client.call(CancelRequest(begin("cancelled-reading", "reading", size=40_000).number))
        begin("crashed", "thinking")
        engine().kill()
        rows_of(app, 6, "omp")
        began = begin("sent-again", "reading", size=30_000, max_tokens=20).began
        engine().suspend()
        wait_until(lambda: time.time() > began + 0.6)  # a shorter loss is not recorded
        engine().kill()
        rows = {row.project.rpartition("/")[2]: row for row in rows_of(app, 7, "omp")}

    spent = {name: {part.kind: part.seconds for part in time_spent(row)} for name, row in rows.items()}
    for name, row in rows.items():
        print(
            name, f"{row.total_seconds:.2f}", {k: round(s, 2) for k, s in spent[name].items()}, turn_note(row)
        )
        measured = (row.queue_seconds, row.warming_seconds, row.interrupted_seconds, row.prefill_seconds)
        measured = sum(filter(None, (*measured, row.decode_seconds)))
        assert measured == pytest.approx(row.total_seconds, rel=0.2, abs=0.1), name
        assert sum(spent[name].values()) == pytest.approx(row.total_seconds)
    assert spent["finished"].keys() >= {"loading", "reading", "thinking"}
    assert rows["finished"].thinking_tokens == 1200
    assert spent["left-the-queue"].keys() <= {"waiting", "other"}
    assert (rows["queued"].waited_for, "waiting" in spent["queued"]) == ("finished", True)
    assert turn_note(rows["cancelled-thinking"]) == "while thinking"
    assert turn_note(rows["cancelled-reading"]).startswith("while reading")
    assert (rows["crashed"].outcome, "thinking" in spent["crashed"]) == ("failed", True)
    assert spent["sent-again"].keys() >= {"interrupted", "loading", "reading", "thinking"}
