"""What the user has set in the five agents' files stays through connect, following and undo."""

import json
import sys
from pathlib import Path

import pytest

from engine_runner.agents.known import AGENTS
from engine_runner.flows import connect
from tests.agents.cloud_settings import read_json, write_files
from tests.agents.other_desk import OtherDesk
from tests.released.homes import released_app
from tests.released.record import OTHER_AGENTS, OTHER_AGENTS_FILES

TUNING = [
    ("opencode", "opencode.json", '"tool_call": true', '"tool_call": true, // hot\n"temperature": 0.31'),
    ("qwen-code", "settings.json", '"timeout": 900000', '"timeout": 31, // hot\n"maxRetries": 0.31'),
    ("pi", "models.json", '"contextWindow"', '"temperature": 0.31, // hot\n"contextWindow"'),
    ("codex", "config.toml", "wire_api", "request_max_retries = 0.31 # hot\nwire_api"),
]


@pytest.mark.parametrize(("name", "file", "old", "new"), TUNING)
def test_following_keeps_what_the_user_added_to_our_entry(root, name, file, old, new):
    desk = OtherDesk(root, name)
    desk.connect(make_default=True)
    desk.replace(file, old, new)
    desk.endpoint = "http://127.0.0.1:4242/v1"
    desk.serve(model_id="next", context_tokens=77_777)
    text = desk.text(file)
    assert [word in text for word in ("0.31", ":4242", "18080", "qwen3.8-27b")] == [True, True, False, False]
    assert "hot" in text
    assert desk.connection().state == "connected"
    desk.connect(make_default=True)
    assert "0.31" in desk.text(file)
    desk.undo()
    assert "4242" not in desk.text(file)
    assert "NINFER" not in desk.text(file).upper()


def test_qwen_codes_list_keeps_its_comments_and_the_users_later_models(root):
    mine = '{"modelProviders": {"openai": [\n  // At work\n  {"id": "work"} // dear\n]}}\n'
    desk = OtherDesk(root, "qwen-code", {"settings.json": mine})
    desk.connect(make_default=False)
    desk.replace("settings.json", '{"id": "work"}', '{"id": "home"}, /* new */ {"id": "work"}')
    desk.serve(model_id="next")
    models = desk.read("settings.json")["modelProviders"]["openai"]
    assert [model["id"] for model in models] == ["home", "work", "next"]
    desk.undo()
    assert desk.read("settings.json") == {"modelProviders": {"openai": [{"id": "home"}, {"id": "work"}]}}
    assert [word in desk.text("settings.json") for word in ("// At work", "// dear", "/* new */")] == [
        True
    ] * 3


def test_opencodes_second_folder_gets_our_lines_only_if_it_exists(root, scratch_home):
    desk, npmrc = OtherDesk(root, "opencode"), scratch_home / ".opencode" / ".npmrc"
    desk.connect()
    assert not npmrc.parent.exists()
    write_files(npmrc.parent, {npmrc.name: "fund=false\n"})
    desk.connect()
    assert "fetch-retries=0" in npmrc.read_text()
    desk.undo()
    assert npmrc.read_text() == "fund=false\n"


def test_undo_finds_the_file_that_was_connected_after_its_twin_appears(root):
    desk = OtherDesk(root, "opencode", {"opencode.jsonc": '{"model": "cloud/big"}'})
    desk.connect(make_default=True)
    write_files(desk.folder, {"opencode.json": "{}"})
    desk.undo()
    assert desk.files() == {"opencode.jsonc": b'{"model": "cloud/big"}', "opencode.json": b"{}"}


@pytest.mark.parametrize(
    ("name", "table", "key"),
    [("claude-code", "permissions", "defaultMode"), ("qwen-code", "tools", "approvalMode")],
)
def test_the_users_permission_mode_stays_in_force(root, name, table, key):
    desk = OtherDesk(root, name, {"settings.json": {table: {key: "plan"}}})
    desk.install()
    desk.launch(root)
    desk.connect(make_default=True, lean_tools=True)
    ours = [*desk.paths.state.glob("omp-run/*"), *desk.folder.glob("ninfer.json")]
    assert {read_json(file).get(table, {}).get(key) for file in ours} == {None}
    assert desk.read("settings.json")[table][key] == "plan"


