import os
import sys

import psutil
import pytest

from engine_runner.protocol.errors import TrayError
from engine_runner.system import nvml
from tests.fake_nvml import GIB, card
from tests.support.waiting import alive, wait_until


def test_cards_are_read_by_uuid(fake_nvml):
    fake_nvml.configure(cards=[card(7, used_bytes=20 * GIB, power_mw=312_500), card(3, name="RTX 3090")])
    first, second = nvml.read_gpus()
    assert (first.uuid, first.used_bytes, first.power_watts) == (fake_nvml.uuid(0), 20 * GIB, 312.5)
    assert (first.compute_capability, first.cuda_version, first.throttled_by) == ((8, 9), (13, 0), ())
    assert (second.uuid, second.name) == (fake_nvml.uuid(1), "RTX 3090")


def test_memory_falls_back_to_version_1(fake_nvml):
    fake_nvml.change(reserved_bytes=GIB, fail={"nvmlDeviceGetMemoryInfo_v2": "FunctionNotFound"})
    assert nvml.read_gpus()[0].used_bytes == 2 * GIB


@pytest.mark.parametrize(
    ("fault", "field"),
    [
        ({"fail": {"nvmlDeviceGetName": "UnicodeDecodeError"}}, "name"),
        ({"fail": {"nvmlDeviceGetUtilizationRates": "NotSupported"}}, "load_percent"),
        ({"fail": {"nvmlDeviceGetMemoryInfo": "Unknown"}}, "total_bytes"),
        ({"used_bytes": 2**64 - 1}, "used_bytes"),
        ({"power_mw": 2**32 - 1}, "power_watts"),
        ({"clock_mhz": None}, "clock_mhz"),
        ({"throttle_bits": 2**64 - 1}, "throttled_by"),
    ],
)
def test_each_field_fails_alone(fake_nvml, fault, field):
    fake_nvml.change(**fault)
    (gpu,) = nvml.read_gpus()
    assert getattr(gpu, field) is None
    assert gpu.temperature_c == 40


def test_throttle_reasons_on_an_older_driver(fake_nvml):
    fake_nvml.change(throttle_bits=0x25, fail={"nvmlDeviceGetCurrentClocksEventReasons": "FunctionNotFound"})
    assert nvml.read_gpus()[0].throttled_by == ("power", "heat")


@pytest.mark.parametrize("failure", [{"nvmlInit": "DriverNotLoaded"}, {"nvmlDeviceGetCount": "GpuIsLost"}])
def test_no_gpu_is_normal_and_a_later_one_is_found(fake_nvml, failure):
    fake_nvml.configure(fail=failure)
    assert nvml.read_gpus() == ()
    fake_nvml.configure(fail={})
    assert len(nvml.read_gpus()) == 1


def test_a_missing_library_is_not_looked_for_again_until_a_driver_is_installed(fake_nvml):
    fake_nvml.configure(fail={"nvmlInit": "LibraryNotFound"})
    assert nvml.read_gpus() == nvml.read_gpus() == ()
    assert len(fake_nvml.calls("nvmlInit")) == 1
    fake_nvml.install_driver("590.44")
    assert nvml.read_gpus()[0].driver_version == "590.44"


def test_a_worker_whose_time_was_up_is_replaced_unnoticed(fake_nvml):
    nvml.read_gpus()
    worker = fake_nvml.calls()[-1]["pid"]
    psutil.Process(worker).kill()
    wait_until(lambda: not alive(worker))
    assert len(nvml.read_gpus()) == 1


def test_a_lost_card_does_not_hide_the_other(fake_nvml):
    fake_nvml.configure(cards=[card(0, fail={"nvmlDeviceGetUUID": "GpuIsLost"}), card(1)])
    assert [gpu.uuid for gpu in nvml.read_gpus()] == [fake_nvml.uuid(1)]


def test_processes_come_with_names_and_without_false_sizes(fake_nvml):
    fake_nvml.change(
        processes=[
            {"pid": 2**22 + 1, "used_bytes": 2**64 - 1},
            {"pid": os.getpid(), "used_bytes": GIB, "name": sys.executable},
            {"pid": 2**22 + 5, "used_bytes": 3 * GIB, "name": r"C:\Games\game.exe", "graphics": True},
        ]
    )
    game, own, hidden = nvml.read_processes(fake_nvml.uuid())
    assert (game.name, game.used_bytes) == ("game.exe", 3 * GIB)
    assert "py" in own.name.lower()
    assert (hidden.name, hidden.used_bytes) == (None, None)
    assert nvml.read_processes("GPU-elsewhere") is None


def test_the_power_limit_is_set_and_read_back(fake_nvml):
    nvml.set_power_limit(fake_nvml.uuid(), 300)
    assert nvml.read_power_limit(fake_nvml.uuid()) == 300
    assert fake_nvml.power_limit_watts() == 300


@pytest.mark.parametrize(
    ("rights", "watts", "code"), [(False, 300, "power_limit_denied"), (True, 50, "power_limit_refused")]
)
def test_a_refused_power_limit_is_explained(fake_nvml, rights, watts, code):
    fake_nvml.change(may_set_limit=rights)
    with pytest.raises(TrayError) as refusal:
        nvml.set_power_limit(fake_nvml.uuid(), watts)
    assert refusal.value.problem.code == code
    assert fake_nvml.power_limit_watts() == 450
