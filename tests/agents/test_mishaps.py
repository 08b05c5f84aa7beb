"""A few cells of the table that `python -m benchmarks.dead_ends` fills, with the real agents."""

import pytest

from tests.agents import mishaps
from tests.agents.sessions import Session, StandinEngine
from tests.support.waiting import wait_until

pytestmark = pytest.mark.everything


def session_of(app, name, folder):
    return Session(app, name, StandinEngine(app, folder / "engine"), folder)


def test_oh_my_pi_finishes_when_the_engine_is_killed_while_it_thinks(omp, app, tmp_path):
    session = session_of(app, "omp", tmp_path)
    said = mishaps.crash(session)
    assert (said.code, "Paris" in said.output) == (0, True), said.output
    assert wait_until(session.history)[0].error_code == "engine_lost"


@pytest.mark.parametrize(
    ("name", "mishap", "repair"),
    [
        ("claude-code", mishaps.document, "document"),
        ("codex", mishaps.picture_off, "picture"),
        ("pi", mishaps.overflow, "context_full"),
    ],
)
def test_the_turn_finishes(agents, app, tmp_path, name, mishap, repair):
    session = session_of(app, name, tmp_path)
    said = mishap(session)
    assert said.finished, said.output
    wait_until(lambda: any(repair in (row.repairs or ()) for row in session.history()), what=repair)
