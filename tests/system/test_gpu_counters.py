import os

from engine_runner.system.windows.gpu_counters import read_shared_bytes, sum_shared_bytes
from tests.fake_nvml.pdh import SHARED, FakePdh


def test_only_valid_counters_of_the_engines_processes_are_summed():
    instances = [
        ("pid_12_luid_0x00000000_0x0000D1F3_phys_0", 0, 8 * 2**30),
        ("pid_13_luid_0x00000000_0x0000D1F3_phys_0", 1, 5),
        ("pid_13_luid_0x00000000_0x0000AAAA_phys_0", 0xC0000BBA, 999),
        ("pid_123_luid_0x00000000_0x0000D1F3_phys_0", 0, 777),
    ]
    pdh = FakePdh({SHARED: instances})
    assert sum_shared_bytes(pdh, {12, 13}) == 8 * 2**30 + 5
    assert sum_shared_bytes(pdh, {1}) is None
    assert pdh.open_queries == 0


def test_an_absent_counter_is_unknown():
    pdh = FakePdh({})
    assert (sum_shared_bytes(pdh, {12}), pdh.open_queries) == (None, 0)


def test_a_process_that_uses_no_gpu_has_no_figure_on_this_system():
    assert not read_shared_bytes({os.getpid()})
