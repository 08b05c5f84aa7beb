"""The conversation, kind and project of real agents' requests. They run with `--agents`."""

import json
import os
import re
import sys

import pytest

from engine_runner.protocol.history import ReadHistory
from tests.agents.cloud_settings import read_json, write_files
from tests.agents.real_agents import User
from tests.support.chats import rows_of
from tests.support.waiting import wait_until

TASK = {"description": "Look", "prompt": "Say hello"}
DELEGATIONS = {
    "claude-code": ["Agent", TASK | {"subagent_type": "general-purpose"}],
    "codex": ["multi_agent_v1__spawn_agent", {"message": "Say hello"}],
    "opencode": ["task", TASK | {"subagent_type": "general"}],
    "qwen-code": ["agent", TASK | {"subagent_type": "general-purpose"}],
    "pi": None,  # it has no sub-agents
}
YESTERDAY = """
const now = Date.now;
Date.now = () => now() - 25 * 3600 * 1000;
const construct = (date, values) => new date(...(values.length ? values : [date.now()]));
globalThis.Date = new Proxy(Date, { construct });
export const Yesterday = async () => ({});
"""
needs_a_terminal = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


@pytest.mark.parametrize("name", DELEGATIONS)
def test_a_session_its_sub_agent_its_resumption_and_one_with_the_same_words(
    agents, app, cloud, tmp_path, name
):
    user, call, seen = User.of(app, tmp_path, name, cloud, "august", "agent-august"), DELEGATIONS[name], []
    # The long answer keeps the agent open until a sub-agent in the background has asked.
    script = {"[delegate]": [{"call": call}, {"text": [f"{n} " for n in range(3000)]}]} if call else {}
    user.engine.configure(decode_tok_s=1000, script=script)
    app.cli("config", "set", "keep_warm", "false")
    (project := tmp_path / "my pröject").mkdir()
    user.project = project

    def say(text, **options):
        user.say(text, **options)
        count = len(user.turns())
        rows = wait_until(lambda: len(rows := app.client.call(ReadHistory()).rows) >= count and rows)
        new = [row for row in rows if row not in seen]
        seen.extend(new)
        return {kind: {row.conversation for row in new if row.kind == kind} for kind in ("main", "sub_agent")}

    first = say("Please [delegate]")
    resumed = say("Go on", go_on=True)
    another = say("Please [delegate]")
    print([(row.kind, row.conversation, row.cold_cause) for row in reversed(seen)])
    assert (len(first["main"]), len(first["sub_agent"] - first["main"])) == (1, int(bool(call)))
    assert resumed["main"] == first["main"]
    assert len(another["main"] - first["main"]) == 1
    assert {row.project for row in seen if row.kind != "side"} == {str(project)}
    assert "unknown" not in {row.cold_cause for row in seen}
    if name == "qwen-code":  # it does not save the date that it had put into the first message
        assert [row.cold_cause for row in seen if row.conversation in first["main"]].count("rebuilt") == 1


def turn_side_requests_on(user):
    """Undo what connect does against them. Nothing turns Codex's title off."""
    if user.name == "codex":
        return
    file = "opencode.jsonc" if user.name == "opencode" else "settings.json"
    settings = read_json(user.folder / file)
    if user.name == "claude-code":
        del settings["env"]["CLAUDE_CODE_DISABLE_TERMINAL_TITLE"]
        settings["permissions"] = {"allow": ["Agent"]}
    elif user.name == "opencode":
        del settings["agent"]["title"]
    else:
        del settings["env"]["QWEN_DISABLE_AUTO_TITLE"]
        settings |= {"fastModel": settings["model"]["name"]}
    write_files(user.folder, {file: settings})


@needs_a_terminal
@pytest.mark.parametrize("name", [name for name, call in DELEGATIONS.items() if call])
def test_a_title_and_a_sub_agent_in_the_terminal(agents, app, cloud, tmp_path, name):
    """Pi has neither."""
    user = User.of(app, tmp_path, name, cloud, "august", "agent-august")
    user.engine.configure(script={"[delegate]": [{"call": DELEGATIONS[name]}]})
    app.cli("config", "set", "keep_warm", "false")
    user.connect("--default")
    turn_side_requests_on(user)

    def once_all_is_recorded():
        """The history's rows, and the requests that offer no tools to work with."""
        bodies = [turn["body"] for turn in user.turns()]
        asides = [json.dumps(body) for body in bodies if len(body.get("tools") or ()) <= 1]
        rows = app.client.call(ReadHistory()).rows
        has_both = any("title" in each for each in asides) and any(row.kind == "sub_agent" for row in rows)
        return has_both and len(rows) == len(bodies) == len(user.turns()) and (rows, asides)

    with user.open("Please [delegate] the review of the parser"):
        rows, asides = wait_until(once_all_is_recorded, pause=0.3)
    print([(row.kind, row.conversation, row.project) for row in reversed(rows)])
    main, sub_agents = (
        {row.conversation for row in rows if row.kind == kind} for kind in ("main", "sub_agent")
    )
    assert (len(main), len(sub_agents - main)) == (1, 1)
    assert sum(row.kind == "side" for row in rows) == len(asides)
    assert {row.project for row in rows if row.kind != "side"} == {str(user.project)}
    assert {row.project for row in rows if row.kind == "side"} <= {str(user.project), None}


@needs_a_terminal
def test_qwen_codes_classifier_is_a_side_request_of_its_conversation(agents, app, cloud, tmp_path):
    user = User.of(app, tmp_path, "qwen-code", cloud)
    user.engine.configure(script={"[run]": [{"call": ["run_shell_command", {"command": "touch plum"}]}]})
    user.connect("--default")
    settings = read_json(user.folder / "settings.json")
    write_files(user.folder, {"settings.json": settings | {"tools": {"approvalMode": "auto"}}})
    with user.open("Please [run]"):
        rows = rows_of(app, 2, "QwenCode")[:2]
    assert "classif" in json.dumps(user.turns()[1]["body"]["messages"][0])
    assert [row.kind for row in rows] == ["main", "side"]
    assert {(row.conversation, row.project) for row in rows} == {(rows[0].conversation, str(user.project))}


@needs_a_terminal
def test_codexs_title_does_not_make_its_next_step_cold(agents, app, cloud, tmp_path):
    user = User.of(app, tmp_path, "codex", cloud, "august", "wsl-4090")
    (user.project / "notes.txt").write_text("Plums")
    user.engine.configure(hang="generation")
    user.connect("--default")
    with user.open("Please read notes.txt"):
        wait_until(lambda: (activity := app.client.status().activity) and len(activity.requests) == 2)
        user.engine.configure(hang=None)
        first, second = wait_until(
            lambda: (
                len(rows := [row for row in rows_of(app, 1, "codex-tui") if row.kind == "main"]) == 2 and rows
            )
        )
    assert second.cached_tokens > 0.95 * first.prompt_tokens


def test_opencode_resumed_on_another_date_only_grows_and_learns_the_date(agents, app, cloud, tmp_path):
    user = User.of(app, tmp_path, "opencode", cloud)
    user.connect("--default")
    os.environ.update(npm_config_offline="true")
    write_files(user.folder, {"plugins/yesterday.js": YESTERDAY})
    user.say("Say ping")
    (user.folder / "plugins" / "yesterday.js").unlink()
    user.say("Say pong", go_on=True)
    first, second = (turn["body"]["messages"] for turn in user.turns())
    assert second[: len(first)] == first
    old, new = re.findall(r"Today's date: ([\w ]+)", json.dumps(second))
    assert (old != new, new in json.dumps(second[-1])) == (True, True)
