"""After a plain connect, real Oh My Pi sends nothing of a local conversation to another provider or a proxy.

Each case also runs without our extension, under --everything, to show that Oh My Pi does leak there.
"""

import base64
import json
import os
import sys
from pathlib import Path

import pytest

from engine_runner.agents.omp.launch import provider_extension
from engine_runner.flows.connect import apply_connect, preview_connect
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.lifecycle import PauseEngine
from tests.agents.real_omp import QUICK, Conversation, Terminal, generations, turn_of
from tests.support.waiting import wait_until

PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
CLOUD = "unheard-of/big"
OTHER_ROLES = ("smol", "slow", "vision", "plan", "commit", "tiny", "task", "advisor")
SETTINGS = {
    "modelRoles": dict.fromkeys(("default", *OTHER_ROLES), CLOUD),
    "retry": {"maxRetries": 1, "baseDelayMs": 1, "fallbackChains": {"default": [CLOUD], "ninfer/*": [CLOUD]}},
}
DECLARED = {"api": "openai-completions", "apiKey": "key", "models": [{"id": "cloud", "input": ["text"]}]}
also_unprotected = pytest.mark.parametrize(
    "plain", ["connected", pytest.param("without extension", marks=pytest.mark.everything)], indirect=True
)


class Plain:
    """A user whose every role is a cloud model, and who has connected with no options."""

    def __init__(self, app, omp, cloud, proxy, is_protected):
        self.omp = omp
        self.cloud = cloud
        self.proxy = proxy
        self.is_protected = is_protected
        model = {"id": "big", "input": ["text", "image"], "contextWindow": 1_000_000}
        provider = {"baseUrl": cloud.url, "api": "openai-completions", "apiKey": "key", "models": [model]}
        omp.agent_folder.mkdir(parents=True)
        (omp.agent_folder / "models.yml").write_text(json.dumps({"providers": {"unheard-of": provider}}))
        (omp.agent_folder / "config.yml").write_text(json.dumps(SETTINGS))
        apply_connect(app.client, preview_connect(app.client, ConnectChoices(keep_warm=True)))
        self.environment = {**os.environ, **proxy.variables, "no_proxy": "example.org"}
        if not is_protected:
            (omp.agent_folder / "extensions" / "ninfer-tray.js").unlink()
            self.environment = dict(os.environ)

    def run(self, *arguments):
        return self.omp.run("-p", "--mode", "json", *arguments, env=self.environment, check=False)

    def open(self, *arguments):
        return Conversation([self.omp.executable, *arguments], self.omp.project, self.environment)

    def lay_over(self, **settings):
        (self.omp.project / ".omp").mkdir(exist_ok=True)
        (self.omp.project / ".omp" / "config.yml").write_text(json.dumps(settings))

    def check(self):
        if self.is_protected:
            assert (bytes(self.cloud.received), bytes(self.proxy.received)) == (b"", b"")
        else:
            assert wait_until(lambda: self.cloud.received)


@pytest.fixture
def plain(request, omp, serving, cloud, proxy):
    return Plain(serving, omp, cloud, proxy, getattr(request, "param", "connected") == "connected")


@pytest.mark.everything
@also_unprotected
def test_a_picture_that_our_model_cannot_see(plain):
    (plain.omp.project / "shot.png").write_bytes(PICTURE)
    turn = turn_of(plain.run(*QUICK, "@shot.png", "What is in it? Say pong"))
    assert (turn.exit_code, turn.providers) == (0, {"ninfer"})
    plain.check()


@pytest.mark.everything
@also_unprotected
def test_a_sub_agent_whose_role_is_a_cloud_model(plain, standin):
    task = {"i": "Asking", "context": "None", "tasks": [{"agent": "task", "task": "Count the PLUMS"}]}
    finish = {"result": {"data": "Seven"}}
    standin.configure(script={"Delegate": [{"call": ["task", task]}], "PLUMS": [{"call": ["yield", finish]}]})
    assert turn_of(plain.run("--no-session", "Delegate this")).exit_code == 0
    plain.check()
    if plain.is_protected:
        assert any('"name": "yield"' in json.dumps(each["body"]) for each in generations(standin))


@also_unprotected
def test_a_summary_that_fails_in_a_pause(plain, serving):
    compaction = {"thresholdTokens": 20_000, "keepRecentTokens": 100, "methodOrder": ["soft"]}
    plain.lay_over(compaction=compaction, retry={"modelFallback": False})
    with plain.open(*QUICK) as conversation:
        for _ in range(2):
            assert conversation.say("plum " * 500 + "Say pong").text == "pong"
        serving.client.call(PauseEngine())
        assert conversation.say("pear " * 30_000 + "Say pong").error
        assert any(event["type"] == "auto_compaction_end" for event in conversation.events)
    plain.check()


@pytest.mark.everything
@also_unprotected
def test_a_turn_that_fails_with_a_fallback_chain(plain, serving):
    serving.client.call(PauseEngine())
    turn = turn_of(plain.run(*QUICK, "Say pong"))
    plain.check()
    if plain.is_protected:
        assert "paused" in turn.error


@pytest.mark.everything
@also_unprotected
def test_a_broken_models_file(plain):
    source = provider_extension("built-in", {"baseUrl": plain.cloud.url, **DECLARED})
    (plain.omp.agent_folder / "extensions" / "built-in.js").write_text(source)
    (plain.omp.agent_folder / "models.yml").write_text("providers: {broken: {api: nonsense}}")
    turn = turn_of(plain.run(*QUICK, "Say pong"))
    plain.check()
    assert (turn.text == "pong") is plain.is_protected


