"""The real Oh My Pi against the strict stand-in, through the gateway, on the files that connect writes."""

import json
import os
import sys
from pathlib import Path

import httpx
import pytest

from engine_runner.agents.omp.files import mistakes_in
from engine_runner.agents.omp.launch import omp_loads
from engine_runner.flows.connect import apply_connect, preview_connect
from engine_runner.protocol.agents import ConnectChoices
from tests.agents.real_omp import QUICK, Conversation, Terminal, generations, turn_of
from tests.agents.test_connect import CONFIG, MODELS


def connect(app, **choices):
    outcome = apply_connect(app.client, preview_connect(app.client, ConnectChoices(**choices)))
    assert outcome.warnings == ()


@pytest.mark.everything
def test_a_tool_turn_after_a_reboot_keeps_xhigh_and_meets_no_refusal(omp, serving, standin):
    omp.agent_folder.mkdir(parents=True)
    (omp.agent_folder / "models.yml").write_text(MODELS, "utf-8-sig", newline="\r\n")
    (omp.agent_folder / "config.yml").write_text(CONFIG, "utf-8-sig", newline="\r\n")
    (omp.project / "marker.txt").write_text("PLUM-7\n")
    serving.cli("config", "set", "thinking", "xhigh")
    assert "+    ninfer:" in serving.cli("omp", "connect").stdout

    serving.kill_runner()  # as a reboot would
    turn = turn_of(omp.run("-p", "--mode", "json", "--no-session", "Read marker.txt"))
    assert ("PLUM-7" in turn.text, turn.providers) == (True, {"ninfer"})
    requests = generations(standin)
    assert [(r["status"], r["body"]["reasoning_effort"]) for r in requests] == [(200, "xhigh")] * 2

    listed = {model["selector"]: model for model in json.loads(omp.run("models", "--json").stdout)["models"]}
    assert listed.keys() == {"work/big", "ninfer/qwen3.8-27b"}
    assert listed["ninfer/qwen3.8-27b"]["contextWindow"] == 114688
    assert set(listed["ninfer/qwen3.8-27b"]["cost"].values()) == {0}

    omp.run("config", "set", "temperature", "0.5")  # which rewrites the file and drops its comments
    serving.cli("omp", "undo")
    config = (omp.agent_folder / "config.yml").read_text()
    assert ("'work/big'" in config, "temperature: 0.5" in config, "ninfer" in config) == (True, True, False)
    assert (omp.agent_folder / "models.yml").read_text("utf-8-sig") == MODELS


@pytest.mark.everything
def test_one_process_chains_across_a_restart_and_a_new_token(omp, serving, standin):
    connect(serving, stateful=True)
    with Conversation([omp.executable, *QUICK], omp.project) as conversation:
        assert conversation.say("Remember the number 493817. Say OK").error == ""
        assert conversation.say("What was the number?").text == "493817"
        serving.client.restart()
        assert conversation.say("What was the number?").text == "493817"

        old_token = serving.client.token()
        serving.cli("token", "--rotate")
        assert conversation.say("What was the number?").text == "493817"

    seen = [(r["status"], "previous_response_id" in r["body"]) for r in generations(standin)]
    # Oh My Pi resends its history after the 404, and starts a new chain for a new key.
    assert seen == [(200, False), (200, True), (404, True), (200, False), (200, False)]
    url = f"http://127.0.0.1:{serving.port}/v1/models"
    assert (
        httpx.get(url, headers={"Authorization": f"Bearer {old_token}"}, trust_env=False).status_code == 401
    )


@pytest.mark.everything
def test_our_schema_and_oh_my_pi_agree_on_a_good_and_a_bad_file(omp, desk, app):
    desk.write(MODELS)
    desk.connect()
    for text, loads in (
        (desk.models.read_text(), True),
        (desk.models.read_text().replace("[{id: big}]", "[{}]"), False),
    ):
        desk.write(text)
        assert omp_loads(text.encode(), ["work"], app.env) is loads
        assert (mistakes_in(desk.values(desk.models)) == []) is loads


@pytest.mark.everything
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_the_first_start_after_a_connect_opens_on_our_model_and_not_on_the_sign_in(omp, serving):
    quiet = Path(os.environ["PI_CONFIG_FILES"])
    quiet.write_text(json.dumps(json.loads(quiet.read_text()) | {"startup": {"checkUpdate": False}}))
    del os.environ["OMP_SKIP_SETUP"]
    connect(serving)
    with Terminal(
        [omp.executable, *QUICK, "What is the capital of France?"], omp.project, os.environ
    ) as terminal:
        terminal.wait_for("Paris")


@pytest.mark.everything
def test_thinking_that_is_off_stays_off_on_the_responses_api(omp, serving, standin):
    connect(serving, stateful=True, thinking="off")
    omp.run("-p", *QUICK, "Say pong")
    (request,) = generations(standin)
    assert (request["status"], request["body"]["reasoning"]["effort"]) == (200, "none")
