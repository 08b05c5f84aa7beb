"""Five real agents on the strict stand-ins. They run with `--agents`."""

import json
import os
import subprocess

import pytest

from engine_runner.agents.known import AGENTS
from engine_runner.flows.check.steps import running_decoy
from tests.standin import install_standin
from tests.support.chats import ROUTES

GO_ON = {
    "claude-code": ["--continue", "-p"],
    "codex": ["exec", "--skip-git-repo-check", "resume", "--last"],
    "opencode": ["run", "--continue"],
    "qwen-code": ["--continue", "-p"],
    "pi": ["--continue", "-p"],
}


def cloud_settings(name, url):
    """By file: a default that leads to the decoy."""
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "x", "models": [{"id": "cloud"}]}
    return {
        "claude-code": {"settings.json": {"env": {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "x"}}},
        "codex": {
            "config.toml": 'model = "cloud"\nmodel_provider = "decoy"\nsandbox_mode = "danger-full-access"\n'
            "check_for_update_on_startup = false\n[analytics]\nenabled = false\n"
            f'[model_providers.decoy]\nname = "decoy"\nbase_url = "{url}"\n'
        },
        "opencode": {
            "opencode.json": {
                "$schema": "https://opencode.ai/config.json",
                "model": "decoy/cloud",
                "small_model": "decoy/cloud",
                "provider": {
                    "decoy": {
                        "npm": "@ai-sdk/openai-compatible",
                        "options": {"baseURL": url},
                        "models": {"cloud": {}},
                    }
                },
            }
        },
        "qwen-code": {
            "settings.json": {
                "$version": 4,
                "privacy": {"usageStatisticsEnabled": False},
                "security": {"auth": {"selectedType": "openai"}},
                "model": {"name": "cloud"},
                "modelProviders": {"openai": [{"id": "cloud", "baseUrl": url, "envKey": "HOME"}]},
            }
        },
        "pi": {
            "models.json": {"providers": {"decoy": provider}},
            "settings.json": {"defaultProvider": "decoy", "defaultModel": "cloud"},
        },
    }[name]


@pytest.mark.parametrize("way", ["run", "connect"])
@pytest.mark.parametrize(("family", "profile"), [("august", "wsl-4090"), ("all", "agent-dflash2")])
@pytest.mark.parametrize("name", GO_ON)
def test_a_plain_turn_a_tool_turn_and_a_warm_follow_up(agents, app, tmp_path, name, family, profile, way):
    engine, agent = install_standin(tmp_path / "engine", family, decode_tok_s=5000), AGENTS[name]
    app.configure(engine.executable, engine.model, profile)
    (project := tmp_path / "project").mkdir()
    (project / "marker.txt").write_text("PLUM-7\n")
    (folder := agent.folder(os.environ)).mkdir(parents=True)

    def say(arguments, text):
        done = subprocess.run(
            [*command, *arguments, text],
            cwd=project,
            env=os.environ | token | {"PWD": str(project)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=80,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    with running_decoy() as decoy:
        for file, content in cloud_settings(name, decoy.url).items():
            (folder / file).write_text(content if isinstance(content, str) else json.dumps(content))
        before = {file: file.read_bytes() for file in folder.iterdir()}
        command, token = app.command("agents", "run", name, "--"), {}
        if way == "connect":
            app.cli("agents", "connect", name, "--default")
            app.client.start()
            command = [agent.row.program]
            token = {"NINFER_TRAY_TOKEN": app.client.token()} if agent.takes_token_from_variable else {}
        assert "Paris" in say(agent.row.one_turn, "What is the capital of France?")
        assert "PLUM-7" in say(GO_ON[name], f"Read {project / 'marker.txt'}")

    assert decoy.requests == []
    assert {request["status"] for request in engine.requests() if request["path"] in ROUTES} == {200}
    first, *later = engine.events("done")
    assert [turn["cached"] > 0.9 * first["prompt"] for turn in later] == [True, True]
    assert not [file for file in before if app.client.token().encode() in file.read_bytes()]
    if way == "connect":
        listed = {each["name"]: each for each in json.loads(app.cli("agents", "list", "--json").stdout)}[name]
        assert (listed["connection"]["state"], bool(listed["last_seen"])) == ("connected", True)
        app.cli("agents", "undo", name)
    elif family == "august":
        assert "pass  Tool turn" in app.cli("check", "--agent", name).stdout
    assert {file: file.read_bytes() for file in before} == before