@pytest.mark.everything
@also_unprotected
def test_a_broken_config_file_that_oh_my_pi_moves_away(plain):
    with (plain.omp.agent_folder / "config.yml").open("a") as config:
        config.write("\nmistake: [\n")
    assert plain.run(*QUICK, "Say pong").returncode == 1
    turn = turn_of(plain.run(*QUICK, "Say pong"))
    plain.check()
    assert (turn.text == "pong") is plain.is_protected


@pytest.mark.everything
def test_a_cloud_conversation_is_resumed_in_the_cloud_until_local_only_turns_that_off(plain, serving):
    plain.run(*QUICK[1:], "Say ping")  # the listener gives no reply, so a local session is relabelled
    (session,) = plain.omp.agent_folder.glob("sessions/*/*.jsonl")
    saved = session.read_text().replace("ninfer/qwen3.8-27b", CLOUD)
    session.write_text(saved.replace('"ninfer"', '"unheard-of"').replace('"qwen3.8-27b"', '"big"'))
    plain.run(*QUICK[1:], "--continue", "Say PLUMS")
    assert b"PLUMS" in plain.cloud.received
    plain.cloud.received.clear()
    serving.cli("omp", "connect", "--local-only")
    # The bed's own list of providers would take the place of the one that connect has written.
    overlay = Path(os.environ["PI_CONFIG_FILES"])
    quiet = json.loads(overlay.read_text())
    overlay.write_text(json.dumps({key: value for key, value in quiet.items() if key != "disabledProviders"}))
    assert turn_of(plain.run(*QUICK[1:], "--continue", "Say pong")).text == "pong"
    plain.check()


@pytest.mark.everything
@also_unprotected
def test_a_resumed_conversation_whose_model_is_gone(plain):
    assert turn_of(plain.run(*QUICK[1:], "Say ping")).text == "ping"
    (session,) = plain.omp.agent_folder.glob("sessions/*/*.jsonl")
    session.write_text(session.read_text().replace("qwen3.8-27b", "qwen3.7-27b"))
    plain.lay_over(modelRoles={"default": CLOUD})
    turn = turn_of(plain.run(*QUICK[1:], "--continue", "Say pong"))
    plain.check()
    assert (turn.text == "pong") is plain.is_protected


@pytest.mark.everything
@also_unprotected
def test_such_a_conversation_resumed_inside_a_cloud_session(plain):
    plain.run(*QUICK[1:], "Say ping")
    (session,) = plain.omp.agent_folder.glob("sessions/*/*.jsonl")
    session.write_text(session.read_text().replace("qwen3.8-27b", "qwen3.7-27b"))
    with plain.open(*QUICK[1:], "--model", CLOUD) as conversation:
        conversation.command("switch_session", sessionPath=str(session))
        if plain.is_protected:
            wait_until(lambda: conversation.model["provider"] == "ninfer")
        assert (conversation.say("Say pong").text == "pong") is plain.is_protected
    plain.check()


@pytest.mark.everything
@also_unprotected
def test_an_advisor_and_a_question_about_a_picture(plain, standin):
    (plain.omp.project / "shot.png").write_bytes(PICTURE)
    plain.lay_over(advisor={"enabled": True, "syncBacklog": "1"})
    standin.configure(
        script={"Look": [{"call": ["read", {"i": "Looking", "path": "shot.png?q=What is it"}]}]}
    )
    assert turn_of(plain.run("--no-session", "Look at it")).tool_results
    plain.check()


@pytest.mark.everything
@also_unprotected
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_the_title_and_plan_mode_in_the_terminal(plain, standin):
    def asked(words):
        return plain.cloud.received or any(words in json.dumps(each["body"]) for each in generations(standin))

    command = [plain.omp.executable, "--no-lsp", "Explain how the parser handles comments"]
    with Terminal(command, plain.omp.project, plain.environment) as terminal:
        wait_until(lambda: asked("<title>"))
        if plain.is_protected:
            terminal.wait_for("NInfer stand-in")
            terminal.enter("/plan Plan the PLUMS")
            wait_until(lambda: asked("PLUMS"))
            terminal.wait_for("stays local")
    plain.check()


@pytest.mark.everything
def test_the_user_can_move_a_conversation_to_the_cloud_and_back(plain):
    with plain.open(*QUICK) as conversation:
        assert conversation.say("Say ping").text == "ping"
        plain.check()
        offered = conversation.command("get_available_models")["models"]
        assert {model["provider"] for model in offered} == {"ninfer", "unheard-of"}

        conversation.command("set_model", provider="unheard-of", modelId="big")
        conversation.say("Say PLUMS")
        assert b"PLUMS" in plain.cloud.received

        conversation.command("set_model", provider="ninfer", modelId="qwen3.8-27b")
        assert conversation.say("Say PEARS").text == "PEARS"
    assert (b"PEARS" in plain.cloud.received, bytes(plain.proxy.received)) == (False, b"")


@pytest.mark.everything
def test_a_cloud_conversation_keeps_its_cloud_roles(plain, standin):
    blind = {"baseUrl": plain.proxy.url, **DECLARED}
    (plain.omp.agent_folder / "extensions" / "blind.js").write_text(provider_extension("blind", blind))
    (plain.omp.project / "shot.png").write_bytes(PICTURE)
    plain.run(*QUICK, "--model", "blind/cloud", "@shot.png", "What is in it?")
    assert b"image_url" in plain.cloud.received
    assert generations(standin) == []


@pytest.mark.everything
def test_without_the_extension_a_proxy_gets_the_turn(plain):
    (plain.omp.agent_folder / "extensions" / "ninfer-tray.js").unlink()
    plain.run(*QUICK, "Say PLUMS")
    assert b"PLUMS" in plain.proxy.received
