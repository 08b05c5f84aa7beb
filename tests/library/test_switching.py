"""Switching models, by a command and by a request that names one."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine_runner.protocol.library import AddModel, UseModel
from engine_runner.protocol.request import CHAT
from tests.agents.real_omp import QUICK, Conversation
from tests.beds.hybrid import write_hybrid
from tests.library.test_browse import write_gguf
from tests.standin import write_model
from tests.support.chats import rows_of
from tests.support.turns import failure, question
from tests.support.waiting import PATIENCE

FIRST, SECOND = "qwen3.8-27b", "qwen3.6-35b-a3b"


@pytest.fixture
def two(serving, tmp_path):
    serving.client.run(AddModel(str(write_model(tmp_path / "second.ninfer", model_id=SECOND))))
    return serving


def asked(app, http, model, prompt="Say pong"):
    return http.post(CHAT, json=question(app, prompt, model=model))


def test_going_back_restores_the_profile_and_the_lane(two):
    two.cli("profiles", "copy", "wsl-4090", "mine", "max-context=64k")
    two.configure(
        *(getattr(two.client.settings(), name) for name in ("engine", "model")), "mine", lane="wsl-4090"
    )
    before = two.client.settings()
    two.cli("models", "use", "second")
    assert (two.client.status().state, two.client.status().model_id, two.client.settings().lane) == (
        "ready",
        SECOND,
        None,
    )
    two.cli("models", "use", FIRST)
    assert (two.client.settings(), two.client.status().context_tokens) == (before, 65536)


def test_all_are_listed_without_waking_and_only_a_known_name_switches(two, standin, tmp_path, scratch_home):
    two.client.run(AddModel(str(write_model(tmp_path / "twin.ninfer", version=1))))
    two.client.sleep()
    two.cli("omp", "connect")
    with two.http() as http:
        assert [model["id"] for model in http.get("/v1/models").json()["data"]] == [FIRST, SECOND, "twin"]
        assert len(standin.launches()) == 1
        assert "id: twin" in (scratch_home / ".omp/agent/models.yml").read_text()
        assert (asked(two, http, "gpt-9").status_code, two.client.status().model_id) == (404, FIRST)
        assert asked(two, http, "twin").json()["model"] == "twin"
        assert [model["id"] for model in http.get("/v1/models").json()["data"]] == ["twin", FIRST, SECOND]
    two.wait_for(lambda _: json.loads(two.cli("omp", "status", "--json").stdout)["state"] == "connected")


def test_a_switch_waits_for_a_running_turn_and_a_failed_one_brings_the_old_model_back(two, standin):
    with two.http() as http, ThreadPoolExecutor() as pool:
        running = pool.submit(asked, two, http, FIRST, "Write 200 tokens")
        two.wait_for(lambda snapshot: snapshot.open_requests)
        standin.configure_next({"fail_message": "the weights are sour"})
        refused = asked(two, http, SECOND)
        assert running.result().json()["usage"]["completion_tokens"] == 200
    assert (refused.json()["error"]["code"], "did not start" in refused.text) == ("switch_failed", True)
    assert (two.client.status().state, two.client.status().model_id) == ("ready", FIRST)


def test_two_clients_take_turns_without_thrashing_or_starving(two, standin):
    answered, first_is_at_work = {FIRST: 0, SECOND: 0}, threading.Event()

    def keep_asking(model):
        with two.http() as http:
            assert model == FIRST or first_is_at_work.wait(PATIENCE)
            while min(answered.values()) < 5:
                assert asked(two, http, model).status_code == 200
                answered[model] += 1
                first_is_at_work.set()
                time.sleep(0.05)

    with ThreadPoolExecutor() as pool:
        list(pool.map(keep_asking, answered))
    assert len(standin.launches()) <= 3


def test_a_model_with_no_engine_offers_to_install_one(serving, tmp_path):
    serving.client.run(AddModel(str(write_gguf(tmp_path / "own.gguf"))))
    problem = failure(serving.client.run, UseModel("own"))
    assert (problem.code, "llama.cpp" in problem.title, "--install" in problem.hint) == (
        "engine_needed",
        True,
        True,
    )


@pytest.mark.everything
def test_oh_my_pi_changes_between_two_real_models_in_one_conversation(
    app, omp, llama_server, starter_model, tmp_path
):
    # The hybrid's weights are noise, and it would write on to its limit.
    wrapper = tmp_path / "llama-server"
    wrapper.write_text(f"""#!/bin/sh\nexec "{llama_server}" "$@" --grammar 'root ::= "Paris."'\n""")
    wrapper.chmod(0o755)
    app.env.update(omp.env)
    app.configure(wrapper, starter_model, "starter")
    app.client.run(AddModel(str(write_hybrid(starter_model, tmp_path / "hybrid.gguf"))))
    app.cli("omp", "connect")
    starter = app.client.start().model_id
    with Conversation(
        [omp.executable, *QUICK, "--no-title", "--system-prompt", "Be brief."], omp.project
    ) as talk:
        for model in (starter, "hybrid", starter):
            talk.command("set_model", provider="ninfer", modelId=model)
            assert talk.say("What is the capital of France?").error == ""
    rows = rows_of(app, 3, "omp")
    assert [(row.outcome, row.model_id) for row in rows] == [
        ("done", starter),
        ("done", "hybrid"),
        ("done", starter),
    ]
    assert len({row.conversation for row in rows}) == 1
