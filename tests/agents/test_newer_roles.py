"""Local only and what Oh My Pi 18.3.4 adds. The names are from that version's source."""

from pathlib import Path

import pytest

from engine_runner.agents.base import AgentRun
from engine_runner.agents.omp.launch import option_value, prepare_launch
from engine_runner.flows.connect import current_target
from engine_runner.protocol.agents import ConnectChoices

OURS = "ninfer/qwen3.8-27b"
ROLES = """\
modelRoles:
  judge: typesafe/jev-latest
  image: openai/gpt-image-1  # for icons
  web: web/duckduckgo
  speech: local/kokoro
  dictation: local/parakeet-tdt-0.6b-v3
  mine: openai/big
"""


def by_connect(desk):
    desk.connect(local_only=True)
    assert desk.connection().state == "connected"
    return desk.values(desk.config)


def by_run(desk):
    run = AgentRun(desk.paths, current_target(desk), ConnectChoices(), (), desk.folder, {})
    launch = prepare_launch(run, Path("omp"), desk.folder)
    user, overlay = desk.values(desk.config), desk.values(Path(option_value(launch.argv, "--config")))
    return overlay | {"modelRoles": user.get("modelRoles", {}) | overlay["modelRoles"]}


@pytest.mark.parametrize("close", [by_connect, by_run])
def test_chat_roles_come_home_and_the_others_stay(desk, close):
    desk.write(config=ROLES)
    theirs, settings = desk.roles, close(desk)
    assert [settings["modelRoles"][name] for name in ("judge", "memory", "mine")] == [OURS] * 3
    assert all(
        settings["modelRoles"][name] == theirs[name] for name in ("image", "web", "speech", "dictation")
    )
    assert {"typesafe", "web", "stepfun", "openai"} <= set(settings["disabledProviders"])
    assert "local" not in settings["disabledProviders"]


@pytest.mark.parametrize("close", [by_connect, by_run])
@pytest.mark.parametrize(("config", "disabled"), [("", True), ("stt: {enabled: true}\n", False)])
def test_on_device_models_are_off_unless_the_user_speaks_through_them(desk, close, config, disabled):
    desk.write(config=config)
    assert ("local" in close(desk)["disabledProviders"]) is disabled


def test_speech_turned_on_later_gets_its_models_at_the_next_connect(desk):
    by_connect(desk)
    desk.write(config=desk.config.read_text() + "speech: {enabled: true}\n")
    assert "local" not in by_connect(desk)["disabledProviders"]


def test_a_role_that_stops_working_is_named(desk):
    desk.write(config=ROLES)
    named = [
        warning.split()[1] for warning in desk.preview(local_only=True).warnings if "role stays" in warning
    ]
    assert named == ["image", "web"]
