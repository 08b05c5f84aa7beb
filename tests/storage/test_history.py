import contextlib
import csv
import json
import sqlite3
from datetime import datetime

import pytest
from msgspec import structs

from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.history import (
    BENCH_CLIENT,
    ExportHistory,
    HistoryFilter,
    ReadHistory,
    RequestRecord,
)
from engine_runner.storage.history import _MIGRATIONS, HistoryStore, export

NOON = datetime(2026, 3, 10, 12).timestamp()


def request(second=0, client="omp", outcome="done", **figures):
    return RequestRecord(time=NOON + second, client=client, outcome=outcome, **figures)


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(HistoryStore(tmp_path / "data" / "history.sqlite", most_requests=10)) as opened:
        yield opened


def seconds(store, **query):
    return [row.time - NOON for row in store.page(ReadHistory(**query)).rows]


def test_a_request_comes_back_whole_after_a_restart(store):
    record = request(status=200, prompt_tokens=9, decode_tok_s=80.5, overlapped=True, shared_bytes=2**33)
    number = store.add([record])
    store.close()
    assert store.page(ReadHistory()).rows == (structs.replace(record, id=number),)


def test_sorting_and_paging_keep_unknown_values_last(store):
    store.add(
        [request(0, decode_tok_s=50), request(1), request(2, decode_tok_s=90), request(3, decode_tok_s=70)]
    )
    assert seconds(store) == [3, 2, 1, 0]
    assert seconds(store, sort="decode_tok_s") == [2, 3, 0, 1]
    assert seconds(store, sort="decode_tok_s", descending=False, offset=1, limit=3) == [3, 2, 1]


def test_filters_take_text_literally(store):
    store.add([request(0), request(1, "OpenAI/Python", "cancelled"), request(2, "100%"), request(3)])
    assert seconds(store, filter=HistoryFilter(client="openai")) == [1]
    assert seconds(store, filter=HistoryFilter(client="%")) == [2]
    assert seconds(store, filter=HistoryFilter(outcome="done", since=NOON + 1, until=NOON + 3)) == [2]
    page = store.page(ReadHistory(HistoryFilter(client="omp"), limit=1))
    assert (page.total, page.clients) == (2, ("100%", "OpenAI/Python", "omp"))


def test_old_requests_go_and_their_totals_stay(store):
    for second in range(25):
        store.add([request(second, output_tokens=10)])
    assert seconds(store) == list(range(24, 14, -1))
    assert [(day.requests, day.output_tokens) for day in store.days(5)] == [(25, 250)]


def test_a_days_rate_is_weighed_by_time(store):
    store.add(
        [
            request(0, decode_tok_s=100, decode_seconds=9),
            request(1, decode_tok_s=10, decode_seconds=1),
            request(86_400, outcome="refused"),
        ]
    )
    assert [(day.day, day.unfinished, day.decode_tok_s) for day in store.days(5)] == [
        ("2026-03-11", 1, None),
        ("2026-03-10", 0, 91),
    ]


def test_recent_requests_are_of_one_set_up_and_not_the_benchmarks(store):
    store.add([request(0, profile="a"), request(1, profile="b"), request(2, BENCH_CLIENT, profile="a")])
    assert [record.time for record in store.recent(None, "a")] == [NOON]


def test_clearing_leaves_nothing_on_the_disk(store):
    store.add([request(client="a-private-name")])
    assert store.clear() == 1
    assert (seconds(store), store.days(5)) == ([], ())
    assert not any(b"a-private-name" in path.read_bytes() for path in store.path.parent.glob("*[!m]"))


def test_a_damaged_file_is_set_aside(store):
    store.path.parent.mkdir()
    store.path.write_bytes(b"no database" * 100)
    store.add([request()])
    assert seconds(store) == [0]
    assert store.path.with_suffix(".damaged").read_bytes() == b"no database" * 100
    store.clear()
    assert not store.path.with_suffix(".damaged").exists()


def test_a_newer_file_is_left_alone(store):
    store.path.parent.mkdir()
    with contextlib.closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = store.path.read_bytes()
    with pytest.raises(TrayError, match="newer release"):
        store.add([request()])
    assert store.path.read_bytes() == before


def test_a_spreadsheet_gets_no_formula(store, tmp_path):
    names = ["=cmd|calc", "@SUM(A1)", "-1+1", "a;=1+1", 'é,"x"']
    store.add([request(second, name, prompt_tokens=7) for second, name in enumerate(names)])
    assert export(store, ExportHistory(str(tmp_path / "out.csv"))) == 5
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["client"] for row in rows] == ["'=cmd|calc", "'@SUM(A1)", "'-1+1", "a,=1+1", 'é,"x"']
    assert (rows[0]["prompt_tokens"], rows[0]["decode_tok_s"]) == ("7", "")
    assert datetime.fromisoformat(rows[0]["time"]).timestamp() == NOON


@pytest.mark.parametrize(("client", "count"), [("omp", 2), ("nobody", 0)])
def test_json_is_versioned_and_filtered(store, tmp_path, client, count):
    store.add([request(0), request(1, "curl"), request(2)])
    export(store, ExportHistory(str(tmp_path / "out.json"), "json", HistoryFilter(client=client)))
    exported = json.loads((tmp_path / "out.json").read_bytes())
    assert (exported["version"], [row["client"] for row in exported["requests"]]) == (1, [client] * count)


def test_an_export_needs_a_folder_that_exists(store, tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "out.csv", "relative.csv"):
        with pytest.raises(TrayError, match="Cannot write"):
            export(store, ExportHistory(str(path)))


@pytest.mark.parametrize("later", ["", "ALTER TABLE requests ADD project TEXT; PRAGMA user_version = 3;"])
def test_a_history_of_version_2_opens_whole_and_gains_the_later_columns(store, later):
    store.path.parent.mkdir()
    with contextlib.closing(sqlite3.connect(store.path)) as database, database:
        for migration in (*_MIGRATIONS[:2], later):
            database.executescript(migration)
        columns = "time, client, outcome, route, overlapped, kind"
        database.execute(
            f"INSERT INTO requests ({columns}) VALUES (?, 'omp', 'done', '', 0, 'main')", (NOON,)
        )
    new = {"project": "C:\\work", "thinking_seconds": 1.5, "thinking_tokens": 9, "tools_called": ("a", "b")}
    store.add([request(1, **new)])
    assert store.page(ReadHistory()).rows == (
        request(1, id=2, **new),
        request(id=1, kind="main"),
    )
