"""What this machine is, as far as choosing a lane goes."""

import os
import platform
import sys

import psutil

from engine_runner.launch.cards import choose_gpu
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.setup import Machine
from engine_runner.system.nvml import read_gpus
from engine_runner.system.wsl import inside_wsl


def this_system() -> str:
    name = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    processor = platform.machine().lower()
    return f"{name}-{ {'x86_64': 'x64', 'amd64': 'x64', 'aarch64': 'arm64'}.get(processor, processor) }"


def read_machine(gpu_uuid: str | None, caller: Caller | None = None) -> Machine:
    """With the card that a launch would take. Blocks on NVML; raises TrayError if the chosen card is gone."""
    gpus, visible = read_gpus(), (caller or Caller.current()).variables.get("CUDA_VISIBLE_DEVICES")
    return Machine(
        system=this_system(),
        ram_bytes=psutil.virtual_memory().total,
        glibc=glibc_version(),
        wsl=inside_wsl(),
        gpu=choose_gpu(gpus, gpu_uuid, visible) if gpus else None,
    )


def glibc_version() -> str | None:
    if sys.platform == "linux" and "CS_GNU_LIBC_VERSION" in os.confstr_names:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ") or None
    return None
