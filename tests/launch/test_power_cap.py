import pytest

from engine_runner.launch.power_cap import PowerCap
from engine_runner.protocol.errors import TrayError
from engine_runner.system import nvml


@pytest.fixture
def cap(tmp_path, fake_nvml):
    cap = PowerCap(tmp_path / "state")
    yield cap
    fake_nvml.change(may_set_limit=True)
    cap.restore()


def test_the_limit_that_was_there_comes_back_not_the_default(cap, fake_nvml):
    nvml.set_power_limit(fake_nvml.uuid(), 370)
    cap.apply(fake_nvml.uuid(), 350)
    fake_nvml.change(may_set_limit=False)
    with pytest.raises(TrayError):
        cap.restore()
    fake_nvml.change(may_set_limit=True)
    cap.restore()
    assert fake_nvml.power_limit_watts() == 370


def test_a_limit_set_since_is_left_alone(cap, fake_nvml):
    cap.apply(fake_nvml.uuid(), 350)
    nvml.set_power_limit(fake_nvml.uuid(), 280)
    cap.restore()
    assert fake_nvml.power_limit_watts() == 280


def test_a_cap_never_raises_the_limit(cap, fake_nvml):
    nvml.set_power_limit(fake_nvml.uuid(), 300)
    cap.apply(fake_nvml.uuid(), 350)
    assert fake_nvml.power_limit_watts() == 300
