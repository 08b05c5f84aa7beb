"""NVIDIA's management library. Every call goes through here, and every function blocks.

Cards are named by UUID, because NVML and CUDA number them differently. A reading that fails is None and
leaves the others alone. No library, no driver and no card all read as no GPUs.
"""

import contextlib
import ctypes
import threading
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.metrics import Gpu, Throttle
from engine_runner.system.windows.gpu_counters import read_dedicated_bytes

WSL_LIBRARY = Path("/usr/lib/wsl/lib/libnvidia-ml.so.1")

_TEMPERATURE_OF_DIE = 0
_CLOCK_OF_PROCESSORS = 1
_NO_PERMISSION = 4
_NEED_A_RESTART = {
    15: "The graphics card has stopped answering its driver.",
    16: "The graphics card needs a reset.",
    18: "NVIDIA's driver was updated, and the old one is still running.",
}
# Drivers mark a missing reading by setting every bit of it.
_NO_VALUE = (2**32 - 1, 2**64 - 1)
_MOST_BYTES = 2**48
_THROTTLE_BITS: dict[Throttle, int] = {"power": 0x04, "heat": 0x20 | 0x40, "hardware": 0x08 | 0x80}


@dataclass(frozen=True)
class GpuProcess:
    pid: int
    name: str | None
    used_bytes: int | None
    """Never known in WSL. On Windows it comes from the performance counters."""


class _Library:
    """Opened on first use, and again after `close`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.binding: Any = None
        self.fault: str | None = None

    def open(self) -> bool:
        if self.binding is None:
            try:
                import pynvml

                if WSL_LIBRARY.exists():
                    # The loader's path may lack WSL's folder. Once loaded, the library is found by name.
                    with contextlib.suppress(OSError):
                        ctypes.CDLL(str(WSL_LIBRARY))
                pynvml.nvmlInit()
                self.binding = pynvml
            except Exception as error:
                self._note(error)
        return self.binding is not None

    def close(self) -> None:
        self.ask("nvmlShutdown")
        self.binding = None

    def ask(self, function: str, *arguments: Any, **named: Any) -> Any:
        """The function's answer, or None. The binding also raises errors that are not its own."""
        try:
            return getattr(self.binding, function)(*arguments, **named)
        except Exception as error:
            self._note(error)
            return None

    def _note(self, error: Exception) -> None:
        self.fault = _NEED_A_RESTART.get(getattr(error, "value", 0), self.fault)

    def card(self, uuid: str) -> Any:
        return self.ask("nvmlDeviceGetHandleByUUID", uuid) if self.open() else None


_library = _Library()


def read_gpus() -> tuple[Gpu, ...]:
    """Every card. Never raises."""
    with _library.lock:
        _library.fault = None
        if not _library.open():
            return ()
        count = _library.ask("nvmlDeviceGetCount")
        if count is None:
            _library.close()  # the driver was reloaded, so the next reading starts afresh
            return ()
        cards = (_library.ask("nvmlDeviceGetHandleByIndex", index) for index in range(count))
        return tuple(gpu for card in cards if card is not None and (gpu := _read_card(card)))


def trouble() -> Problem | None:
    """What kept the last `read_gpus` from a card that is there. It does not block."""
    fault = _library.fault
    return Problem(Code.DRIVER_NEEDS_RESTART, fault, "Restart the computer.") if fault else None


def read_process_memory(uuid: str) -> dict[int, int | None] | None:
    """The bytes that each process holds on a card, by process id. None where the driver gives no list."""
    with _library.lock:
        if (card := _library.card(uuid)) is None:
            return None
        lists = [
            _library.ask(f"nvmlDeviceGet{kind}RunningProcesses", card) for kind in ("Graphics", "Compute")
        ]
    if lists == [None, None]:
        return None
    return {entry.pid: _number(entry.usedGpuMemory, _MOST_BYTES) for found in lists for entry in found or ()}


def read_processes(uuid: str) -> tuple[GpuProcess, ...] | None:
    """The programs that hold memory on a card, largest first. None where there is no list."""
    memory = read_process_memory(uuid)
    if not (memory and any(memory.values())):
        used = next((gpu.used_bytes for gpu in read_gpus() if gpu.uuid == uuid), None)
        if used and (counted := read_dedicated_bytes(memory or (), used)):
            memory = counted
    if memory is None:
        return None
    processes = (GpuProcess(pid, _process_name(pid), used) for pid, used in memory.items())
    return tuple(sorted(processes, key=lambda process: -(process.used_bytes or 0)))


