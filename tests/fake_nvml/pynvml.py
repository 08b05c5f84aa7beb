"""A stand-in for the `pynvml` binding, driven by the JSON file that FAKE_NVML_STATE names.

The file is read again at each call, and each call is added to a journal beside it. Like the real library,
a process keeps the driver's version that it first loaded, and the failure "Crash" ends the process.
"""

import functools
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

nvmlMemory_v2 = 0x02000028

_CODES = {
    "Uninitialized": 1,
    "InvalidArgument": 2,
    "NotSupported": 3,
    "NoPermission": 4,
    "NotFound": 6,
    "DriverNotLoaded": 9,
    "LibraryNotFound": 12,
    "FunctionNotFound": 13,
    "GpuIsLost": 15,
    "LibRmVersionMismatch": 18,
    "Unknown": 999,
}
_opened = 0
_loaded = {}


class NVMLError(Exception):
    def __init__(self, name):
        super().__init__(name)
        self.value = _CODES[name]


def _path(suffix=".json"):
    return Path(os.environ["FAKE_NVML_STATE"]).with_suffix(suffix)


def _read_state():
    for _ in range(100):
        try:
            return json.loads(_path().read_text(encoding="utf-8"))
        except PermissionError:  # Windows, while the file is being replaced
            time.sleep(0.01)
    raise NVMLError("Unknown")


def _append(suffix, entry):
    with _path(suffix).open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")


def _fail_if_told(failures, name):
    if (failure := failures.get(name)) == "UnicodeDecodeError":
        b"\xf8".decode()
    if failure == "Crash":
        os._exit(139)
    if failure:
        raise NVMLError(failure)


def _system(function):
    @functools.wraps(function)
    def call(*arguments, **named):
        _append(
            ".calls", {"time": time.time(), "pid": os.getpid(), "call": function.__name__, "args": arguments}
        )
        state = _read_state()
        _fail_if_told(state["fail"], function.__name__)
        if not _opened and function.__name__ != "nvmlInit":
            raise NVMLError("Uninitialized")
        return function(state, *arguments, **named)

    return call


def _card(state, uuid):
    for card in state["cards"]:
        if card["uuid"] == uuid:
            return card
    raise NVMLError("NotFound")


def _device(function):
    @_system
    @functools.wraps(function)
    def call(state, handle, *arguments, **named):
        card = _card(state, handle)
        _fail_if_told(card["fail"], function.__name__)
        return function(card, *arguments, **named)

    return call


def _field(name, key):
    def read(card, *_):
        return card[key]

    read.__name__ = name
    return _device(read)


@_system
def nvmlInit(state):
    global _opened
    _opened += 1
    _loaded.setdefault("driver", state["driver"])
    _loaded.setdefault("cuda", state["cuda"])


@_system
def nvmlShutdown(state):
    global _opened
    _opened -= 1


@_system
def nvmlSystemGetDriverVersion(state):
    return _loaded["driver"]


@_system
def nvmlSystemGetCudaDriverVersion(state):
    return _loaded["cuda"]


@_system
def nvmlSystemGetProcessName(state, pid):
    for card in state["cards"]:
        for process in card["processes"]:
            if process["pid"] == pid and "name" in process:
                return process["name"]
    raise NVMLError("NotFound")


@_system
def nvmlDeviceGetCount(state):
    return len(state["cards"])


@_system
def nvmlDeviceGetHandleByIndex(state, index):
    return state["cards"][index]["uuid"]


@_system
def nvmlDeviceGetHandleByUUID(state, uuid):
    return _card(state, uuid)["uuid"]


nvmlDeviceGetUUID = _field("nvmlDeviceGetUUID", "uuid")
nvmlDeviceGetName = _field("nvmlDeviceGetName", "name")
nvmlDeviceGetCudaComputeCapability = _field("nvmlDeviceGetCudaComputeCapability", "compute_capability")
nvmlDeviceGetTemperature = _field("nvmlDeviceGetTemperature", "temperature_c")
nvmlDeviceGetPowerUsage = _field("nvmlDeviceGetPowerUsage", "power_mw")
nvmlDeviceGetClockInfo = _field("nvmlDeviceGetClockInfo", "clock_mhz")
nvmlDeviceGetCurrentClocksEventReasons = _field("nvmlDeviceGetCurrentClocksEventReasons", "throttle_bits")
nvmlDeviceGetCurrentClocksThrottleReasons = _field(
    "nvmlDeviceGetCurrentClocksThrottleReasons", "throttle_bits"
)
nvmlDeviceGetPowerManagementDefaultLimit = _field(
    "nvmlDeviceGetPowerManagementDefaultLimit", "default_limit_mw"
)
nvmlDeviceGetPowerManagementLimitConstraints = _field(
    "nvmlDeviceGetPowerManagementLimitConstraints", "limit_range_mw"
)


@_device
def nvmlDeviceGetMemoryInfo(card, version=None):
    total, used, reserved = card["total_bytes"], card["used_bytes"], card["reserved_bytes"]
    free = total - used - reserved
    if not version:
        return SimpleNamespace(total=total, used=used + reserved, free=free)
    _fail_if_told(card["fail"], "nvmlDeviceGetMemoryInfo_v2")
    return SimpleNamespace(total=total, used=used, free=free, reserved=reserved)


@_device
def nvmlDeviceGetUtilizationRates(card):
    return SimpleNamespace(gpu=card["load_percent"], memory=0)


def _processes(card, graphics):
    return [
        SimpleNamespace(pid=process["pid"], usedGpuMemory=process.get("used_bytes"))
        for process in card["processes"]
        if process.get("graphics", False) == graphics
    ]


@_device
def nvmlDeviceGetComputeRunningProcesses(card):
    return _processes(card, graphics=False)


@_device
def nvmlDeviceGetGraphicsRunningProcesses(card):
    return _processes(card, graphics=True)


def limit_in_force(card, limits):
    """Limits that were set live in a file of their own, so that only the test writes the state file."""
    lines = limits.read_text(encoding="utf-8").splitlines() if limits.exists() else []
    return dict(map(json.loads, lines)).get(card["uuid"], card["limit_mw"])


@_device
def nvmlDeviceGetPowerManagementLimit(card):
    return limit_in_force(card, _path(".limits"))


@_device
def nvmlDeviceSetPowerManagementLimit(card, milliwatts):
    least, most = card["limit_range_mw"]
    if not card["may_set_limit"]:
        raise NVMLError("NoPermission")
    if not least <= milliwatts <= most:
        raise NVMLError("InvalidArgument")
    _append(".limits", [card["uuid"], milliwatts])
