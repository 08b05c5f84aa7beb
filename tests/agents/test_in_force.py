"""Connected means that the settings which the agent will really use lead to us. All else is named."""

import os
from pathlib import Path

import pytest

from engine_runner.agents.projects import remember_project
from engine_runner.protocol.errors import TrayError
from tests.agents.cloud_settings import cloud_settings, read_json, write_files
from tests.agents.other_desk import OtherDesk

CLOUD = "http://127.0.0.1:9/v1"
NAMES = ("claude-code", "codex", "opencode", "qwen-code", "pi")


def named(status):
    return " ".join(each.sentence for each in status.in_force)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("claude-code", ["ANTHROPIC_SMALL_FAST_MODEL"]),
        ("codex", ["review_model", "env_key"]),
        ("opencode", ["enabled_providers", "explore", "build", "compaction", "small_model"]),
        ("qwen-code", ["fastModel", "visionModel", "compactionModel", "modelFallbacks", "exploreModel"]),
        ("pi", ["enabledModels"]),
    ],
)
def test_as_the_default_it_changes_what_would_overrule_it_and_undo_gives_that_back(root, name, keys):
    desk = OtherDesk(root, name, cloud_settings(name, CLOUD))
    before = desk.files()
    preview = desk.connect(make_default=True)
    assert [key for key in keys if key not in preview.diff] == []
    assert (preview.in_force, desk.connection().state, desk.connection().in_force) == ((), "connected", ())
    assert desk.preview(make_default=True).diff == ""
    desk.serve(model_id="next")
    assert (desk.connection().state, desk.connection().in_force) == ("connected", ())
    desk.undo()
    assert desk.files() == before


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("opencode", ["small_model", "agent.explore.model", "agent.compaction.model"]),
        ("qwen-code", ["fastModel", "visionModel", "compactionModel", "modelFallbacks", "exploreModel"]),
    ],
)
def test_beside_a_cloud_default_the_cloud_roles_stay_and_are_named(root, name, keys):
    desk = OtherDesk(root, name, cloud_settings(name, CLOUD))
    preview, status = desk.connect(make_default=False), desk.connection()
    assert [key for key in keys if key not in named(preview)] == []
    assert (status.state, status.in_force) == ("connected", preview.in_force)


def test_a_role_that_the_user_puts_back_is_kept_and_named(root):
    desk = OtherDesk(root, "opencode", {"opencode.json": {"agent": {"explore": {"model": "cloud/fast"}}}})
    desk.connect(make_default=True)
    settings = desk.read("opencode.json")
    settings["agent"]["explore"]["model"] = "cloud/fast"
    write_files(desk.folder, {"opencode.json": settings})
    desk.serve(model_id="next")
    assert "agent.explore.model" in named(desk.connect(make_default=True))
    assert desk.read("opencode.json")["agent"]["explore"]["model"] == "cloud/fast"


@pytest.mark.parametrize(
    ("name", "file", "content", "key"),
    [
        ("claude-code", ".claude/settings.local.json", {"env": {"ANTHROPIC_BASE_URL": CLOUD}}, "BASE_URL"),
        ("codex", ".codex/config.toml", 'model = "big"', "model"),
        ("opencode", "opencode.json", {"model": "cloud/big"}, "model"),
        ("opencode", ".opencode/agents/review.md", "---\nmodel: cloud/big\n---\n", "agent.review.model"),
        ("qwen-code", ".qwen/settings.json", {"modelProviders": {"openai": []}}, "modelProviders"),
        ("pi", ".pi/settings.json", {"enabledModels": ["cloud/big"]}, "enabledModels"),
    ],
)
def test_a_projects_file_that_wins_is_named_and_left_alone(root, monkeypatch, name, file, content, key):
    desk, project = OtherDesk(root, name), root / "project"
    write_files(project, {file: content})
    before = (project / file).read_bytes()
    monkeypatch.chdir(project)
    [remark] = desk.connect(make_default=True).in_force
    assert str(project / file) in remark.sentence
    assert key in remark.sentence
    monkeypatch.chdir(root)
    assert desk.connection().in_force == ()
    remember_project(desk.paths, project)
    assert desk.connection().in_force == (remark,)
    assert (project / file).read_bytes() == before


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("claude-code", "settings.json", {"theme": "dark"}),  # checked out as it was before the connect
        ("opencode", "opencode.jsonc", {"model": "cloud/big"}),
        ("opencode", "opencode.jsonc", {"disabled_providers": ["ninfer"]}),
        ("pi", "settings.json", {"defaultProvider": "cloud"}),
    ],
)
def test_a_later_setting_that_overrules_ours_is_drift_until_the_next_connect(root, name, file, content):
    desk = OtherDesk(root, name)
    desk.connect(make_default=True)
    write_files(desk.folder, {file: content})
    assert desk.connection().state == "drifted"
    desk.connect(make_default=True)
    assert desk.connection().state == "connected"
    desk.undo()
    assert desk.read(file) == content


