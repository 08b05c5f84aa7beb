"""What an earlier release stored is changed once, and nothing else is."""

import sys

import pytest

from engine_runner.storage.migrations import migrate
from engine_runner.system.autostart import Autostart
from engine_runner.system.paths import Paths
from engine_runner.system.relaunch import app_command

DATED, PRESENT = "ninfer-all-2026-11-13.2-linux-cuda13", "ninfer-all-linux-cuda13"
LANES = (
    f"# mine\r\nlanes:\r\n  - {{id: mine, engines: [{DATED}]}}\r\nmodel_folders: [/opt/{DATED}/models]\r\n"
)


@pytest.fixture
def paths(tmp_path):
    return Paths.under(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_lane_gets_its_engines_present_id_and_keeps_every_other_byte(paths, encoding):
    paths.lanes.write_bytes(LANES.encode(encoding))
    migrate(paths)
    assert paths.lanes.read_bytes() == LANES.replace(f"[{DATED}]", f"[{PRESENT}]").encode(encoding)
    assert (paths.state / "lanes-before-renaming.yaml").read_bytes() == LANES.encode(encoding)


def test_an_engine_that_the_user_defines_under_a_dated_id_is_left_alone(paths):
    own = f"{LANES}engines:\r\n  - id: '{DATED}'\r\n".encode()
    paths.lanes.write_bytes(own)
    migrate(paths)
    assert paths.lanes.read_bytes() == own


def test_one_that_fails_is_tried_again_and_one_that_worked_is_not(paths):
    paths.lanes.write_bytes(b"\0")
    migrate(paths)
    assert paths.lanes.read_bytes() == b"\0"
    for expected in (PRESENT, DATED):
        paths.lanes.write_text(DATED)
        migrate(paths)
        assert paths.lanes.read_text() == expected


def test_only_a_dated_engines_unfinished_download_is_deleted(paths):
    engines = paths.data / "engines"
    for name in (DATED, f".{DATED}.download", f".{PRESENT}@1234abcd.download"):
        (engines / name).mkdir(parents=True)
    migrate(paths)
    assert {path.name for path in engines.iterdir()} == {DATED, f".{PRESENT}@1234abcd.download"}


@pytest.mark.skipif(sys.platform == "win32", reason="tests/system/test_autostart.py has the registry")
def test_the_runner_marks_the_login_entry_as_it_starts(app):
    entry = Autostart(app.paths)._entry
    entry.write(app_command(app.paths, windowed=True))
    app.client.token()
    assert entry.runs(app_command(app.paths, "--at-login", windowed=True))
