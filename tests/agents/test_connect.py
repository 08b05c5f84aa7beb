import json
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from engine_runner.agents import writes
from engine_runner.agents.omp import agent
from engine_runner.flows.connect import apply_connect, config_to_paste, preview_connect
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.errors import TrayError
from tests.agents.desk import STARTER

MODELS = """\
# My providers
providers:
    work:   # the office's
        baseUrl: 'http://127.0.0.1:9/v1'
        api: openai-completions
        models: [{id: big}]
        apiKey: sk-very-secret
"""
CONFIG = """\
theme: {dark: titanium}  # easy on the eyes
modelRoles:
  default: 'work/big'  # for now
  smol: work/big
"""
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and links")


def refusal(desk):
    before = desk.files()
    with pytest.raises(TrayError) as raised:
        desk.connect()
    assert desk.files() == before
    return str(raised.value)


def test_only_our_lines_change_and_a_backup_is_kept(desk):
    desk.write(MODELS, CONFIG)
    outcome = desk.connect()
    assert desk.models.read_text().startswith(f"{MODELS}    ninfer:\n        baseUrl: ")
    assert desk.config.read_text() == (
        CONFIG.replace("'work/big'", "ninfer/qwen3.8-27b:medium") + "startup:\n  setupWizard: false\n"
    )
    assert [Path(backup).read_text() for backup in outcome.backups] == [MODELS, CONFIG]
    assert desk.connection().state == "connected"


def test_the_diff_writes_nothing_and_hides_other_keys(desk):
    desk.write(MODELS, CONFIG)
    diff = desk.preview().diff
    assert "+    ninfer:" in diff
    assert "apiKey: (hidden)" in diff
    assert "sk-very-secret" not in diff
    assert " token" in diff
    assert desk.models.read_text() == MODELS


@pytest.mark.parametrize("choices", [{}, {"local_only": True}, {"stateful": True, "key_form": "variable"}])
def test_a_second_run_writes_nothing(desk, choices):
    desk.write(MODELS, CONFIG)
    desk.connect(**choices)
    assert desk.preview(**choices).diff == ""
    assert desk.connect(**choices).changed == ()


def test_files_that_we_made_go_again(desk):
    desk.connect(local_only=True)
    desk.undo()
    assert desk.files() == {}
    assert desk.connection().state == "not_connected"
    assert desk.undo().changed == ()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("  #", "\t#").replace(": ", ":\t").encode(),
        lambda text: f"# café\n{text}".encode("cp1252"),
    ],
)
def test_files_from_windows_editors_give_the_same_result(desk, save):
    desk.write(save(MODELS), save(CONFIG))
    before = desk.files()
    desk.connect()
    models = desk.models.read_bytes()
    assert models.startswith(before["models.yml"])
    assert models.count(b"\r\n") in (0, models.count(b"\n"))
    assert desk.connection().state == "connected"
    desk.undo()
    assert desk.files() == before


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MODELS.encode("utf-16"), "UTF-16, which Oh My Pi cannot read. Save it again as UTF-8"),
        (MODELS.encode("utf-16-le"), "UTF-16"),
        (MODELS.replace("        api:", "\tapi:"), "line 5"),
        (MODELS.replace("    work:", "\twork:"), "does not allow tabs"),
        (MODELS + "  oops: [\n", "line 8"),
        (MODELS.replace("[{id: big}]", "[\n        {id: big}]"), "line 7: a value that runs over"),
        (MODELS.replace("/v1'", "/v1'#mine"), "line 4: a comment needs a space"),
        ("- a list\n", "line 1"),
        ("providers: [work]\n", "line 1: providers must hold"),
        ("a: 1\n---\nb: 2\n", "line 2"),
        pytest.param(BOMB, "expands to over", id="alias bomb"),
        pytest.param("a: &a [*a]\n", "expands to over", id="loop"),
        pytest.param("a: " + "[" * 50_000, "nest", id="deep"),
        pytest.param("#" * 2_000_000, "larger than the limit", id="large"),
        (MODELS.replace("openai-completions", "openai"), "line 5: providers.work.api must be one of"),
        (
            MODELS.replace("{id: big}", "{id: big, contextWindow: '8'}"),
            "line 6: providers.work.models.0.contextWindow",
        ),
        (MODELS.replace("        apiKey: sk-very-secret\n", ""), "line 3: providers.work needs `apiKey`"),
        (MODELS + "    empty:\n", "line 8: providers.empty must hold"),
    ],
)
def test_a_file_that_would_fail_open_is_left_alone_with_its_cause(desk, content, message):
    desk.write(content, CONFIG)
    assert message in refusal(desk)


