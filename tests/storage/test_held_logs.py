"""A viewer holds a log open as it comes due for rotation. Windows then refuses the rename."""

import logging
import sys
import time
from pathlib import Path

import pytest

from engine_runner.formats import log_file
from engine_runner.formats.log_file import MAX_LOG_BYTES, LogWriter, log_path


@pytest.mark.parametrize("held", ["engine.log", "engine.log.1"])
def test_a_held_log_loses_nothing_waits_for_nothing_and_rotates_later(tmp_path, monkeypatch, held):
    path, older = tmp_path / "engine.log", tmp_path / "engine.log.1"
    older.write_text("older\n")
    writer, lines = LogWriter(path, limit=1000), [f"line {number}\n" for number in range(400)]
    writer.write(lines[0])
    with monkeypatch.context() as patch, (tmp_path / held).open():
        patch.setattr(time, "sleep", lambda _: pytest.fail("the writer waited"))
        if sys.platform != "win32":
            patch.setattr(Path, "replace", refuse)
        for line in lines[1:300]:
            writer.write(line)
        assert (older.read_text(), path.read_text()) == ("older\n", "".join(lines[:300]))
    for line in lines[300:]:
        writer.write(line)
    writer.close()
    assert older.read_text() + path.read_text() == "".join(lines)
    assert path.stat().st_size < 1000


def refuse(*_):
    raise PermissionError


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows refuses to rename an open file")
def test_the_engine_starts_and_both_logs_go_on_while_viewers_hold_them_full(app, standin):
    app.paths.logs.mkdir(parents=True, exist_ok=True)
    engine, runner = log_path(app.paths, "engine"), log_path(app.paths, "runner")
    for path in (engine, runner):
        path.write_bytes(b"earlier\n" * (MAX_LOG_BYTES // 8))
        path.with_suffix(".log.1").write_text("older\n")
    app.configure(standin.executable, standin.model)
    with engine.open() as engine_viewer, runner.open() as runner_viewer:
        engine_viewer.seek(MAX_LOG_BYTES)
        runner_viewer.seek(MAX_LOG_BYTES)
        app.client.start()
        assert "is running as process" in runner_viewer.read()
        assert "listening" in engine_viewer.read()
    assert [path.read_text() for path in app.paths.logs.glob("*.1")] == ["older\n"] * 2


def test_records_of_the_runner_and_the_tray_rotate_the_same_way(tmp_path):
    handler = log_file.LogHandler(tmp_path / "tray.log", limit=10)
    for text in ("José 张 and more", "second"):
        handler.handle(logging.makeLogRecord({"msg": text}))
    handler.close()
    assert (tmp_path / "tray.log.1").read_text(encoding="utf-8") == "José 张 and more\n"
    assert (tmp_path / "tray.log").read_text() == "second\n"
