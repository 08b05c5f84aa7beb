"""Windows' performance counters for GPU memory, the only place where a spill into system memory shows."""

import contextlib
import ctypes
import re
import sys
from collections.abc import Collection
from typing import Any

_SHARED_USAGE = r"\GPU Process Memory(*)\Shared Usage"
_AS_64_BIT_INTEGER = 0x400
_MORE_DATA = 0x800007D2
_VALID_STATUSES = (0, 1)
_INSTANCE = re.compile(r"pid_(\d+)_")


class CounterItem(ctypes.Structure):
    """PDH_FMT_COUNTERVALUE_ITEM_W, holding a 64-bit integer."""

    _fields_ = (("name", ctypes.c_wchar_p), ("status", ctypes.c_uint32), ("value", ctypes.c_int64))


def read_shared_bytes(pids: Collection[int]) -> int | None:
    """The shared GPU memory of these processes. None off Windows, or where the counter is absent. Blocks."""
    if sys.platform == "win32":
        with contextlib.suppress(OSError, AttributeError):
            return sum_shared_bytes(ctypes.WinDLL("pdh"), pids)
    return None


def sum_shared_bytes(pdh: Any, pids: Collection[int]) -> int | None:
    values = [
        value
        for name, value in _read_instances(pdh, _SHARED_USAGE)
        if (found := _INSTANCE.match(name)) and int(found[1]) in pids
    ]
    return sum(values) if values else None


def _read_instances(pdh: Any, path: str) -> list[tuple[str, int]]:
    query, counter = ctypes.c_void_p(), ctypes.c_void_p()
    if pdh.PdhOpenQueryW(None, None, ctypes.pointer(query)):
        return []
    try:
        # The English form of the call, because counter names are translated with the rest of Windows.
        if pdh.PdhAddEnglishCounterW(query, path, None, ctypes.pointer(counter)):
            return []
        if pdh.PdhCollectQueryData(query):
            return []
        size, count = ctypes.c_uint32(), ctypes.c_uint32()
        arguments = (counter, _AS_64_BIT_INTEGER, ctypes.pointer(size), ctypes.pointer(count))
        if pdh.PdhGetFormattedCounterArrayW(*arguments, None) & 0xFFFFFFFF != _MORE_DATA:
            return []
        buffer = ctypes.create_string_buffer(size.value)
        if pdh.PdhGetFormattedCounterArrayW(*arguments, buffer):
            return []
        items = (CounterItem * count.value).from_buffer(buffer)
        return [(item.name or "", item.value) for item in items if item.status in _VALID_STATUSES]
    finally:
        pdh.PdhCloseQuery(query)
