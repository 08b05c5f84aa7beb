"""What a user stored with a release opens whole."""

import json
import subprocess
import sys

import pytest
import yaml

from engine_runner.protocol.conversations import ListConversations
from engine_runner.protocol.history import ReadDailyTotals, ReadHistory
from engine_runner.protocol.library import ListModels
from engine_runner.storage.inventory import Inventory
from engine_runner.system.autostart import starts_at_login
from tests.released.homes import RELEASES, released_app
from tests.released.record import OMP_FILES, OTHER_AGENTS, OTHER_AGENTS_FILES, SAVED_CONVERSATIONS, TOKEN
from tests.support.turns import answer, say
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the recordings hold POSIX paths")
MODEL = "qwen3_8_27b.ninfer"
FIRST_RELEASE = "e15cf92"
"""Its recording has one turn, no saved conversation, and no agent but Oh My Pi."""
after_the_first_release = pytest.mark.parametrize("release", sorted(set(RELEASES) - {FIRST_RELEASE}))


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def app(release, scratch_home):
    with released_app(release, scratch_home) as installation:
        yield installation


def files_beside(names, home):
    """The text of every file in the folders of these."""
    paths = (path for name in names for path in (home / name).parent.rglob("*") if path.is_file())
    return {path.relative_to(home).as_posix(): path.read_text() for path in paths}


def test_everything_is_found_and_the_connection_is_undone(app, release, scratch_home):
    agent = scratch_home / ".omp" / "agent"
    key_command = yaml.safe_load((agent / "models.yml").read_text())["providers"]["ninfer"]["apiKey"]
    assert (
        subprocess.check_output(["/bin/sh", "-c", key_command.removeprefix("!")], text=True) == f"{TOKEN}\n"
    )

    status, settings = app.client.status(), app.client.settings()
    assert (status.state, status.profile, status.context_tokens) == ("sleeping", "mine", 65_536)
    assert (settings.idle_sleep_minutes, status.machine.others) == (45, ("lab",))
    models = {model.path: (model.in_use, model.problem) for model in app.client.call(ListModels())}
    also = {} if release == FIRST_RELEASE else {str(scratch_home / "durable" / MODEL): (False, None)}
    assert models == {settings.model: (True, None), **also}
    earlier = app.client.call(ReadHistory()).rows
    profiles = ["mine"] if release == FIRST_RELEASE else ["mine", "durable-3090", "durable-3090"]
    assert [(row.outcome, row.profile, bool(row.output_tokens)) for row in earlier] == [
        ("done", profile, True) for profile in profiles
    ]
    assert app.client.call(ReadDailyTotals())[-1].output_tokens == sum(row.output_tokens for row in earlier)
    assert json.loads(app.cli("omp", "status", "--json").stdout)["state"] == "connected"

    assert "Paris" in answer(app)
    wait_until(lambda: app.client.call(ReadHistory()).total == len(earlier) + 1)
    app.cli("omp", "undo")
    assert {path.name for path in agent.iterdir()} == {"models.yml", "config.yml"}
    assert files_beside(OMP_FILES, scratch_home) == OMP_FILES


@pytest.mark.everything
def test_its_extension_starts_the_runner_for_real_oh_my_pi(app, omp):
    assert not app.client.running()
    assert "Paris" in omp.run("-p", "--no-session", "What is the capital of France?", env=app.env).stdout


@after_the_first_release
def test_the_other_agents_follow_the_engine_and_are_undone(app, scratch_home):
    app.cli("profiles", "set", "mine", "max-context=49152")
    app.client.start()
    wait_until(lambda: "49152" in (scratch_home / ".codex" / "config.toml").read_text())
    for agent in OTHER_AGENTS:
        app.cli("agents", "undo", agent)
    assert files_beside(OTHER_AGENTS_FILES, scratch_home) == OTHER_AGENTS_FILES


@after_the_first_release
def test_a_saved_conversation_is_listed_and_carries_on(app, release, scratch_home):
    saved = app.client.call(ListConversations()).conversations
    assert len(saved) == len(SAVED_CONVERSATIONS)

    engine = scratch_home / "durable" / "ninfer-serve"
    inventory = Inventory(app.paths)
    # The stand-in's launcher names this checkout, and so has another hash than the recorded one.
    (recorded,) = (file for file in inventory.read().hashed if file.path == str(engine))
    inventory.remember_sha256(engine, recorded.sha256)
    # Before 0.3.0 the engine chose the thinking level, which the changelog's upgrade step keeps.
    upgrade_step = {"thinking": None} if release == "387ce90" else {}
    app.configure(engine, engine.with_name(MODEL), "durable-3090", **upgrade_step)
    app.client.start()
    manifests = app.paths.data.glob("checkpoints/**/manifest.json")
    last_replies = [json.loads(manifest.read_text())["latest_response_id"] for manifest in manifests]
    replies = [say(app, SAVED_CONVERSATIONS[0], previous) for previous in last_replies]
    (carried_on,) = (reply for reply in replies if reply.get("status") == "completed")
    assert carried_on["usage"]["input_tokens_details"]["cached_tokens"] > 600


@after_the_first_release
@pytest.mark.skipif(sys.platform != "linux", reason="the recorded entry is Linux's")
def test_it_still_starts_at_login(app):
    assert starts_at_login(app.paths)