def read_power_limit(uuid: str) -> float | None:
    with _library.lock:
        card = _library.card(uuid)
        return None if card is None else _watts(_library.ask("nvmlDeviceGetPowerManagementLimit", card))


def set_power_limit(uuid: str, watts: float) -> None:
    """Raises TrayError: `gpu_not_found`, `power_limit_denied` or `power_limit_refused`."""
    with _library.lock:
        if (card := _library.card(uuid)) is None:
            raise TrayError(
                Code.GPU_NOT_FOUND,
                f"The card {uuid} cannot be found.",
                "Check that `nvidia-smi -L` lists it.",
            )
        try:
            _library.binding.nvmlDeviceSetPowerManagementLimit(card, round(watts * 1000))
        except _library.binding.NVMLError as error:
            if error.value == _NO_PERMISSION:
                raise TrayError(
                    Code.POWER_LIMIT_DENIED,
                    "Changing the card's power limit needs administrator rights.",
                    f"As administrator or root, run: nvidia-smi -i {uuid} -pl {watts:g}",
                ) from error
            raise TrayError(
                Code.POWER_LIMIT_REFUSED,
                f"The driver refused a power limit of {watts:g} W: {error}.",
                "`nvidia-smi -q -d POWER` shows the range that the card allows.",
            ) from error


def release() -> None:
    """Let go of the driver, so that an idle card can sleep. The next call opens it again."""
    with _library.lock:
        _library.close()


def _read_card(card: Any) -> Gpu | None:
    ask = _library.ask
    if not (uuid := _text(ask("nvmlDeviceGetUUID", card))):
        return None
    # Version 2 matches nvidia-smi. Version 1 counts the driver's own reserve as used.
    version_2 = getattr(_library.binding, "nvmlMemory_v2", None)
    memory = ask("nvmlDeviceGetMemoryInfo", card, version=version_2) or ask("nvmlDeviceGetMemoryInfo", card)
    total = _number(getattr(memory, "total", None), _MOST_BYTES) or None
    capability = ask("nvmlDeviceGetCudaComputeCapability", card)
    cuda = _number(ask("nvmlSystemGetCudaDriverVersion"), 10**6)
    return Gpu(
        uuid=uuid,
        name=_text(ask("nvmlDeviceGetName", card)),
        used_bytes=_number(getattr(memory, "used", None), total or _MOST_BYTES),
        total_bytes=total,
        free_bytes=_number(getattr(memory, "free", None), total or _MOST_BYTES),
        compute_capability=(capability[0], capability[1]) if capability else None,
        driver_version=_text(ask("nvmlSystemGetDriverVersion")),
        cuda_version=(cuda // 1000, cuda % 1000 // 10) if cuda else None,
        load_percent=_number(getattr(ask("nvmlDeviceGetUtilizationRates", card), "gpu", None), 100),
        temperature_c=_number(ask("nvmlDeviceGetTemperature", card, _TEMPERATURE_OF_DIE), 200),
        power_watts=_watts(ask("nvmlDeviceGetPowerUsage", card)),
        power_limit_watts=_watts(ask("nvmlDeviceGetPowerManagementLimit", card)),
        clock_mhz=_number(ask("nvmlDeviceGetClockInfo", card, _CLOCK_OF_PROCESSORS), 100_000),
        throttled_by=_read_throttles(card),
    )


def _read_throttles(card: Any) -> tuple[Throttle, ...] | None:
    for function in ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"):
        if (reasons := _number(_library.ask(function, card), 2**64)) is not None:
            return tuple(name for name, bits in _THROTTLE_BITS.items() if reasons & bits)
    return None


def _process_name(pid: int) -> str | None:
    import psutil

    with contextlib.suppress(psutil.Error, OSError, ValueError, OverflowError):
        return psutil.Process(pid).name()
    with _library.lock:
        path = _text(_library.ask("nvmlSystemGetProcessName", pid))
    return PureWindowsPath(path).name if path else None  # which splits at both kinds of slash


def _number(value: object, most: int) -> int | None:
    return value if isinstance(value, int) and 0 <= value <= most and value not in _NO_VALUE else None


def _watts(milliwatts: object) -> float | None:
    known = _number(milliwatts, 10_000_000)
    return None if known is None else known / 1000


def _text(value: object) -> str | None:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return value if isinstance(value, str) and value else None
