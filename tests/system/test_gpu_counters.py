import ctypes
import os

from engine_runner.system.gpu_counters import CounterItem, read_shared_bytes, sum_shared_bytes

MORE_DATA = ctypes.c_int32(0x800007D2).value
NO_OBJECT = ctypes.c_int32(0xC0000BB8).value


class FakePdh:
    def __init__(self, *instances, present=True):
        self.items = (CounterItem * len(instances))(*instances)
        self.present = present
        self.open_queries = 0

    def PdhOpenQueryW(self, source, user_data, query):
        self.open_queries += 1
        return 0

    def PdhAddEnglishCounterW(self, query, path, user_data, counter):
        return 0 if self.present and path == r"\GPU Process Memory(*)\Shared Usage" else NO_OBJECT

    def PdhCollectQueryData(self, query):
        return 0

    def PdhGetFormattedCounterArrayW(self, counter, form, size, count, buffer):
        size[0], count[0] = ctypes.sizeof(self.items), len(self.items)
        if buffer is None:
            return MORE_DATA
        ctypes.memmove(buffer, self.items, size[0])
        return 0

    def PdhCloseQuery(self, query):
        self.open_queries -= 1


def test_only_valid_counters_of_the_engines_processes_are_summed():
    pdh = FakePdh(
        ("pid_12_luid_0x00000000_0x0000D1F3_phys_0", 0, 8 * 2**30),
        ("pid_13_luid_0x00000000_0x0000D1F3_phys_0", 1, 5),
        ("pid_13_luid_0x00000000_0x0000AAAA_phys_0", 0xC0000BBA, 999),
        ("pid_123_luid_0x00000000_0x0000D1F3_phys_0", 0, 777),
    )
    assert sum_shared_bytes(pdh, {12, 13}) == 8 * 2**30 + 5
    assert sum_shared_bytes(pdh, {1}) is None
    assert pdh.open_queries == 0


def test_an_absent_counter_is_unknown():
    pdh = FakePdh(present=False)
    assert (sum_shared_bytes(pdh, {12}), pdh.open_queries) == (None, 0)


def test_a_process_that_uses_no_gpu_has_no_figure_on_this_system():
    assert not read_shared_bytes({os.getpid()})
