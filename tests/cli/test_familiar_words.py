"""What users of other tools type first."""

import pytest

from engine_runner import __version__


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("help", "Commands"),
        ("help models", "browse"),
        ("version", __version__),
        ("ps", "Not set up"),
        ("list", "No model"),
        ("pull --help", "models add"),
        ("config list", "idle_sleep_minutes"),
    ],
)
def test_it_works(app, typed, said):
    done = app.cli(*typed.split())
    assert said in done.stdout + done.stderr


@pytest.mark.parametrize(
    "command", ["setup", "omp connect", "agents connect", "restart", "uninstall", "bench"]
)
def test_help_names_no_python_type_for_a_switch(app, command):
    assert "bool" not in app.cli(*command.split(), "--help").stdout.lower()


def test_a_title_keeps_its_script_and_loses_its_escape_codes(app):
    (folder := app.paths.config / "profiles").mkdir()
    (folder / "odd.yaml").write_text('based_on: wsl-4090\ntitle: "张 \\e[2J José"\n', "utf-8")
    shown = app.cli("profiles", "show", "odd").stdout
    assert ("张" in shown, "José" in shown, "\x1b" in shown) == (True, True, False)
