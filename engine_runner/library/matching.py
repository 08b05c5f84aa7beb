"""What this machine is, and which of a lane's engines and models suit it."""

import os
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import psutil
from msgspec import structs

from engine_runner.catalogue.lanes import Catalogue, version_key
from engine_runner.catalogue.pins import EnginePin, Lane, ModelPin
from engine_runner.launch.card_sets import choose_cards, pooled
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.setup import Computer
from engine_runner.system.nvml import read_gpus
from engine_runner.system.wsl import MORE_MEMORY, inside_wsl

_GIB = 2**30
_DESKTOP_GIB = 1.0
_CPU_CEILING_GIB = 9.0
"""A larger model may fit in RAM, but a CPU runs it too slowly for an agent."""


def this_system() -> str:
    name = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    processor = platform.machine().lower()
    return f"{name}-{ {'x86_64': 'x64', 'amd64': 'x64', 'aarch64': 'arm64'}.get(processor, processor) }"


def read_computer(gpu_setting: str | None, caller: Caller | None = None) -> Computer:
    """With the cards that a launch would take. Blocks on NVML; raises TrayError if a chosen card is gone."""
    gpus = read_gpus()
    visible = (caller or Caller.current()).variables.get("CUDA_VISIBLE_DEVICES")
    cards = choose_cards(gpus, gpu_setting, visible) if gpus else ()
    return Computer(
        system=this_system(),
        ram_bytes=psutil.virtual_memory().total,
        glibc=glibc_version(),
        wsl=inside_wsl(),
        gpu=next(iter(cards), None),
        further_gpus=cards[1:],
    )


def glibc_version() -> str | None:
    if sys.platform == "linux" and "CS_GNU_LIBC_VERSION" in os.confstr_names:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ") or None
    return None


@dataclass(frozen=True)
class Match:
    lane: Lane
    engine: EnginePin
    model: ModelPin
    barred: str | None
    """Why it cannot be installed here at all."""
    unsuited: str | None
    """Why it is not expected to run. The user may know better."""
    only_driver: bool = False
    """A newer driver is all that it lacks."""


def match_lane(lane: Lane, catalogue: Catalogue, computer: Computer) -> Match:
    engine, barred = _choose_engine([catalogue.engines[name] for name in lane.engines], computer)
    memory = memory_gib(engine, computer)
    models = [catalogue.models[name] for name in lane.models]
    model = next((model for model in models if model.memory_gib <= memory), models[-1])

    too_small = _lane_obstacle(lane, engine, computer)
    unsuited = too_small or _engine_obstacle(engine, computer)
    # llama.cpp keeps in RAM what the card has no room for.
    if not unsuited and model.memory_gib > max(memory, computer.ram_bytes / _GIB * 0.6):
        unsuited = f"Its smallest model needs about {model.memory_gib:g} GiB of free memory."
    with_any_driver = too_small or _engine_obstacle(structs.replace(engine, min_driver=0), computer)
    return Match(lane, engine, model, barred, unsuited, only_driver=bool(unsuited) and not with_any_driver)


def _choose_engine(engines: list[EnginePin], computer: Computer) -> tuple[EnginePin, str | None]:
    """The first that suits the computer, else the nearest; and what bars it from this system."""
    native = [engine for engine in engines if not engine.systems or computer.system in engine.systems]
    engine = next((each for each in native if not _engine_obstacle(each, computer)), (native or engines)[0])
    return engine, _system_obstacle(engine, computer, others=() if native else engines)


def _system_obstacle(engine: EnginePin, computer: Computer, others: Sequence[EnginePin]) -> str | None:
    """`others` are the lane's engines, if none of them is for this system."""
    fits_wsl = computer.system == "windows-x64" and "linux-x64" in engine.systems
    if fits_wsl and (engine.image or others):
        return "It runs in WSL: `ninfer-tray machines add NAME --wsl DISTRIBUTION`, then set up there."
    systems = dict.fromkeys(system for each in others for system in each.systems)
    return f"It is for {', '.join(systems)}." if others else None


def _cards_of(engine: EnginePin, computer: Computer) -> tuple[Gpu, ...]:
    return computer.cards if engine.splits else computer.cards[:1]


def memory_gib(engine: EnginePin, computer: Computer) -> float:
    gpu = pooled(_cards_of(engine, computer))
    if gpu and gpu.total_bytes and (engine.needs_gpu or engine.compute):
        return gpu.total_bytes / _GIB - _DESKTOP_GIB
    usable = computer.ram_bytes / _GIB * 0.6
    return usable if computer.system == "macos-arm64" else min(usable, _CPU_CEILING_GIB)


def _lane_obstacle(lane: Lane, engine: EnginePin, computer: Computer) -> str | None:
    gpu = computer.gpu if lane.one_card else pooled(_cards_of(engine, computer))
    if lane.card and not (gpu and is_card(gpu, lane.card)):
        return f"It is for the {lane.card}."
    if lane.min_vram_gib and not gpu:
        return "It needs an NVIDIA card."
    if gpu and gpu.total_bytes and gpu.total_bytes < lane.min_vram_gib * _GIB:
        return f"It needs {lane.min_vram_gib:g} GiB of VRAM, and the card has {gpu.total_bytes / _GIB:.1f}."
    if computer.ram_bytes < lane.min_ram_gib * _GIB:
        short = f"It needs {lane.min_ram_gib:g} GiB of RAM, and there are {computer.ram_bytes / _GIB:.1f}."
        return f"{short} {MORE_MEMORY}" if computer.wsl else short
    return None


def is_card(gpu: Gpu, card: str) -> bool:
    return (gpu.name or "").casefold().endswith(card.casefold())


def glibc_obstacle(least: str | None, present: str | None) -> str | None:
    if least and version_key(present or "") < version_key(least):
        return f"It needs glibc {least}, and this system has {present or 'none'}."
    return None


def _engine_obstacle(engine: EnginePin, computer: Computer) -> str | None:
    if too_old := glibc_obstacle(engine.min_glibc, computer.glibc):
        return too_old
    if not (engine.needs_gpu or engine.compute):
        return None
    gpu = computer.gpu
    if not gpu:
        return "It needs an NVIDIA card."
    for known in filter(None, (card.compute_capability for card in _cards_of(engine, computer))):
        capability = float("{}.{}".format(*known))
        if engine.compute and capability not in engine.compute:
            return f"It is not built for this card (compute capability {capability})."
    if gpu.driver_version and version_key(gpu.driver_version) < (engine.min_driver,):
        return f"It needs driver {engine.min_driver} or newer, and this is {gpu.driver_version}."
    return None
