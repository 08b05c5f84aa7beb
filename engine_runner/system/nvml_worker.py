"""The only process that loads NVIDIA's management library. `nvml.py` starts it and asks it questions.

The library cannot be unloaded, so a process that has it never sees a newer driver, and it can crash its
caller while a driver is updated or reset. Here either costs only this process.

A question is a line of JSON with a method of `Driver` and its arguments. To stay small, this module imports
nothing else of the app.
"""

import contextlib
import ctypes
import faulthandler
import json
import sys
from typing import Any

WSL_LIBRARY = "/usr/lib/wsl/lib/libnvidia-ml.so.1"
LIFE_SECONDS = 15
"""The process ends this long after its last question, whether it is idle or stuck in the driver."""

# NVML's error codes.
NO_PERMISSION = 4
NOT_FOUND = 6
DRIVER_NOT_LOADED = 9
LIBRARY_NOT_FOUND = 12
CARD_LOST = 15
RESET_REQUIRED = 16
VERSION_MISMATCH = 18
UNKNOWN = 999
_FAULTS = (DRIVER_NOT_LOADED, CARD_LOST, RESET_REQUIRED, VERSION_MISMATCH)

_TEMPERATURE_OF_DIE = 0
_CLOCK_OF_PROCESSORS = 1
# Drivers mark a missing reading by setting every bit of it.
_NO_VALUE = (2**32 - 1, 2**64 - 1)
_MOST_BYTES = 2**48
_THROTTLE_BITS = {"power": 0x04, "heat": 0x20 | 0x40, "hardware": 0x08 | 0x80}


