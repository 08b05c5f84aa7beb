"""The graphics cards, as NVIDIA's management library reports them. Every function but `trouble` blocks.

The library runs in a child process, `nvml_worker.py`, which exists only while readings are being taken.
Cards are named by UUID, because NVML and CUDA number them differently. No library, no driver and no card
all read as no GPUs.
"""

import contextlib
import logging
import os
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO, Any

import msgspec
from msgspec import Struct

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.metrics import Gpu
from engine_runner.system import nvml_worker
from engine_runner.system.relaunch import lean_worker_command
from engine_runner.system.windows.gpu_counters import read_resident_bytes

log = logging.getLogger(__name__)
WSL_LIBRARY = Path(nvml_worker.WSL_LIBRARY)

_NEED_A_RESTART = {
    nvml_worker.CARD_LOST: "The graphics card has stopped answering its driver.",
    nvml_worker.RESET_REQUIRED: "The graphics card needs a reset.",
    nvml_worker.VERSION_MISMATCH: "NVIDIA's driver was updated, and the old one is still running.",
}
_SECONDS_TO_END = 2


@dataclass(frozen=True)
class GpuProcess:
    pid: int
    name: str | None
    used_bytes: int | None
    """Never known in WSL. On Windows it comes from the performance counters."""


class _Reply(Struct, frozen=True):
    answer: Any = None
    fault: int | None = None


_NO_REPLY = _Reply(fault=nvml_worker.UNKNOWN)


class _Worker:
    """Started at the first question, and replaced after a fault or when the driver's files have changed."""

    def __init__(self) -> None:
        self.fault: int | None = None
        """Of the last question."""
        self.card_fault: int | None = None
        """Of the last reading of all the cards."""
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._driver_files: list[int | None] = []

    def ask(self, method: str, *arguments: object) -> Any:
        """What that method of `nvml_worker.Driver` returns, or None if the worker has died of it."""
        question = msgspec.json.encode([method, *arguments]) + b"\n"
        with self._lock:
            driver_files = _driver_file_times()
            if driver_files != self._driver_files:
                self._driver_files = driver_files
                self.end()
            elif self.fault == nvml_worker.LIBRARY_NOT_FOUND:
                return None  # a computer with no driver starts no process at each look
            was_running = self._process is not None
            reply = self._exchange(question)
            if reply.fault and was_running:  # its time was up, or its library is of a driver that has gone
                reply = self._exchange(question)
            if reply is _NO_REPLY and self.fault != reply.fault:
                log.warning("NVIDIA's management library crashed or hung, so the cards were not read")
            self.fault = reply.fault
            if method == "gpus":
                self.card_fault = reply.fault
            return reply.answer

    def end(self) -> None:
        with self._lock:
            process = self._process
            self._process = None
            if process is None:
                return
            assert process.stdin is not None
            assert process.stdout is not None
            with contextlib.suppress(OSError):
                process.stdin.close()
            process.stdout.close()
            try:
                process.wait(_SECONDS_TO_END)
            except subprocess.TimeoutExpired:
                process.kill()

    def _exchange(self, question: bytes) -> _Reply:
        try:
            process = self._process = self._process or _start_worker()
            assert process.stdin is not None
            assert process.stdout is not None
            process.stdin.write(question)
            process.stdin.flush()
            reply = _read_reply(process.stdout)
        except OSError:
            reply = _NO_REPLY
        if reply.fault:
            self.end()
        return reply


def _start_worker() -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        lean_worker_command(nvml_worker.__name__),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    threading.Thread(target=process.wait, daemon=True, name="reap NVML worker").start()
    return process


def _read_reply(output: IO[bytes]) -> _Reply:
    for line in output:
        with contextlib.suppress(msgspec.DecodeError):  # the library prints warnings of its own
            return msgspec.json.decode(line, type=_Reply)
    return _NO_REPLY


def _driver_file_times() -> list[int | None]:
    """When each file that a driver's installer writes was last changed; None for one that is absent."""
    searched = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    files = [
        Path(os.environ.get("WINDIR", "C:/Windows"), "System32", "nvml.dll"),
        Path(os.environ.get("PROGRAMFILES", "C:/Program Files"), "NVIDIA Corporation", "NVSMI", "nvml.dll"),
        Path("/etc/ld.so.cache"),
        WSL_LIBRARY,
        *(Path(folder, WSL_LIBRARY.name) for folder in searched),
    ]
    return [_modified_ns(file) for file in files]


def _modified_ns(file: Path) -> int | None:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return None


_worker = _Worker()


def read_gpus() -> tuple[Gpu, ...]:
    """Every card. Never raises."""
    return msgspec.convert(_worker.ask("gpus") or (), tuple[Gpu, ...])


def trouble() -> Problem | None:
    """What kept the last reading from a card that is there."""
    cause = _NEED_A_RESTART.get(_worker.card_fault or 0)
    return Problem(Code.DRIVER_NEEDS_RESTART, cause, "Restart the computer.") if cause else None


def read_process_memory(uuid: str) -> dict[int, int | None] | None:
    """The bytes that each process holds on a card, by process id. None where the driver gives no list."""
    memory = _worker.ask("process_memory", uuid)
    return None if memory is None else {int(pid): used for pid, used in memory.items()}


def read_processes(uuid: str) -> tuple[GpuProcess, ...] | None:
    """The programs that hold memory on a card, largest first. None where there is no list."""
    memory = read_process_memory(uuid)
    if not (memory and any(memory.values())):
        used = next((gpu.used_bytes for gpu in read_gpus() if gpu.uuid == uuid), None)
        if used and (counted := read_resident_bytes(memory or (), used)):
            memory = counted
    if memory is None:
        return None
    processes = (GpuProcess(pid, _process_name(pid), used) for pid, used in memory.items())
    return tuple(sorted(processes, key=lambda process: -(process.used_bytes or 0)))


def read_power_limit(uuid: str) -> float | None:
    watts: float | None = _worker.ask("power_limit", uuid)
    return watts


def set_power_limit(uuid: str, watts: float) -> None:
    """Raises TrayError: `gpu_not_found`, `power_limit_denied` or `power_limit_refused`."""
    code, words = _worker.ask("set_power_limit", uuid, watts) or (nvml_worker.NOT_FOUND, "")
    if code == nvml_worker.NOT_FOUND:
        raise TrayError(
            Code.GPU_NOT_FOUND, f"The card {uuid} cannot be found.", "Check that `nvidia-smi -L` lists it."
        )
    if code == nvml_worker.NO_PERMISSION:
        raise TrayError(
            Code.POWER_LIMIT_DENIED,
            "Changing the card's power limit needs administrator rights.",
            f"As administrator or root, run: nvidia-smi -i {uuid} -pl {watts:g}",
        )
    if code:
        raise TrayError(
            Code.POWER_LIMIT_REFUSED,
            f"The driver refused a power limit of {watts:g} W: {words}.",
            "`nvidia-smi -q -d POWER` shows the range that the card allows.",
        )


def release() -> None:
    """Let go of the driver now, so that an idle card can sleep. The next reading loads it afresh."""
    _worker.end()


def _process_name(pid: int) -> str | None:
    import psutil

    with contextlib.suppress(psutil.Error, OSError, ValueError, OverflowError):
        return psutil.Process(pid).name()
    path = _worker.ask("process_path", pid)
    return PureWindowsPath(path).name if path else None  # which splits at both kinds of slash
