"""The status line of Claude Code and Qwen Code: what it says, and what connect leaves alone."""

import json
import subprocess
import sys
import uuid

import pytest

from engine_runner.agents.status_lines import StatusLines, lines_folder, write_lines
from engine_runner.protocol.history import RequestRecord
from engine_runner.protocol.metrics import Activity, OpenRequest
from tests.agents.other_desk import OtherDesk

SESSION = "0b5e7a52-6f0e-4d0c-9a55-3c1f6f2f8e11"
THEIRS = {"type": "command", "command": "my-line"}
both_agents = pytest.mark.parametrize("name", ["claude-code", "qwen-code"])


def with_line(name, line):
    return {"statusLine": line} if name == "claude-code" else {"ui": {"statusLine": line}}


def line_of(desk):
    settings = desk.read("settings.json")
    return settings.get("ui", settings).get("statusLine")


def scripts_of(desk):
    return list(desk.folder.glob("ninfer-tray-status.*"))


def turn(**fields):
    usual = {"client": "claude-cli", "kind": "main", "session": SESSION, "conversation": "c"}
    return OpenRequest(number=1, began=0, **usual | fields)


@both_agents
def test_the_command_prints_its_own_sessions_line_and_nothing_for_another(root, name):
    if name == "claude-code" and sys.platform == "win32":
        pytest.skip("needs Git Bash")
    (home := root / "it's 100% (mine) & more!").mkdir()
    desk = OtherDesk(home, name)
    desk.connect(progress=True)
    sentence = "Waiting for $(shöp) & 100%s"
    write_lines(lines_folder(desk.paths.state), {SESSION: sentence}, {})

    def printed(session):
        given = json.dumps({"session_id": session, "cwd": "a & b"}, separators=(",", ":"))
        command = line_of(desk)["command"]
        return subprocess.check_output(command, shell=True, input=given, encoding="utf-8")

    assert (printed(SESSION), printed(str(uuid.UUID(int=1)))) == (sentence, "")


@both_agents
@pytest.mark.parametrize("way_out", ["undo", "connect"])
def test_it_goes_with_undo_or_with_the_choice(root, name, way_out):
    desk = OtherDesk(root, name, {"settings.json": {"theme": "dark"}})
    assert desk.connect(progress=True).progress_shows
    assert (bool(line_of(desk)), len(scripts_of(desk))) == (True, 1)
    assert not desk.serve()
    desk.undo() if way_out == "undo" else desk.connect(progress=False)
    assert (line_of(desk), scripts_of(desk)) == (None, [])


@both_agents
def test_the_users_own_line_is_never_displaced(root, name):
    desk = OtherDesk(root, name, {"settings.json": with_line(name, THEIRS)})
    preview = desk.connect(progress=True)
    assert (preview.progress_shows, preview.choices.progress) == ("", False)
    assert (line_of(desk), scripts_of(desk)) == (THEIRS, [])


@both_agents
def test_a_line_that_the_user_makes_out_of_ours_stays_whole(root, name):
    desk = OtherDesk(root, name)
    desk.connect(progress=True)
    desk.replace("settings.json", json.dumps(line_of(desk)["command"]), '"my-line"')
    for step in (desk.serve, lambda: desk.connect(progress=True), desk.undo):
        step()
        assert line_of(desk) == THEIRS | {"refreshInterval": 1}


def test_a_line_follows_its_turn_and_then_keeps_the_speed():
    lines = StatusLines()

    def after(*requests, **more):
        return lines.after(Activity(requests=requests, **more), ("claude-cli",))

    title = turn(kind="side", stage="reading", sentence="Reading the title")
    assert after(turn(sentence="Waiting for shop"), title) == {SESSION: "Waiting for shop"}
    assert after(turn(stage="reading", sentence="Reading", tok_s=2200)) == {SESSION: "Reading"}
    assert after(turn(stage="thinking", sentence="Thinking", tok_s=138.2)) == {SESSION: "Thinking, 138 tok/s"}
    assert after() == {SESSION: "138 tok/s"}
    record = RequestRecord(time=0, client="claude-cli", outcome="done", conversation="c", decode_tok_s=7.5)
    assert after(last_turn=record) == {SESSION: "7.5 tok/s"}


def test_only_an_agents_own_kind_of_id_gets_a_file_and_old_ones_go(tmp_path):
    lines, written = StatusLines(), {}
    strangers = (turn(session="../settings.json"), turn(session=None), turn(client="omp"))
    assert lines.after(Activity(requests=strangers), ("claude-cli",)) == {}
    for number in range(100):
        request = turn(session=str(uuid.UUID(int=number)), conversation=str(number), sentence="Reading")
        now = lines.after(Activity(requests=(request,)), ("claude-cli",))
        write_lines(tmp_path / "lines", now, written)
        written = now
    assert (tmp_path / "lines" / request.session).read_text() == "Reading"
    assert len(list((tmp_path / "lines").iterdir())) <= 32
