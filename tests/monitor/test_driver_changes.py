"""NVIDIA's driver is updated, or its library crashes, under a live runner."""

from engine_runner.protocol.metrics import ReadSeries
from tests.support.turns import ask
from tests.support.waiting import alive, wait_until


def driver_in(status):
    return status["gpus"][0]["driver_version"]


def test_a_new_driver_is_seen_without_a_restart(app, fake_nvml):
    fake_nvml.configure(driver="520.10")
    app.client.call(ReadSeries())  # starts the runner
    before = app.status()
    assert driver_in(before) == "520.10"
    assert "520.10 is older" in app.cli("doctor", check=False).stdout

    fake_nvml.install_driver("590.44")
    after = app.status()
    assert (driver_in(after), after["runner_pid"]) == ("590.44", before["runner_pid"])
    assert "520.10" not in app.cli("doctor", check=False).stdout

    with app.client.subscribe(watching=True):  # an open window keeps one worker reading
        app.client.status()
        fake_nvml.install_driver("595.10")
        assert driver_in(app.status()) == "595.10"
    wait_until(lambda: not any(alive(call["pid"]) for call in fake_nvml.calls("nvmlInit")))


def test_a_crash_inside_the_library_leaves_the_gateway_and_the_engine_alone(fake_nvml, serving):
    before = serving.wait_for(lambda now: now.gpus)
    fake_nvml.configure(fail={"nvmlDeviceGetTemperature": "Crash"})
    serving.wait_for(lambda now: not now.gpus)
    assert ask(serving).status_code == 200
    fake_nvml.configure(fail={})
    after = serving.wait_for(lambda now: now.gpus)
    assert (after.runner_pid, after.engine_pid) == (before.runner_pid, before.engine_pid)