def test_an_agents_own_file_that_wins_is_named_as_overruling(root):
    desk = OtherDesk(root, "opencode", {"agent/build.md": "---\nnote: a: b\nmodel: 'cloud/big'\n---\n"})
    [remark] = desk.connect(make_default=True).in_force
    assert (remark.overrules, "build.md" in remark.sentence, desk.connection().state) == (
        True,
        True,
        "drifted",
    )


def test_a_run_is_refused_where_an_administrators_file_would_overrule_it(root):
    desk = OtherDesk(root, "claude-code")
    desk.install()
    os.environ["PROGRAMFILES"] = str(root)
    write_files(root, {"ClaudeCode/managed-settings.json": {"env": {"ANTHROPIC_BASE_URL": CLOUD}}})
    with pytest.raises(TrayError, match="managed-settings"):
        desk.launch(root)
    assert desk.connect(make_default=True).in_force[0].overrules


def test_claude_code_keeps_the_users_exceptions_from_the_proxy(root):
    desk = OtherDesk(root, "claude-code", {"settings.json": {"env": {"HTTP_PROXY": CLOUD, "NO_PROXY": "a"}}})
    os.environ.update(NO_PROXY="b", no_proxy="b")
    desk.connect(make_default=True)
    os.environ.update(NO_PROXY="c", no_proxy="c")
    desk.serve(model_id="next")
    assert desk.read("settings.json")["env"]["NO_PROXY"] == "a,b,127.0.0.1"
    assert "Connect again" in named(desk.connection())
    desk.replace("settings.json", '"NO_PROXY": "a,b,127.0.0.1"', '"NO_PROXY": "a"')
    assert (desk.connection().state, "HTTP_PROXY" in named(desk.connection())) == ("drifted", True)


def test_codex_is_not_run_where_its_own_file_would_hand_the_turn_to_a_proxy(root):
    desk = OtherDesk(root, "codex", {".env": f"HTTP_PROXY={CLOUD}\nNO_PROXY=intranet\n"})
    desk.install()
    with pytest.raises(TrayError, match="HTTP_PROXY"):
        desk.launch(root)
    assert desk.connect(make_default=False).in_force == ()
    assert desk.launch(root).argv


@pytest.mark.parametrize("name", NAMES)
def test_a_proxy_in_the_shell_is_not_named_where_connect_covers_it(root, name):
    os.environ.update(HTTP_PROXY=CLOUD, NO_PROXY="intranet", no_proxy="intranet")
    assert OtherDesk(root, name).connect(make_default=True).in_force == ()


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for the agent is a shell script")
@pytest.mark.parametrize(("version", "proxy_left"), [("0.15.10", ""), ("0.24.4", CLOUD)])
def test_a_qwen_code_that_ignores_no_proxy_gets_no_proxy(root, version, proxy_left):
    desk = OtherDesk(root, "qwen-code", {".env": "NO_PROXY=intranet\n"})
    desk.install(f"echo {version}")
    os.environ.update(HTTP_PROXY=CLOUD, NO_PROXY="", no_proxy="")
    variables = desk.launch(root).environment
    assert (variables["HTTP_PROXY"], variables["no_proxy"]) == (proxy_left, "intranet,127.0.0.1")


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for the agent is a shell script")
@pytest.mark.parametrize(
    ("settings", "is_default", "name"), [({"proxy": CLOUD}, True, "`proxy`"), ({}, False, "HTTP_PROXY")]
)
def test_a_plain_qwen_code_that_must_keep_its_proxy_gets_no_token(root, settings, is_default, name):
    desk = OtherDesk(root, "qwen-code", {"settings.json": settings})
    desk.install("echo 0.15.10")
    os.environ.update(HTTP_PROXY=CLOUD, NINFER_TRAY_TOKEN="scratch")
    assert name in named(desk.connect(make_default=is_default))
    launch, reason = desk.agent.launch_plainly((), os.environ, desk.paths, is_default=is_default)
    assert (name in reason, "NINFER_TRAY_TOKEN" in launch.environment) == (True, False)
    assert launch.environment["HTTP_PROXY"] == CLOUD
    assert read_json(Path(desk.launch(root).environment["QWEN_CODE_SYSTEM_SETTINGS_PATH"]))["proxy"] == ""
