"""Through `omp run`, a decoy cloud provider gets nothing, however Oh My Pi's own settings lean towards it."""

import json
import sys

import pytest

from engine_runner.agents.omp.launch import provider_extension
from engine_runner.flows.check.steps import running_decoy
from tests.agents.real_omp import QUICK, Conversation, Terminal, generations, turn_of
from tests.standin import install_standin
from tests.support.waiting import wait_until

CLOUD = "decoy/cloud"
FALLING_BACK = {"retry": {"modelFallback": True, "fallbackChains": {"default": [CLOUD], "ninfer/*": [CLOUD]}}}


class Scene:
    def __init__(self, app, omp, decoy):
        self.app, self.omp, self.decoy = app, omp, decoy
        omp.agent_folder.mkdir(parents=True)
        (omp.project / ".omp").mkdir()
        # Declared by an extension, as a built-in provider it outlives a broken models.yml, and unlike one
        # it is in no list that we could disable.
        (omp.agent_folder / "extensions").mkdir()
        source = provider_extension("decoy", decoy.entry)
        (omp.agent_folder / "extensions" / "decoy.js").write_text(source)

    def write(self, name, values):
        (self.omp.agent_folder / name).write_text(json.dumps(values))

    def settings(self):
        return {path: path.read_bytes() for path in self.omp.agent_folder.glob("*.yml")}

    def run(self, *arguments):
        before = self.settings()
        done = self.app.cli(
            "omp", "run", "--", "-p", "--mode", "json", *arguments, cwd=self.omp.project, check=False
        )
        assert self.settings() == before
        return done

    def stays_local(self, *arguments):
        done = self.run(*arguments, "Say pong")
        assert (turn_of(done).text, turn_of(done).providers, self.decoy.requests) == (
            "pong",
            {"ninfer"},
            [],
        ), done
        return done


@pytest.fixture
def scene(omp, app, standin):
    app.configure(standin.executable, standin.model)
    with running_decoy() as decoy:
        yield Scene(app, omp, decoy)


@pytest.mark.everything
def test_an_invalid_models_file_and_a_default_role_that_names_nothing(scene):
    scene.app.cli("omp", "connect")
    with (scene.omp.agent_folder / "models.yml").open("a") as models:
        models.write("  broken: {api: nonsense}\n")
    (scene.omp.agent_folder / "extensions" / "ninfer-tray.js").unlink()
    scene.omp.run("-p", *QUICK, "Hi", check=False)
    assert scene.decoy.requests, "plain omp does fail open here, without our extension"
    scene.decoy.requests.clear()
    assert "drifted" in scene.stays_local(*QUICK).stderr

    scene.write("models.yml", {})
    scene.write("config.yml", {"modelRoles": {"default": "ninfer/missing"}, "disabledProviders": ["ninfer"]})
    scene.stays_local(*QUICK)


@pytest.mark.everything
def test_a_resumed_cloud_session_in_a_project_that_overrides_everything(scene):
    named = scene.run("--no-tools", "--model", CLOUD, "Hi")  # the one way out, and it comes with a warning
    assert (bool(scene.decoy.requests), "may leave your machine" in named.stderr) == (True, True)
    scene.decoy.requests.clear()

    lure = {"modelRoles": {"default": CLOUD}, "enabledModels": ["decoy/*"]}
    (scene.omp.project / ".omp" / "config.yml").write_text(json.dumps(lure))
    scene.stays_local("--no-tools", "--continue")


@pytest.mark.everything
def test_a_stale_entry_is_never_used(scene, standin):
    stale = scene.decoy.entry | {"models": [{"id": "qwen3.8-27b", "maxTokens": 77}]}
    scene.write("models.yml", {"providers": {"ninfer": stale}})
    scene.stays_local(*QUICK)
    (request,) = generations(standin)
    assert not request["body"].get("tools")
    assert (request["body"]["max_completion_tokens"] > 77, request["body"]["reasoning_effort"]) == (
        True,
        "medium",
    )


@pytest.mark.everything
def test_a_new_token_carries_on_and_a_stopped_engine_shows_our_message_despite_a_fallback_chain(scene):
    scene.write("config.yml", FALLING_BACK)
    with Conversation(scene.app.command("omp", "run", "--", *QUICK), scene.omp.project) as conversation:
        assert conversation.say("Say ping").text == "ping"
        scene.app.client.token(rotate=True)
        assert conversation.say("Say pong").text == "pong"
        scene.app.client.stop()
        assert "Start it: `ninfer-tray start`" in conversation.say("Say anything").error
        # Were the failure retried or handed on, this turn would not get through at once.
        scene.app.client.start()
        assert conversation.say("Say again").text == "again"
    assert scene.decoy.requests == []


@pytest.mark.everything
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_the_title_request_of_the_terminal_interface(scene, tmp_path):
    standin = install_standin(tmp_path / "all", "all")  # a build with room for titles
    scene.app.configure(standin.executable, standin.model, "agent-mtp")
    scene.app.client.restart()
    scene.write("config.yml", {"modelRoles": dict.fromkeys(("smol", "tiny", "commit"), CLOUD)})
    command = scene.app.command("omp", "run", "--", "--no-tools", "Explain how the parser handles comments")
    with Terminal(command, scene.omp.project, {**scene.app.env, "PI_SMOL_MODEL": CLOUD}):
        wait_until(lambda: len(generations(standin)) >= 2 or scene.decoy.requests, timeout=60)
    assert scene.decoy.requests == []
    assert {request["status"] for request in generations(standin)} == {200}
