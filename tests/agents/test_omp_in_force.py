"""Connect and `agents list` name each setting that can still send Oh My Pi's requests elsewhere."""

import os

import pytest

from engine_runner.agents.proxies import BYPASS_VARIABLES, PROXY_VARIABLES


def named(result):
    return [each.sentence for each in result.in_force]


@pytest.fixture(autouse=True)
def no_proxy_of_this_machine(scratch_home):
    for name in (*PROXY_VARIABLES, *BYPASS_VARIABLES):
        os.environ.pop(name, None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project" / ".omp").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def test_nothing_is_named_when_nothing_is_in_the_way(desk, project):
    desk.write(config="modelRoles: {slow: '@default', speech: local/kokoro}\nmemory: {backend: 'off'}\n")
    (project / ".omp" / "config.yml").write_text("enabledModels: ['*']\nmodelRoles: {default: ninfer/x}\n")
    assert named(desk.preview()) == []
    desk.connect()
    assert (desk.connection().state, named(desk.connection())) == ("connected", [])


def test_cloud_roles_and_memory_stay_and_are_named(desk):
    desk.write(config="modelRoles: {default: work/big, smol: work/fast}\nmemory: {backend: hindsight}\n")
    roles, memory = named(desk.preview())
    assert ("smol (work/fast)" in roles, "default" in roles, "memory.backend" in memory) == (
        True,
        False,
        True,
    )
    desk.connect()
    assert (desk.connection().state, named(desk.connection())) == ("connected", [roles, memory])
    assert desk.roles["smol"] == "work/fast"


def test_a_default_role_that_left_our_model_is_not_connected_unless_the_user_asked_for_that(desk):
    desk.connect()
    desk.edit(desk.config, desk.roles["default"], "work/big")
    assert (desk.connection().state, "work/big" in desk.connection().drift[0]) == ("drifted", True)
    desk.connect(make_default=False)
    assert (desk.connection().state, "work/big" in named(desk.connection())[0]) == ("connected", True)


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("config.yml", "\ufeffmodelRoles:\r\n  default: work/big\r\n", "modelRoles.default"),
        ("config.yml", "enabledModels: [work/*]\n", "enabledModels"),
        ("config.yml", "disabledExtensions: ['extension-module:ninfer-tray']\n", "disabledExtensions"),
        ("settings.json", '{"disabledProviders": ["ninfer"]}', "disabledProviders"),
    ],
)
def test_a_projects_file_that_wins_is_named_and_left_alone(desk, project, name, text, key):
    file = project / ".omp" / name
    file.write_bytes(text.encode())
    (sentence,) = named(desk.preview())
    assert sentence.startswith(f"{file} sets {key},")
    desk.connect()
    assert (named(desk.connection()), file.read_bytes()) == ([sentence], text.encode())


def test_an_overlay_that_shuts_our_model_out_is_drift(desk, tmp_path):
    (tmp_path / "overlay.yml").write_text("enabledModels: [work/*]\n")
    os.environ["PI_CONFIG_FILES"] = str(tmp_path / "overlay.yml")
    desk.connect()
    assert desk.connection().drift[0].endswith("overrides enabledModels.")


def test_connect_lifts_what_would_shut_out_our_model_or_our_extension_and_undo_puts_it_back(desk):
    theirs = "enabledModels: [ninfer/old]\ndisabledExtensions: ['skill:x', 'extension-module:ninfer-tray']\n"
    desk.write(config=theirs)
    desk.connect()
    config = desk.values(desk.config)
    assert (config["enabledModels"], config["disabledExtensions"]) == (
        ["ninfer/old", "ninfer/*"],
        ["skill:x"],
    )
    desk.undo()
    assert desk.config.read_text() == theirs


def test_a_missing_extension_is_drift_and_a_pasted_config_is_told_that_it_has_none(desk):
    desk.connect()
    models = desk.models.read_text()
    (desk.folder / "extensions" / "ninfer-tray.js").unlink()
    assert "extension is gone" in desk.connection().drift[0]
    desk.undo()
    desk.write(models)
    assert "pasted config has no extension" in named(desk.connection())[-1]


def test_a_proxy_is_named_and_overrules_only_a_pasted_config(desk):
    os.environ["HTTP_PROXY"] = "http://127.0.0.1:9"
    desk.connect()
    assert (desk.connection().state, named(desk.connection())[0][:17]) == ("connected", "HTTP_PROXY is set")
    models = desk.models.read_text()
    desk.undo()
    desk.write(models)
    assert desk.connection().drift[-1].startswith("HTTP_PROXY is set")
