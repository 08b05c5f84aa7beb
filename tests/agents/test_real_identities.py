"""The conversation, kind and project of real agents' requests. They run with `--agents`."""

import pytest

from engine_runner.protocol.history import ReadHistory
from tests.agents.real_agents import User
from tests.support.waiting import wait_until

TASK = {"description": "Look", "prompt": "Say hello"}
DELEGATIONS = {
    "claude-code": ["Agent", TASK | {"subagent_type": "general-purpose"}],
    "codex": ["multi_agent_v1__spawn_agent", {"message": "Say hello"}],
    "opencode": ["task", TASK | {"subagent_type": "general"}],
    "qwen-code": ["agent", TASK | {"subagent_type": "general-purpose"}],
    "pi": None,  # it has no sub-agents
}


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
