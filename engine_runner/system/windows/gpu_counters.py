"""Windows' performance counters for GPU memory: who holds it, and a spill into system memory."""

import contextlib
import ctypes
import re
import sys
from collections.abc import Collection
from typing import Any

_SHARED_USAGE = r"\GPU Process Memory(*)\Shared Usage"
_RESIDENT_USAGE = r"\GPU Process Memory(*)\Local Usage"
"""What is on the card now. `Dedicated Usage` is what a process has committed: gigabytes more, for dwm.exe."""
_ADAPTER_USAGE = r"\GPU Adapter Memory(*)\Dedicated Usage"
_AS_64_BIT_INTEGER = 0x400
_MORE_DATA = 0x800007D2
_VALID_STATUSES = (0, 1)
_INSTANCE = re.compile(r"pid_(\d+)_(.*)")
"""The process, and the adapter's own instance name."""
_READINGS_DIFFER_BY = 1.1


class CounterItem(ctypes.Structure):
    """PDH_FMT_COUNTERVALUE_ITEM_W, holding a 64-bit integer."""

    _fields_ = (("name", ctypes.c_wchar_p), ("status", ctypes.c_uint32), ("value", ctypes.c_int64))


def open_counters() -> Any:
    """The counters' library, or None."""
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            return ctypes.WinDLL("pdh")
    return None


def read_shared_bytes(pids: Collection[int]) -> int | None:
    """The shared GPU memory of these processes. None off Windows, or where the counter is absent. Blocks."""
    return sum_shared_bytes(open_counters(), pids)


def read_resident_bytes(pids_on_card: Collection[int], card_used_bytes: int) -> dict[int, int | None]:
    """What each process holds of one card. Empty off Windows, or where the counter is absent. Blocks.

    The counters name an adapter by an id that NVML does not know. So the card is the adapter that has the
    most of NVML's processes, and of those the one whose use is nearest to NVML's figure.
    """
    pdh = open_counters()
    adapters: dict[str, dict[int, int]] = {}
    for name, value in _read_instances(pdh, _RESIDENT_USAGE):
        if found := _INSTANCE.match(name):
            adapters.setdefault(found[2].lower(), {})[int(found[1])] = value
    if not adapters:
        return {}
    totals = {name.lower(): value for name, value in _read_instances(pdh, _ADAPTER_USAGE)}

    def unlikeness(adapter: str) -> tuple[int, int]:
        held = adapters[adapter]
        used = totals.get(adapter, sum(held.values()))
        return sum(pid not in held for pid in pids_on_card), abs(used - card_used_bytes)

    # After the computer has slept, a counter can go on counting freed memory until it exceeds the card.
    return {
        pid: min(value, card_used_bytes) if value <= card_used_bytes * _READINGS_DIFFER_BY else None
        for pid, value in adapters[min(adapters, key=unlikeness)].items()
        if value > 0
    }


def sum_shared_bytes(pdh: Any, pids: Collection[int]) -> int | None:
    values = [
        value
        for name, value in _read_instances(pdh, _SHARED_USAGE)
        if (found := _INSTANCE.match(name)) and int(found[1]) in pids
    ]
    return sum(values) if values else None


def _read_instances(pdh: Any, path: str) -> list[tuple[str, int]]:
    with contextlib.suppress(OSError, AttributeError):  # no library, or one without these functions
        return _query(pdh, path)
    return []


def _query(pdh: Any, path: str) -> list[tuple[str, int]]:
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