def test_a_run_keeps_the_rules_in_the_settings_that_it_displaces(root, monkeypatch):
    desk = OtherDesk(root, "qwen-code")
    desk.install()
    write_files(root, {"system.json": {"tools": {"approvalMode": "plan", "exclude": ["shell"]}}})
    monkeypatch.setenv("QWEN_CODE_SYSTEM_SETTINGS_PATH", str(root / "system.json"))
    variables = desk.launch(root).environment
    run_file = read_json(Path(variables["QWEN_CODE_SYSTEM_SETTINGS_PATH"]))
    assert run_file["tools"] == {"approvalMode": "plan", "exclude": ["shell"]}
    assert variables["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] == str(root / "system-defaults.json")


def test_the_shorter_list_of_tools_joins_the_users_rules_and_leaves_again(root):
    desk = OtherDesk(
        root, "claude-code", {"settings.json": {"permissions": {"deny": ["Bash(rm *)", "Monitor"]}}}
    )
    assert desk.connect(make_default=True, lean_tools=True).lean_tools_costs
    denied = desk.read("settings.json")["permissions"]["deny"]
    assert (denied[:2], denied.count("Monitor"), "CronList" in denied) == (["Bash(rm *)", "Monitor"], 1, True)
    desk.replace("settings.json", '"Bash(rm *)"', '"Bash(rm *)", "Read(.env)"')
    desk.connect(make_default=True, lean_tools=False)
    assert desk.read("settings.json")["permissions"]["deny"] == ["Bash(rm *)", "Read(.env)", "Monitor"]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("claude-code", "settings.json"),
        ("codex", "config.toml"),
        ("opencode", "opencode.json"),
        ("qwen-code", "settings.json"),
        ("pi", "settings.json"),
    ],
)
def test_the_thinking_level_follows_the_setting_until_the_user_chooses_one(root, name, file):
    desk = OtherDesk(root, name)
    desk.connect(make_default=True)
    medium = desk.read(file)
    for level in ("off", None):
        desk.set_thinking(level)
        assert "medium" not in desk.text(file)
    desk.set_thinking("medium")
    assert desk.read(file) == medium
    chosen = desk.text(file).rpartition('"medium"')
    write_files(desk.folder, {file: f'{chosen[0]}"high"{chosen[2]}'})
    theirs = desk.read(file)
    desk.set_thinking("low")
    assert desk.connection().state == "connected"
    desk.connect(make_default=True)
    assert desk.read(file) == theirs


@pytest.mark.parametrize(
    ("name", "file", "can_see"),
    [
        ("opencode", "opencode.json", '"input":["text","image"]'),
        ("qwen-code", "settings.json", '"image":true'),
        ("pi", "models.json", '"input":["text","image"]'),
    ],
)
def test_the_agent_is_told_of_images_only_while_the_engine_reads_them(root, name, file, can_see):
    desk = OtherDesk(root, name)
    desk.connect(make_default=False)
    for vision in (False, True, False):
        desk.serve(vision=vision)
        assert (can_see in json.dumps(desk.read(file), separators=(",", ":"))) == vision


@pytest.mark.skipif(sys.platform == "win32", reason="the recording holds POSIX paths")
def test_connecting_again_after_the_last_release_gives_plan_mode_back_and_is_undone(scratch_home):
    with released_app("387ce90", scratch_home) as app:
        for name in OTHER_AGENTS:
            assert connect.connection_status(app.client, agent=AGENTS[name]).state == "drifted"
            app.cli("agents", "connect", name, "--yes")
            assert connect.connection_status(app.client, agent=AGENTS[name]).state == "connected"
        assert read_json(scratch_home / ".claude" / "settings.json")["permissions"] == {"defaultMode": "plan"}
        for name in OTHER_AGENTS:
            app.cli("agents", "undo", name)
    assert {file: (scratch_home / file).read_text() for file in OTHER_AGENTS_FILES} == OTHER_AGENTS_FILES
