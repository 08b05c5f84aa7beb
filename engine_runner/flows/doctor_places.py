"""The doctor's checks of where the engine runs."""

from pathlib import Path

import psutil

from engine_runner.flows.doctor_facts import Facts, Finding
from engine_runner.formats.units import format_bytes
from engine_runner.formats.wording import describe_state
from engine_runner.system import nvml
from engine_runner.system.wsl import MORE_MEMORY, inside_wsl, on_windows_side

OF_THIS_COMPUTER = ("machine", "disk", "ports", "keyring", "omp")
"""The checks that still matter while the engine is elsewhere."""

_LINUX_DRIVER = Path("/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1")


def machine(facts: Facts) -> Finding:
    snapshot, active = facts.snapshot, facts.snapshot.machine
    if active.kind == "local":
        return _wsl(facts) if inside_wsl() else Finding("pass", "The engine runs on this computer.")
    if active.connection == "closed":
        return Finding("skipped", f"No runner is there to connect to {active.name}.")
    if snapshot.error:
        return Finding.of(snapshot.error)
    there = f" `ninfer-tray machines run {active.name} -- doctor` examines it." * (active.kind != "attached")
    return Finding("pass", f"{active.name} is {active.connection}: {describe_state(snapshot)}.{there}")


def _wsl(facts: Facts) -> Finding:
    if not facts.snapshot.gpus and _LINUX_DRIVER.exists() and nvml.WSL_LIBRARY.exists():
        return Finding(
            "fail",
            "A Linux NVIDIA driver is installed in WSL, where it hides the one that Windows supplies.",
            "Remove the nvidia-driver and libnvidia-compute packages here, then run `wsl --shutdown`.",
        )
    if not facts.snapshot.gpus and facts.needs_card:
        return Finding(
            "fail",
            "WSL cannot see the card.",
            "Install NVIDIA's driver in Windows, check that `wsl --list --verbose` says version 2, and run "
            "`wsl --shutdown`. Install no driver in Linux.",
        )
    files = (facts.settings.model, facts.settings.models_dir, facts.client.paths.data)
    if slow := next((path for path in files if path and on_windows_side(path)), None):
        return Finding(
            "warn",
            f"{slow} is on a Windows drive, which WSL reads slowly.",
            "Keep models under your Linux home folder: `ninfer-tray models move` moves them.",
        )
    memory = f"WSL's virtual machine has {format_bytes(psutil.virtual_memory().total)} of RAM."
    if facts.fit and facts.fit.ram_fits is False:
        return Finding("warn", f"{memory} That is too little for {facts.fit.profile}.", MORE_MEMORY)
    stays_up = "WSL stops when its last terminal closes, unless NInfer Tray on Windows is using it."
    return Finding("pass", f"{memory} {stays_up}")
