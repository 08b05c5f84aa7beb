"""What this machine is, as far as choosing a lane goes."""

import os
import platform
import sys

import psutil

from engine_runner.protocol.metrics import shown_gpu
from engine_runner.protocol.setup import Machine
from engine_runner.system.nvml import read_gpus
from engine_runner.system.wsl import inside_wsl


def this_system() -> str:
    name = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    processor = platform.machine().lower()
    return f"{name}-{ {'x86_64': 'x64', 'amd64': 'x64', 'aarch64': 'arm64'}.get(processor, processor) }"


def read_machine(gpu_uuid: str | None) -> Machine:
    """Blocks on NVML."""
    return Machine(
        system=this_system(),
        ram_bytes=psutil.virtual_memory().total,
        glibc=_glibc(),
        wsl=inside_wsl(),
        gpu=shown_gpu(read_gpus(), gpu_uuid),
    )


def _glibc() -> str | None:
    if sys.platform == "linux" and "CS_GNU_LIBC_VERSION" in os.confstr_names:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ") or None
    return None