class Driver:
    """A reading that fails is None, and leaves the others alone."""

    def __init__(self) -> None:
        self.fault: int | None = None
        """The code of an error after which this copy of the library is of no more use."""
        self._binding: Any = None
        # The loader's path may lack WSL's folder. Once loaded, the library is found by name.
        with contextlib.suppress(OSError):
            ctypes.CDLL(WSL_LIBRARY)
        try:
            import pynvml

            pynvml.nvmlInit()
            self._binding = pynvml
        except Exception as error:
            self.fault = getattr(error, "value", UNKNOWN)

    def close(self) -> None:
        self._ask("nvmlShutdown")

    def gpus(self) -> list[dict[str, Any]]:
        """For each card, the fields of a `Gpu`."""
        count = self._ask("nvmlDeviceGetCount")
        if count is None:
            self.fault = self.fault or UNKNOWN
            return []
        cards = [self._ask("nvmlDeviceGetHandleByIndex", index) for index in range(count)]
        readings = [self._read_card(card) for card in cards if card is not None]
        return [reading for reading in readings if reading["uuid"]]

    def process_memory(self, uuid: str) -> dict[int, int | None] | None:
        if (card := self._card(uuid)) is None:
            return None
        lists = [self._ask(f"nvmlDeviceGet{kind}RunningProcesses", card) for kind in ("Graphics", "Compute")]
        if lists == [None, None]:
            return None
        entries = [entry for found in lists for entry in found or ()]
        return {entry.pid: _number(entry.usedGpuMemory, _MOST_BYTES) for entry in entries}

    def process_path(self, pid: int) -> str | None:
        return _text(self._ask("nvmlSystemGetProcessName", pid))

    def power_limit(self, uuid: str) -> float | None:
        card = self._card(uuid)
        return None if card is None else _watts(self._ask("nvmlDeviceGetPowerManagementLimit", card))

    def set_power_limit(self, uuid: str, watts: float) -> tuple[int, str]:
        """NVML's code, which is 0 for success, and its words."""
        if (card := self._card(uuid)) is None:
            return NOT_FOUND, "Not Found"
        try:
            self._binding.nvmlDeviceSetPowerManagementLimit(card, round(watts * 1000))
        except self._binding.NVMLError as error:
            return error.value, str(error)
        return 0, ""

    def _ask(self, function: str, *arguments: Any, **named: Any) -> Any:
        """The function's answer, or None. The binding also raises errors that are not its own."""
        try:
            return getattr(self._binding, function)(*arguments, **named)
        except OSError:  # how ctypes reports an access violation on Windows
            self.fault = self.fault or UNKNOWN
        except Exception as error:
            if (code := getattr(error, "value", None)) in _FAULTS:
                self.fault = code
        return None

    def _card(self, uuid: str) -> Any:
        return self._ask("nvmlDeviceGetHandleByUUID", uuid)

    def _read_card(self, card: Any) -> dict[str, Any]:
        ask = self._ask
        capability = ask("nvmlDeviceGetCudaComputeCapability", card)
        cuda = _number(ask("nvmlSystemGetCudaDriverVersion"), 10**6)
        return self._read_memory(card) | {
            "uuid": _text(ask("nvmlDeviceGetUUID", card)),
            "name": _text(ask("nvmlDeviceGetName", card)),
            "compute_capability": (capability[0], capability[1]) if capability else None,
            "driver_version": _text(ask("nvmlSystemGetDriverVersion")),
            "cuda_version": (cuda // 1000, cuda % 1000 // 10) if cuda else None,
            "load_percent": _number(getattr(ask("nvmlDeviceGetUtilizationRates", card), "gpu", None), 100),
            "temperature_c": _number(ask("nvmlDeviceGetTemperature", card, _TEMPERATURE_OF_DIE), 200),
            "power_watts": _watts(ask("nvmlDeviceGetPowerUsage", card)),
            "power_limit_watts": _watts(ask("nvmlDeviceGetPowerManagementLimit", card)),
            "clock_mhz": _number(ask("nvmlDeviceGetClockInfo", card, _CLOCK_OF_PROCESSORS), 100_000),
            "throttled_by": self._read_throttles(card),
        }

    def _read_memory(self, card: Any) -> dict[str, Any]:
        # Version 2 matches nvidia-smi. Version 1 counts the driver's own reserve as used.
        version_2 = getattr(self._binding, "nvmlMemory_v2", None)
        memory = self._ask("nvmlDeviceGetMemoryInfo", card, version=version_2)
        memory = memory or self._ask("nvmlDeviceGetMemoryInfo", card)
        total = _number(getattr(memory, "total", None), _MOST_BYTES) or None
        return {
            "total_bytes": total,
            "used_bytes": _number(getattr(memory, "used", None), total or _MOST_BYTES),
            "free_bytes": _number(getattr(memory, "free", None), total or _MOST_BYTES),
        }

    def _read_throttles(self, card: Any) -> list[str] | None:
        for name in ("Event", "Throttle"):  # the second is the name in older drivers
            reasons = _number(self._ask(f"nvmlDeviceGetCurrentClocks{name}Reasons", card), 2**64)
            if reasons is not None:
                return [cause for cause, bits in _THROTTLE_BITS.items() if reasons & bits]
        return None


def _number(value: object, most: int) -> int | None:
    return value if isinstance(value, int) and 0 <= value <= most and value not in _NO_VALUE else None


def _watts(milliwatts: object) -> float | None:
    known = _number(milliwatts, 10_000_000)
    return None if known is None else known / 1000


def _text(value: object) -> str | None:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return value if isinstance(value, str) and value else None


def _end_unless_asked_again() -> None:
    """Its timer runs outside the interpreter, so it also ends a call that never returns."""
    faulthandler.dump_traceback_later(LIFE_SECONDS, exit=True, file=2)


def main(_: list[str]) -> int:
    """Answer each question on standard input, until that closes."""
    _end_unless_asked_again()
    driver = Driver()
    for line in sys.stdin:
        _end_unless_asked_again()
        method, *arguments = json.loads(line)
        answer = getattr(driver, method)(*arguments)
        print(json.dumps({"answer": answer, "fault": driver.fault}), flush=True)
    driver.close()
    return 0


if __name__ == "__main__":
    sys.exit(main([]))
