"""Compares `status --json` with nvidia-smi while another process takes and frees VRAM.

python -m benchmarks.vram_accuracy [GIB]     needs an NVIDIA card with that much free; 20 by default
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from engine_runner.client import Client
from engine_runner.system.relaunch import app_command

_HOLDER = """
import ctypes, sys
cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
device, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
for failed in (
    cuda.cuInit(0),
    cuda.cuDeviceGet(ctypes.byref(device), 0),
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device),
    cuda.cuCtxSetCurrent(context),
    cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(int(sys.argv[1]))),
):
    assert not failed, f"CUDA error {failed}"
print("holding", flush=True)
sys.stdin.read()
"""
_MIB = 2**20


def compare(client: Client, moment: str) -> bool:
    status = json.loads(subprocess.check_output(app_command(client.paths, "status", "--json")))
    gpu = status["gpus"][0]
    query = [
        "nvidia-smi",
        "-i",
        gpu["uuid"],
        "--query-gpu=memory.used,memory.total",
        "--format=csv,noheader,nounits",
    ]
    used, total = map(int, subprocess.check_output(query, text=True).split(","))
    ours_used, ours_total = gpu["used_bytes"] / _MIB, gpu["total_bytes"] / _MIB
    runner = "with a runner" if status["runner_pid"] else "no runner"
    ours = f"{ours_used:.1f} of {ours_total:.1f} MiB"
    print(f"{gpu['name']}, {runner}, {moment}: {ours}; nvidia-smi {used} of {total}")
    # nvidia-smi prints whole MiB, so near zero one MiB is as close as the two can be compared.
    return all(
        abs(mine - theirs) <= max(1, theirs / 100)
        for mine, theirs in ((ours_used, used), (ours_total, total))
    )


def cycle(client: Client, size: int) -> list[bool]:
    results = [compare(client, "before")]
    command = [sys.executable, "-c", _HOLDER, str(size)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise SystemExit("The VRAM could not be allocated.")
        results.append(compare(client, "taken"))
    return [*results, compare(client, "freed")]


def main() -> int:
    size = int(float(sys.argv[1]) * 2**30) if sys.argv[1:] else 20 * 2**30
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    with tempfile.TemporaryDirectory() as home:
        client = Client(Path(home))
        results = cycle(client, size)
        try:
            client.subscribe().close()  # starts a runner
            results += cycle(client, size)
        finally:
            client.quit()
    print("Within 1% throughout." if all(results) else "NOT within 1%.")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
