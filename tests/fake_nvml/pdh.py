"""A stand-in for pdh.dll, Windows' performance counters."""

import ctypes

from engine_runner.system.windows.gpu_counters import CounterItem

SHARED = r"\GPU Process Memory(*)\Shared Usage"
DEDICATED = r"\GPU Process Memory(*)\Dedicated Usage"
LOCAL = r"\GPU Process Memory(*)\Local Usage"
ADAPTERS = r"\GPU Adapter Memory(*)\Dedicated Usage"
_MORE_DATA = ctypes.c_int32(0x800007D2).value
_NO_OBJECT = ctypes.c_int32(0xC0000BB8).value


class FakePdh:
    """`counters` maps a path to its instances, each a name, a status and a value."""

    def __init__(self, counters):
        self._counters = {path: (CounterItem * len(rows))(*rows) for path, rows in counters.items()}
        self._items = None
        self.open_queries = 0

    def PdhOpenQueryW(self, source, user_data, query):
        self.open_queries += 1
        return 0

    def PdhAddEnglishCounterW(self, query, path, user_data, counter):
        self._items = self._counters.get(path)
        return _NO_OBJECT if self._items is None else 0

    def PdhCollectQueryData(self, query):
        return 0

    def PdhGetFormattedCounterArrayW(self, counter, form, size, count, buffer):
        size[0], count[0] = ctypes.sizeof(self._items), len(self._items)
        if buffer is None:
            return _MORE_DATA
        ctypes.memmove(buffer, self._items, size[0])
        return 0

    def PdhCloseQuery(self, query):
        self.open_queries -= 1
