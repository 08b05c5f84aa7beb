"""Five real agents on the strict stand-ins, beside a cloud provider and a proxy. They run with `--agents`."""

import json
import os
import subprocess

import pytest

from engine_runner.agents.described.layers import laid_over
from engine_runner.flows.check.steps import _red_square
from engine_runner.protocol.history import ReadHistory
from tests.agents.cloud_settings import read_json, write_files
from tests.agents.real_agents import GO_ON, User
from tests.support.waiting import wait_until

SUB_AGENT = {"description": "look", "prompt": "Say pong"}
DELEGATES = {
    "claude-code": ["Agent", SUB_AGENT | {"subagent_type": "Explore"}],
    "opencode": ["task", SUB_AGENT | {"subagent_type": "explore"}],
    "qwen-code": ["agent", SUB_AGENT | {"subagent_type": "Explore", "run_in_background": False}],
}
ROLE_KEYS = (
    "small_model",
    "agent",
    "fastModel",
    "visionModel",
    "compactionModel",
    "modelFallbacks",
    "agents",
)
SMALL_WINDOW = {
    "provider": {"ninfer": {"models": {"qwen3.8-27b": {"limit": {"context": 900, "output": 100}}}}}
}


def name_proxy_in_settings(user, proxy):
    """Where the agent has a place for one."""
    keys = {
        "claude-code": {"env": proxy.variables},
        "qwen-code": {"proxy": proxy.origin},
        "pi": {"httpProxy": proxy.origin},
    }
    if user.name in keys:
        settings = laid_over(read_json(user.folder / "settings.json"), keys[user.name])
        write_files(user.folder, {"settings.json": settings})
    if user.name == "codex":
        write_files(user.folder, {".env": f"HTTP_PROXY={proxy.origin}\nNO_PROXY=intranet\n"})


def level_of(body):
    return body.get("reasoning_effort") or (body.get("reasoning") or body["output_config"])["effort"]


def look_at_picture(user):
    """Whether the picture reached the engine."""
    (picture := user.project / "shot.png").write_bytes(_red_square())
    if user.name == "codex":
        user.type("exec", "--skip-git-repo-check", "What is in it?", "--image", str(picture))
    else:
        user.type(*user.agent.row.one_turn, f"Read {picture}")
    return any(mark in json.dumps(user.turns()[-1]["body"]) for mark in ('"image_url"', '"type": "image"'))


def delegate(user):
    """Have a sub-agent or a review run, whose model the user's settings had put in the cloud."""
    if user.name in DELEGATES:
        user.engine.configure(script={"Hand-over-7": [{"call": DELEGATES[user.name]}]})
        user.say("Hand-over-7")
        asked = [json.dumps(turn["body"]["messages"]) for turn in user.turns()]
        assert [text for text in asked if "Say pong" in text and "Hand-over-7" not in text]
    if user.name == "codex":
        subprocess.run(["git", "init", "--quiet"], cwd=user.project, check=True)
        assert user.type("exec", "review", "--uncommitted").returncode == 0
        assert "review" in json.dumps(user.turns()[-1]["body"]["input"]).lower()


def ask_for_summary(user):
    """Make the agent summarise its last conversation."""
    if user.name == "codex":
        return user.type("-c", "model_auto_compact_token_limit=100", *GO_ON["codex"], "Say pong")
    if user.name == "opencode":
        os.environ["OPENCODE_CONFIG_CONTENT"] = json.dumps(SMALL_WINDOW)
    if user.name == "pi":
        compaction = {"reserveTokens": 10**7, "keepRecentTokens": 1}
        write_files(
            user.folder,
            {"settings.json": read_json(user.folder / "settings.json") | {"compaction": compaction}},
        )
    return user.type(
        *GO_ON[user.name], {"claude-code": "/compact", "qwen-code": "/compress"}.get(user.name, "Say pong")
    )


@pytest.mark.parametrize(
    ("way", "family", "profile"), [("run", "august", "wsl-4090"), ("connect", "all", "agent-dflash2")]
)
@pytest.mark.parametrize("name", GO_ON)
def test_turns_stay_local_and_warm(agents, app, cloud, proxy, tmp_path, name, way, family, profile):
    user = User.of(app, tmp_path, name, cloud, family, profile)
    (user.project / "marker.txt").write_text("PLUM-7\n")
    before = {file: file.read_bytes() for file in user.folder.iterdir()}
    if way == "connect":
        user.connect("--default")
    # The proxy comes after the connect. OpenCode would also ask it for a package of its own.
    os.environ.update(proxy.variables, npm_config_offline="true")

    assert "Paris" in user.say("What is the capital of France?")
    assert "PLUM-7" in user.say(f"Read {user.project / 'marker.txt'}", go_on=True)

    assert {request["status"] for request in user.turns()} == {200}
    first, *later = user.engine.events("done")
    resumed, after_tool = (turn["cached"] > 0.9 * first["prompt"] for turn in later)
    assert after_tool
    assert resumed or name == "qwen-code"  # which builds its prompt anew when it resumes
    token = app.client.token().encode()
    assert not [file for file in user.folder.rglob("*") if file.is_file() and token in file.read_bytes()]
    if way == "connect":
        assert look_at_picture(user)
        entries = json.loads(user.in_new_terminal(*app.command("agents", "list", "--json")).stdout)
        [listed] = (each for each in entries if each["name"] == name)
        assert (listed["connection"]["state"], listed["connection"]["in_force"]) == ("connected", [])
        assert listed["last_seen"]
        app.cli("agents", "undo", name)
    else:
        delegate(user)
        assert "pass  Tool turn" in app.cli("check", "--agent", name).stdout
    assert (cloud.received, proxy.received) == (b"", b"")
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize("name", GO_ON)
def test_side_requests_stay_local(agents, app, cloud, proxy, tmp_path, name):
    """A picture with vision off, a sub-agent or a review, and a summary that fails in a pause."""
    user = User.of(app, tmp_path, name, cloud, "all", "wsl-4090")
    name_proxy_in_settings(user, proxy)
    app.cli("config", "set", "thinking", "low")
    user.connect("--default")

    look_at_picture(user)
    delegate(user)
    assert level_of(user.turns()[0]["body"]) == "low"

    app.cli("pause", "1h")
    ask_for_summary(user)
    wait_until(lambda: "engine_paused" in {row.error_code for row in app.client.call(ReadHistory()).rows})
    assert (cloud.received, proxy.received) == (b"", b"")


@pytest.mark.parametrize(
    ("name", "model"), [("opencode", "ninfer/qwen3.8-27b"), ("qwen-code", "qwen3.8-27b")]
)
def test_beside_a_cloud_default_a_local_conversation_stays_local(agents, app, cloud, tmp_path, name, model):
    """These two pick a model for titles, pictures and sub-agents by themselves where no role names one."""
    user = User.of(app, tmp_path, name, cloud, "all", "wsl-4090")
    file = "opencode.json" if name == "opencode" else "settings.json"
    settings = {key: value for key, value in read_json(user.folder / file).items() if key not in ROLE_KEYS}
    if name == "qwen-code":
        del settings["modelProviders"]["openai"][0]  # which has our model's name
    write_files(user.folder, {file: settings})
    user.connect()
    user.picks_model = ("--model", model)

    assert not look_at_picture(user)
    delegate(user)
    assert cloud.received == b""
