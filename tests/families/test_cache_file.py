"""ninfer-all's lines about its cache file, whole."""

import shutil

import pytest

from engine_runner.families.known import FAMILIES
from engine_runner.protocol.conversations import ListConversations
from tests.standin import install_standin

STAMP = "2026-12-30 10:00:00.000  "


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "WARN  prefix cache partly restored | 60 of 98 snapshots | 9,000 of 15,807 blocks | 30.0 GiB"
            " | 7.0s | the file needs 50.0 GiB of Host tier; --host-cache-mib gives 31.0 GiB",
            "only 60 of the 98",
        ),
        (
            "WARN  prefix cache not restored | none of the file's 98 snapshots fits: it needs 50.0 GiB of"
            " Host tier and --host-cache-mib gives 1.00 GiB | the save at shutdown replaces the file",
            "less cache in memory",
        ),
        (
            "WARN  prefix cache not restored | saved prefix cache belongs to a different model,"
            " KV format or build",
            "its folder",
        ),
        ("WARN  prefix cache not restored | prefix cache file footer is damaged", "is damaged"),
        ("WARN  prefix cache not restored | cannot read /home/marguerite/cache.bin", "log says why"),
    ],
)
def test_a_failed_restore_is_explained(line, words):
    notice = FAMILIES["all"].read_line(STAMP + line)
    assert notice.code == "conversations_cold"
    assert words in f"{notice.title} {notice.hint}"
    assert "marguerite" not in notice.hint


def test_a_first_start_says_nothing_and_a_restore_is_a_phase():
    read = FAMILIES["all"].read_line
    reason = "no saved prefix cache at /a/cache.bin yet; it is written at shutdown"
    assert read(f"{STAMP}INFO  prefix cache not restored | {reason}") is None
    assert read(STAMP + "INFO  loading prefix cache | 24.0 GiB").phase == "Restoring saved conversations"


def test_a_moved_model_voids_the_file_and_the_user_is_told(app, tmp_path):
    engine = install_standin(tmp_path / "all", "all")
    app.configure(engine.executable, engine.model, "agent-dflash2")
    assert app.client.start().notices == ()
    assert app.client.restart().notices == ()
    assert [saved.warm for saved in app.client.call(ListConversations()).conversations] == [True]
    app.configure(engine.executable, shutil.copy(engine.model, tmp_path), "agent-dflash2")
    (notice,) = app.client.restart().notices
    assert notice.title == "The engine did not restore its saved conversations."
