"""What Oh My Pi opens with after a connect: the thinking level, and no sign-in wizard."""

import pytest

from engine_runner.storage.settings_file import SettingsFile

OURS = "ninfer/qwen3.8-27b"


def set_thinking(desk, level):
    SettingsFile(desk.paths).change({"thinking": level})


@pytest.mark.parametrize("family", ["august", "durable", "llama.cpp"])
def test_each_connect_writes_the_settings_level(desk, family):
    desk.serve(family=family)
    for level, role in (("low", f"{OURS}:low"), ("off", f"{OURS}:off"), (None, OURS)):
        set_thinking(desk, level)
        desk.connect()
        assert desk.roles["default"] == role


@pytest.mark.parametrize(
    ("config", "role"),
    [("defaultThinkingLevel: low\n", OURS), (f"modelRoles: {{default: '{OURS}:xhigh'}}\n", f"{OURS}:xhigh")],
)
def test_a_level_from_before_the_connect_stays(desk, config, role):
    desk.write(config=config)
    for _ in range(2):
        desk.connect()
        assert desk.roles["default"] == role


def test_a_level_that_the_user_puts_into_our_role_outlasts_connects_and_a_new_model(desk):
    desk.connect()
    desk.edit(desk.config, ":medium", ":low")
    desk.connect()
    desk.serve(model_id="qwen3.8-next")
    for _ in range(2):
        desk.connect()
        assert desk.roles["default"] == "ninfer/qwen3.8-next:low"


@pytest.mark.parametrize(
    ("config", "choices", "startup"),
    [
        ("", {}, {"setupWizard": False}),
        ("", {"make_default": False}, None),
        ("setupVersion: 2\n", {}, None),
        ("startup: {setupWizard: true}\n", {}, {"setupWizard": True}),
    ],
)
def test_the_sign_in_wizard_is_turned_off_only_where_it_would_stand_before_our_model(
    desk, config, choices, startup
):
    desk.write(config=config)
    for _ in range(2):
        desk.connect(**choices)
        assert (desk.values(desk.config).get("startup"), desk.connection().state) == (startup, "connected")
