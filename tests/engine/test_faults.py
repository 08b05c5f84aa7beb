import pytest

from tests.engine.fault_run import SETTINGS, run_faults


@pytest.mark.everything
def test_no_turn_is_lost_to_one_fault_and_nothing_is_left_over(app, standin):
    app.configure(standin.executable, standin.model, **SETTINGS)
    found = run_faults(app.client, standin, requests=100, clients=8, faults=10, seed=1)
    assert (found.lost, found.passed_as_whole, found.left_over) == ([], [], [])
    assert (len(found.faults), found.needless_launches) == (10, 0)
    assert found.met_one_fault
