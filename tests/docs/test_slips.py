"""The slips that somebody makes who follows the manual for the first time."""

import pytest


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [("profile", "nope", 'no profile "nope"'), ("engine", "nope", "no file"), ("gpu", "nope", "not in this")],
)
def test_a_setting_that_cannot_start_is_saved_with_a_warning(app, standin, fake_nvml, name, value, said):
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    assert said in app.cli("config", "set", name, value).stderr
    assert getattr(app.client.settings(), name).endswith(value)
    good = {"profile": "int8", "engine": standin.executable, "gpu": app.client.status().gpus[0].uuid}
    assert app.cli("config", "set", name, good[name]).stderr == ""


@pytest.mark.parametrize("command", [("report", "--output"), ("check", "--receipt")])
def test_a_mistyped_output_folder_is_refused_and_not_made(app, tmp_path, command):
    refused = app.cli(*command, tmp_path / "typo" / "file", check=False)
    assert refused.returncode == 2
    assert not (tmp_path / "typo").exists()


def test_commands_before_set_up_say_that_there_is_nothing_yet(app):
    assert app.cli("conversations").stderr.strip() == "No conversation is saved."
    assert "No models yet" in app.cli("models", "verify").stderr
    assert "No folder" in app.cli("omp", "open", "--recent").stderr


@pytest.mark.desktop(tray=False, keyring=False)
def test_tab_completion_does_not_open_the_tray(app, desktop):
    tab = {"_NINFER_TRAY_COMPLETE": "complete_bash", "COMP_WORDS": "ninfer-tray mo", "COMP_CWORD": "1"}
    assert app.cli(env=desktop.env | tab, timeout=60).stdout.split() == ["models"]
