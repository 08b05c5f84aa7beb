"""Our entry follows the engine, and drift is noticed."""

import pytest

from tests.agents.desk import STARTER
from tests.agents.test_connect import CONFIG, MODELS


@pytest.fixture
def connected(desk):
    desk.write(MODELS, CONFIG)
    desk.connect()
    return desk


def test_port_and_context_follow_and_undo_still_restores_the_bytes(connected):
    assert not connected.serve()
    connected.endpoint = "http://127.0.0.1:4000/v1"
    assert connected.serve(context_tokens=98304)
    assert connected.entry["baseUrl"] == "http://127.0.0.1:4000/v1"
    assert connected.entry["models"][0]["contextWindow"] == 98304
    connected.undo()
    assert (connected.models.read_text(), connected.config.read_text()) == (MODELS, CONFIG)


def test_every_role_follows_a_new_model_with_its_level(connected):
    connected.edit(connected.config, "smol: work/big", "smol: ninfer/qwen3.8-27b:low")
    connected.serve(family="durable", durable=True, model_id="q38-ninfer", vision=True)
    assert connected.roles == {"default": "ninfer/q38-ninfer:medium", "smol": "ninfer/q38-ninfer:low"}
    (model,) = connected.entry["models"]
    assert (connected.entry["api"], model["input"]) == ("openai-responses", ["text", "image"])
    assert "whenThinking" not in model["compat"]
    connected.serve(**STARTER)
    assert connected.roles == {"default": "ninfer/smol", "smol": "ninfer/smol"}
    assert connected.connection().state == "connected"


def test_the_users_tuning_survives(connected):
    connected.edit(connected.models, "maxTokens: 8192", "maxTokens: 4000  # plenty")
    connected.edit(connected.config, "ninfer/qwen3.8-27b:medium", "work/big")
    connected.serve(context_tokens=98304)
    assert "maxTokens: 4000  # plenty" in connected.models.read_text()
    assert connected.entry["models"][0]["contextWindow"] == 98304
    assert connected.roles["default"] == "work/big"
    (only_remark,) = connected.connection().drift
    assert only_remark.startswith("Your default role is work/big")


def test_an_entry_that_the_user_removed_stays_away(connected):
    connected.write(MODELS)
    assert not connected.serve(context_tokens=98304)
    assert connected.models.read_text() == MODELS
    assert "is gone" in connected.connection().drift[0]


def test_nothing_follows_before_connect_or_after_undo(connected):
    connected.undo()
    assert not connected.serve(context_tokens=98304)
    assert connected.models.read_text() == MODELS


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("models", "131072", "200000", "contextWindow"),
        ("models", "18080", "8080", "baseUrl"),
        ("models", "api: openai-completions", "api: nonsense", "line 5"),
        ("models", "providers:", "providers: [", "line"),
        ("models", "work:", "play:", "disabledProviders"),
        ("config", "smol: ninfer/qwen3.8-27b", "smol: work/big", "local only no longer holds"),
        ("config", "modelFallback: false", "modelFallback: true", "retry.modelFallback"),
        ("config", "slow: ninfer/qwen3.8-27b", "slow: ninfer/gone", "not served"),
    ],
)
def test_drift_is_named(connected, file, old, new, words):
    connected.connect(local_only=True)
    connected.edit(getattr(connected, file), old, new)
    status = connected.connection()
    assert status.state == "drifted"
    assert words in status.drift[0]


def test_connecting_again_fixes_drift(connected):
    connected.connect(local_only=True)
    fixed = connected.files()
    connected.edit(connected.models, "131072", "200000")
    connected.edit(connected.config, "modelFallback: false", "modelFallback: true")
    connected.connect(local_only=True)
    assert connected.files() == fixed


def test_the_users_own_limits_and_a_roles_other_models_survive(desk):
    desk.write(config="modelRoles:\n  slow: ninfer/qwen3.8-27b:low, work/big:high\n")
    desk.connect(keep_warm=True)
    desk.edit(desk.config, "keepRecentTokens: 16384", "keepRecentTokens: 5000")
    desk.serve(model_id="qwen3.8-next", context_tokens=65536)
    config = desk.values(desk.config)
    assert config["compaction"]["keepRecentTokens"] == 5000
    assert desk.roles["slow"] == "ninfer/qwen3.8-next:low, work/big:high"