def test_a_mistake_in_config_yml_stops_models_yml_being_written_too(desk):
    desk.write(MODELS, "modelRoles: work/big\n")
    assert "config.yml, line 1: modelRoles must hold" in refusal(desk)


def test_what_a_newer_oh_my_pi_accepts_is_no_mistake(desk, monkeypatch):
    monkeypatch.setattr(agent, "omp_loads", lambda *_: True)
    desk.write(MODELS.replace("openai-completions", "an-api-of-next-year"))
    desk.connect()
    assert desk.connection().state == "connected"


def test_a_change_since_the_diff_is_noticed(desk):
    desk.write(MODELS, CONFIG)
    preview = desk.preview()
    desk.edit(desk.config, "titanium", "iron")
    before = desk.files()
    with pytest.raises(TrayError, match=r"config\.yml has changed since the diff"):
        apply_connect(desk, preview)
    assert desk.files() == before


def test_when_the_second_file_cannot_be_written_the_first_is_put_back(desk, monkeypatch):
    write = writes.write_atomically

    def disk_fills_up(path, content, **options):
        if path == desk.config:
            raise OSError(28, "No space left on device")
        write(path, content, **options)

    desk.write(MODELS, CONFIG)
    monkeypatch.setattr(writes, "write_atomically", disk_fills_up)
    assert "No space left on device. Nothing was changed" in refusal(desk)
    assert desk.connection().state == "not_connected"


@posix_only
def test_a_link_into_dotfiles_and_its_mode_stay(desk, tmp_path):
    real = tmp_path / "dotfiles" / "omp-models.yml"
    real.parent.mkdir()
    real.write_text(MODELS)
    real.chmod(0o640)
    desk.models.symlink_to(real)
    for step in (desk.connect, desk.undo):
        backups = step().backups
        assert desk.models.is_symlink()
        assert stat.S_IMODE(real.stat().st_mode) == 0o640
        assert list(real.parent.iterdir()) == [real]
        assert stat.S_IMODE(Path(backups[-1]).stat().st_mode) == 0o600
    assert real.read_text() == MODELS


def test_the_yaml_spelling_is_edited_rather_than_hidden(desk):
    desk.models, desk.config = desk.folder / "models.yaml", desk.folder / "config.yaml"
    desk.write(MODELS, CONFIG)
    desk.connect()
    assert not desk.files().keys() & {"models.yml", "config.yml"}
    assert desk.entry["baseUrl"] == desk.endpoint


def test_old_json_files_are_carried_over_rather_than_hidden(desk):
    models = json.dumps(yaml.safe_load(MODELS), indent="\t").replace("{", "{ // mine\n", 1)
    (desk.folder / "models.json").write_text(models)
    (desk.folder / "settings.json").write_text('{"theme": {"dark": "a,}"}, /* old */}')
    before = desk.files()
    desk.connect()
    assert desk.values(desk.models)["providers"]["work"] == yaml.safe_load(MODELS)["providers"]["work"]
    assert desk.values(desk.config)["theme"] == {"dark": "a,}"}
    desk.undo()
    assert desk.files() == before


def test_undo_keeps_the_users_later_edits_to_the_byte(desk):
    desk.write(MODELS, CONFIG)
    desk.connect(local_only=True)
    desk.edit(desk.models, "big", "bigger")
    desk.edit(desk.config, "titanium", "iron")
    desk.edit(desk.config, ":medium", ":low")
    desk.undo()
    assert desk.models.read_text() == MODELS.replace("big", "bigger")
    assert desk.config.read_text() == CONFIG.replace("titanium", "iron")


