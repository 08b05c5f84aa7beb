"""A diff shows none of the user's secrets, and no command loses a value that connect took out."""

import json
import os

import pytest

from engine_runner.agents.known import AGENTS
from engine_runner.flows import connect, uninstall
from engine_runner.protocol.agents import ConnectChoices

SECRETS = {
    "DATABASE_URL": "postgres://me:S3CRET@127.0.0.1/shop",
    "GITHUB_PAT": "ghp_S3CRET",
    "ANTHROPIC_API_KEY": 'sk-"S3CRET", {S3CRET}',
    "ANTHROPIC_BASE_URL": "https://S3CRET@relay.invalid",
    "PIN": 53317,
}
FILES = [
    ("claude-code", "settings.json", json.dumps({"env": SECRETS}, indent=2)),
    ("claude-code", "settings.json", json.dumps({"env": SECRETS})),
    ("codex", "config.toml", "# was S3CRET\nmodel = 'big'\nnote = '''\nmy S3CRET\n'''\nargs = ['S3CRET']\n"),
    ("opencode", "opencode.jsonc", '{ // it\'s S3CRET\n"mcp": {"a": {"url": "http://a/?k=S3CRET"}}}'),
    ("qwen-code", "settings.json", '{"modelProviders": {"openai": [{"id": "a", "x": {"y": "S3CRET"}}]}}'),
    ("pi", "models.json", '{"providers": {"ninfer": {"apiKey": "!echo S3CRET"}}}'),
    (
        "omp",
        "models.yml",
        "providers:\n  work:\n    auth: none\n    headers:\n      X-Pass: my S3CRET # S3CRET\n",
    ),
]


def connect_as_default(desk, name):
    preview = connect.preview_connect(desk, ConnectChoices(make_default=True), desk.folder, AGENTS[name])
    connect.apply_connect(desk, preview, AGENTS[name])
    return preview


def kept_copies(desk):
    return "".join(path.read_text() for path in desk.paths.state.rglob("*") if path.is_file())


@pytest.mark.parametrize(("name", "file", "text"), FILES)
def test_the_diff_shows_our_values_and_none_that_could_be_a_secret(desk, name, file, text):
    (desk.folder / file).write_text(text)
    diff = connect_as_default(desk, name).diff
    assert "S3CRET" not in diff
    assert "53317" not in diff
    assert "(hidden)" in diff
    assert "http://127.0.0.1:18080" in diff


@pytest.mark.parametrize("name", AGENTS)
def test_the_diff_hides_nothing_of_ours(desk, name):
    assert "(hidden)" not in connect_as_default(desk, name).diff


def test_the_diff_names_the_model_that_gives_way(desk):
    (desk.folder / "config.toml").write_text('model = "gpt-5.4"\n')
    assert '-model = "gpt-5.4"' in connect_as_default(desk, "codex").diff


def test_deleting_our_settings_spares_a_key_that_connect_took_out(desk):
    (desk.folder / "settings.json").write_text('{"env": {"ANTHROPIC_API_KEY": "sk-only-copy", "A": "stays"}}')
    connect_as_default(desk, "claude-code")
    [kept] = uninstall.delete_settings(desk.paths)
    assert list(json.loads(kept.read_text()).values()) == [{"env.ANTHROPIC_API_KEY": "sk-only-copy"}]


def test_nothing_is_kept_once_undo_has_given_all_back(desk):
    (desk.folder / "settings.json").write_text('{"env": {"ANTHROPIC_API_KEY": "sk-only-copy"}}')
    connect_as_default(desk, "claude-code")
    connect.undo_connect(desk, desk.folder, AGENTS["claude-code"])
    assert uninstall.delete_settings(desk.paths) == []


def test_what_the_user_added_to_our_entry_outlasts_undo_and_uninstall(desk):
    connect_as_default(desk, "pi")
    desk.edit(desk.folder / "models.json", '"User-Agent"', '"X-Team": "only-copy", "User-Agent"')
    connect.undo_connect(desk, desk.folder, AGENTS["pi"])
    uninstall.delete_settings(desk.paths)
    assert "only-copy" in kept_copies(desk)


@pytest.mark.parametrize(("name", "file"), [("qwen-code", "settings.json"), ("omp", "config.yml")])
def test_a_hard_link_stays_one_file(desk, tmp_path, name, file):
    (dotfile := tmp_path / "dotfile").write_text('{"theme": "dark"}\n')
    os.link(dotfile, desk.folder / file)
    connect_as_default(desk, name)
    assert "qwen3.8-27b" in dotfile.read_text()
    connect.undo_connect(desk, desk.folder, AGENTS[name])
    assert dotfile.samefile(desk.folder / file)
    assert dotfile.read_text() == '{"theme": "dark"}\n'
