"""An open session of real Oh My Pi follows what the app serves, and never undoes the user's choice."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine_runner.protocol.library import AddModel, UseModel
from tests.agents.real_omp import QUICK, Conversation, generations, turn_of
from tests.standin import write_model
from tests.support.waiting import wait_until

FIRST = "qwen3.8-27b"
SECOND = "qwen3.6-35b-a3b"


@pytest.fixture
def two(serving, tmp_path):
    serving.client.run(AddModel(str(write_model(tmp_path / "second.ninfer", model_id=SECOND))))
    serving.wait_for(lambda snapshot: snapshot.other_models)
    return serving


def plain(app, omp):
    app.cli("omp", "connect")
    return [omp.executable]


def by_run(app, _omp):
    return app.command("omp", "run", "--")


@pytest.mark.everything
@pytest.mark.parametrize("opened", [plain, by_run])
def test_an_open_session_takes_the_new_context_images_and_model(two, omp, standin, opened):
    with Conversation([*opened(two, omp), *QUICK], omp.project) as conversation:
        conversation.command("set_thinking_level", level="low")
        assert conversation.say("Remember the number 493817. Say OK").text == "OK"

        two.cli("profiles", "copy", "wsl-4090", "mine", "max-context=64k", "vision=true")
        two.configure(standin.executable, standin.model, "mine")
        two.client.restart()
        wait_until(lambda: conversation.model["contextWindow"] == 65536)
        assert conversation.model["input"] == ["text", "image"]
        assert conversation.command("get_state")["thinkingLevel"] == "low"

        two.client.run(UseModel("second"))
        chosen = two.client.settings()
        launches = len(standin.launches())
        assert conversation.say("What was the number?").text == "493817"
    assert generations(standin)[-1]["body"]["model"] == SECOND
    assert (two.client.settings(), len(standin.launches())) == (chosen, launches)


@pytest.mark.everything
def test_a_role_and_a_resumed_session_do_not_bring_the_old_model_back(two, omp, standin):
    two.cli("omp", "connect", "--local-only")
    task = {"i": "Asking", "context": "None", "tasks": [{"agent": "task", "task": "Count the PLUMS"}]}
    finish = {"result": {"data": "Seven"}}
    standin.configure(script={"Delegate": [{"call": ["task", task]}], "PLUMS": [{"call": ["yield", finish]}]})
    omp.run("-p", *QUICK[1:], "Say ping")
    with Conversation([omp.executable, "--no-session"], omp.project) as conversation:
        assert conversation.model["id"] == FIRST
        two.client.run(UseModel("second"))
        conversation.say("Delegate this")
    assert turn_of(omp.run("-p", "--mode", "json", *QUICK[1:], "-c", "Say pong")).text == "pong"
    later = [request["body"] for request in generations(standin)[1:]]
    assert ({body["model"] for body in later}, '"name": "yield"' in json.dumps(later)) == ({SECOND}, True)


@pytest.mark.everything
def test_a_model_that_the_user_picks_in_the_session_stays(two, omp, standin):
    with Conversation([*plain(two, omp), *QUICK], omp.project) as conversation:
        conversation.command("set_model", provider="ninfer", modelId=SECOND)
        assert [conversation.say(f"Say {word}").text for word in ("ping", "pong")] == ["ping", "pong"]
    assert {request["body"]["model"] for request in generations(standin)} == {SECOND}


@pytest.mark.everything
def test_a_choice_made_in_the_middle_of_an_answer_holds_from_its_next_step(two, omp, standin):
    (omp.project / "marker.txt").write_text("PLUM-7\n")
    read = ["read", {"i": "Reading", "path": "marker.txt"}]
    standin.configure(script={"Work": [{"call": read}]}, hang="generation")
    command = [*plain(two, omp), "--no-session", "--no-lsp"]
    with ThreadPoolExecutor() as pool, Conversation(command, omp.project) as conversation:
        answer = pool.submit(conversation.say, "Work on it")
        two.wait_for(lambda snapshot: snapshot.activity and snapshot.activity.requests)
        switch = pool.submit(two.client.run, UseModel("second"))
        wait_until(lambda: json.loads((two.paths.state / "omp-served.json").read_text())["model"] == SECOND)
        standin.configure(hang=None, stop_seconds=2)
        switch.result()
        assert "PLUM-7" in answer.result().tool_results
    models = [request["body"]["model"] for request in generations(standin)]
    assert (models[0], set(models[1:]), two.client.status().model_id) == (FIRST, {SECOND}, SECOND)