def test_undo_leaves_what_the_user_has_chosen_since(desk):
    desk.write(MODELS, CONFIG + "disabledProviders: [groq]\n")
    desk.connect(local_only=True)
    desk.edit(desk.config, "ninfer/qwen3.8-27b:medium", "work/new")
    desk.edit(desk.config, "groq", "groq, mine")
    warnings = desk.undo().warnings
    assert desk.roles == {"default": "work/new", "smol": "work/big"}
    assert desk.values(desk.config)["disabledProviders"] == ["groq", "mine"]
    assert warnings == ("modelRoles.default was changed after connecting, so it stays as it is.",)


def test_the_users_own_ninfer_provider_comes_back(desk):
    theirs = MODELS.replace("work:", "ninfer:")
    desk.write(theirs)
    assert any("replaces your own provider" in warning for warning in desk.preview().warnings)
    desk.connect()
    desk.edit(desk.models, "# My", "# Our")
    desk.undo()
    assert desk.models.read_text() == theirs.replace("# My", "# Our")


def test_local_only_can_be_turned_off_again(desk):
    desk.write(MODELS, CONFIG)
    desk.connect()
    plain = desk.files()
    desk.connect(local_only=True)
    config = desk.values(desk.config)
    assert {role.partition(":")[0] for role in config["modelRoles"].values()} == {"ninfer/qwen3.8-27b"}
    assert {"work", "openai"} <= set(config["disabledProviders"])
    assert (config["enabledModels"], config["retry"]) == (["ninfer/*"], {"modelFallback": False})
    assert any("cannot stop" in warning for warning in desk.preview(local_only=True).warnings)
    desk.connect(local_only=False)
    assert desk.files() == plain


def save_login(desk):
    with closing(sqlite3.connect(desk.folder / "agent.db")) as store, store:
        store.execute("CREATE TABLE auth_credentials (provider TEXT)")
        store.execute("INSERT INTO auth_credentials VALUES ('anthropic')")


@pytest.mark.parametrize(
    ("arrange", "preselected"),
    [
        (lambda desk: None, True),
        (lambda desk: desk.write(MODELS), False),
        (lambda desk: desk.write(config=CONFIG), False),
        (lambda desk: (desk.folder / ".env").write_text("export OPENAI_API_KEY='sk'\n"), False),
        (save_login, False),
        (lambda desk: desk.serve(**STARTER), False),
    ],
)
def test_local_only_is_preselected_only_with_no_other_provider(desk, arrange, preselected):
    arrange(desk)
    assert preview_connect(desk, None, desk.folder).choices.local_only is preselected


@pytest.mark.parametrize("local_only", [False, True])
def test_the_starter_never_replaces_a_default_role(desk, local_only):
    desk.serve(**STARTER)
    desk.write(MODELS, CONFIG)
    desk.connect(local_only=local_only)
    assert desk.roles["default"] == "work/big"
    assert desk.connection().state == "connected"


@pytest.mark.parametrize(
    ("context", "words"), [(8192, "not even a first turn"), (32768, "sum up"), (65536, None)]
)
def test_a_small_profile_is_warned_of(desk, context, words):
    desk.serve(context_tokens=context)
    assert [words in warning for warning in desk.preview().warnings] == ([True] if words else [])


def test_the_copied_config_is_what_connect_writes(desk):
    text = config_to_paste(desk, ConnectChoices(), desk.folder).text
    desk.connect()
    assert yaml.safe_load(text) == desk.values(desk.models)
    commented = text.partition("in the same folder:\n")[2]
    assert yaml.safe_load(commented.replace("# ", "")) == desk.values(desk.config)


def test_keeping_warm_suits_the_build_follows_the_context_and_is_undone(desk):
    desk.write(MODELS, CONFIG)
    before = desk.config.read_bytes()
    desk.serve(context_tokens=65536)
    desk.connect(keep_warm=True, thinking="medium")
    config = desk.values(desk.config)
    assert (config["recap"], config["compaction"]["keepRecentTokens"]) == ({"enabled": False}, 8192)
    assert config["modelRoles"]["default"].endswith(":medium")
    assert "supportsToolChoice: false" in desk.models.read_text()

    desk.serve(family="all", context_tokens=262144)
    config = desk.values(desk.config)
    assert ("recap" in config, "keepRecentTokens" in config["compaction"]) == (False, False)
    assert config["compaction"]["supersedeReads"] is False
    desk.undo()
    assert desk.config.read_bytes() == before
