"""One slip in the settings file locks nobody out."""

import json
from types import SimpleNamespace

import psutil
import pytest

from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import MoveModels
from engine_runner.runner.configuration import Configuration
from engine_runner.storage.settings import Settings
from engine_runner.storage.settings_file import SettingsFile
from tests.support.turns import answer, failure


def slip(app, wrong="idle_sleep_minutes: 30 min"):
    """Gives the file as it was, and the number of the spoiled line."""
    good = app.paths.settings.read_text()
    app.paths.settings.write_text(good.replace("idle_sleep_minutes: null", wrong))
    return good, good.splitlines().index("idle_sleep_minutes: null") + 1


def test_the_last_good_settings_serve_on_with_a_warning(serving, tmp_path):
    app, token = serving, serving.client.token()
    good, line = slip(app)
    spoiled, said = app.paths.settings.read_bytes(), f"line {line}: idle_sleep_minutes cannot be 30 min"

    status = app.cli("status")
    assert "ready" in status.stdout.lower()
    assert all(words in status.stderr for words in (said, "up to 10080", "last good settings"))
    assert app.cli("token").stdout == f"{token}\n"
    psutil.Process(app.client.status().engine_pid).kill()
    app.wait_for(lambda now: now.restarts == 1 and now.state == "ready")
    assert "Paris" in answer(app)
    checks = json.loads(app.cli("doctor", "--json", check=False).stdout)["checks"]
    assert (checks[0]["status"], said in checks[0]["detail"]) == ("warn", True)
    assert said in app.cli("config", "set", "step_down", "off", check=False).stderr
    assert said in failure(app.client.begin, MoveModels(str(tmp_path / "elsewhere"))).title
    assert app.paths.settings.read_bytes() == spoiled

    app.client.quit()
    app.paths.settings.write_text("port: [")
    offline = app.client.status()
    assert (offline.state, [notice.code for notice in offline.notices]) == ("stopped", ["settings_mistake"])
    port = app.cli("config", "get", "port")
    assert (port.stdout, "Warning" in port.stderr) == (f"{app.port}\n", True)
    assert app.client.token(rotate=True) != token
    app.client.start()
    assert "Paris" in answer(app)

    app.paths.settings.write_text(good)
    assert "settings_mistake" not in [notice.code for notice in app.client.status().notices]


def test_with_no_good_copy_only_a_harmless_setting_takes_its_default(app):
    """As in a home that an earlier release wrote."""
    file = SettingsFile(app.paths)
    slip(app)
    reading = file.examine()
    assert (reading.settings.port, reading.settings.idle_sleep_minutes) == (app.port, None)
    assert "has its default" in reading.warnings[0].hint
    app.paths.settings.write_text("idle_sleep_minutes: 30 min\nport: eighty\n")
    with pytest.raises(TrayError, match="line 2: port"):
        file.read()


def test_a_newer_releases_file_is_no_slip(app):
    file = SettingsFile(app.paths)
    file.remember(file.read())
    app.paths.settings.write_text("version: 2\n")
    assert failure(file.read).code == "newer_format"


@pytest.mark.parametrize(
    ("then_written", "port"), [("port: [", 20001), ("port: 20002", 20002), ("", Settings().port)]
)
async def test_a_file_that_an_editor_has_just_emptied_is_read_again(app, monkeypatch, then_written, port):
    app.paths.settings.write_text("port: 20001")
    configuration = Configuration(app.paths)
    await configuration.load()
    app.paths.settings.write_text("")
    editor = SimpleNamespace(sleep=lambda _: app.paths.settings.write_text(then_written))
    monkeypatch.setattr("engine_runner.runner.configuration.time", editor)
    assert (await configuration.load()).port == port
