"""What earlier releases wrote into Oh My Pi's files is brought up to date once."""

import pytest
import yaml
from msgspec import structs

from engine_runner.agents.omp import edits, entry
from engine_runner.agents.omp.entry import facts
from tests.agents.test_newer_roles import ROLES
from tests.released.homes import released_app
from tests.support.waiting import wait_until

EARLIER_EXTENSION = "// Written by `ninfer-tray omp connect`, and removed by `ninfer-tray omp undo`.\n"
WITH_THE_EARLIER_EXTENSION = ("e15cf92", "387ce90")


@pytest.fixture
def first_release(desk, monkeypatch):
    """Connected with local only, as the first release knew it."""
    desk.write(config=ROLES)
    today = facts()
    then = structs.replace(
        today, roles=today.roles[:9], other_roles=(), built_in_providers=today.built_in_providers[:77]
    )
    with monkeypatch.context() as patch:
        patch.setattr(entry, "facts", lambda: then)
        desk.connect(local_only=True)
    (desk.folder / "extensions" / "ninfer-tray.js").write_text(EARLIER_EXTENSION)
    desk.edit(desk.config, "icons", "logos")  # so that undo cannot just put the backup back
    return desk


@pytest.mark.parametrize("step", ["follow", "connect", "neither"])
def test_roles_for_images_and_speech_come_back_and_undo_stays_exact(first_release, step):
    desk = first_release
    assert (desk.roles["image"], desk.connection().state) == ("ninfer/qwen3.8-27b", "connected")
    if step != "neither":
        desk.serve() if step == "follow" else desk.connect(local_only=True)
        assert (desk.roles["image"], desk.roles["speech"]) == ("openai/gpt-image-1", "local/kokoro")
        disabled = desk.values(desk.config)["disabledProviders"]
        assert ("kiro" in disabled, "local" in disabled, desk.connection().drift) == (True, False, ())
    assert desk.undo().warnings == ()
    assert desk.config.read_text() == ROLES.replace("icons", "logos")


def test_it_runs_once_and_leaves_what_the_user_took_out(first_release):
    desk = first_release
    desk.edit(desk.config, "  checkUpdate: false\n", "")
    assert desk.serve()
    desk.edit(desk.config, "  widget: ninfer/qwen3.8-27b\n", "")
    assert not desk.serve()
    assert "checkUpdate" not in desk.config.read_text()


def test_a_level_of_the_users_that_an_earlier_record_took_over_stays(desk):
    desk.connect(thinking="low")  # which records the level as an earlier release's second connect did
    (desk.folder / "extensions" / "ninfer-tray.js").write_text(EARLIER_EXTENSION)
    desk.serve()
    desk.connect()
    assert desk.roles["default"] == "ninfer/qwen3.8-27b:low"


@pytest.mark.parametrize(
    ("before", "tuned", "left"),
    [({}, 1, {}), ({"work": 3}, 1, {"work": 3}), ({"ninfer": 4}, 1, {"ninfer": 4}), ({}, 2, {"ninfer": 2})],
)
def test_our_limit_on_requests_goes_and_the_users_own_stays(desk, monkeypatch, before, tuned, left):
    theirs = "theme: dark\n" + (yaml.dump({"providers": {"maxInFlightRequests": before}}) if before else "")
    desk.write(config=theirs)
    with monkeypatch.context() as patch:
        limit = {("providers", "maxInFlightRequests", "ninfer"): 1}
        patch.setattr(edits, "config_wishes", lambda *values: entry.config_wishes(*values) | limit)
        desk.connect()
    desk.edit(desk.config, "ninfer: 1", f"ninfer: {tuned}")
    assert desk.connection().state == "connected"
    desk.serve()
    assert desk.values(desk.config).get("providers") == ({"maxInFlightRequests": left} if left else None)
    assert not desk.serve()
    desk.undo()
    assert desk.config.read_text() == theirs or tuned == 2


@pytest.mark.skipif("sys.platform == 'win32'", reason="the recordings hold POSIX paths")
@pytest.mark.parametrize("release", WITH_THE_EARLIER_EXTENSION)
def test_a_released_home_gets_todays_extension_and_keeps_its_level(release, scratch_home):
    folder = scratch_home / ".omp" / "agent"
    with released_app(release, scratch_home) as app:
        assert (folder / "extensions" / "ninfer-tray.js").read_text().startswith(EARLIER_EXTENSION)
        app.client.start()
        wait_until(lambda: "withholdKeys" in (folder / "extensions" / "ninfer-tray.js").read_text())
        config = (folder / "config.yml").read_text()
        assert (":xhigh" in config, "setupWizard: false" in config) == (True, True)
        assert "maxInFlightRequests" not in config
        assert ("predictions: false" in config) is ("recap:" in config)
        assert ": connected" in " ".join(app.cli("omp", "status").stdout.split())
