"""Which card the engine gets, and who else is using it."""

from collections import Counter
from collections.abc import Collection, Sequence

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.metrics import Gpu, shown_gpu
from engine_runner.protocol.snapshot import UNNAMED_PROGRAM
from engine_runner.system.nvml import GpuProcess
from engine_runner.system.programs import is_desktop_part

_HOLDERS_NAMED = 4
_MOST_OF_A_DESKTOP_BYTES = 5 * 2**29
_LEAST_TO_BLAME_BYTES = 2**29


def choose_gpu(gpus: Sequence[Gpu], wanted: str | None, visible: str | None = None) -> Gpu | None:
    """The card in the settings, else the first in the caller's CUDA_VISIBLE_DEVICES, else the largest."""
    if wanted:
        # Without NVML the UUID cannot be checked, but CUDA may still know it.
        if gpu := _by_uuid(gpus, wanted) if gpus else Gpu(uuid=wanted.strip()):
            return gpu
        raise TrayError(
            Code.GPU_NOT_FOUND,
            f"The chosen card {wanted} is not in this machine.",
            Action("Unset it to take the largest card, or choose one of these.", "config set gpu UUID"),
            tuple(f"{gpu.uuid}  {gpu.name or ''}".rstrip() for gpu in gpus),
        )
    if visible is None:
        return shown_gpu(tuple(gpus), None)
    first = visible.split(",")[0].strip()
    by_number = {str(index): gpu for index, gpu in enumerate(gpus)}
    return by_number.get(first) or _by_uuid(gpus, first)


def who_holds(gpu: Gpu | None, processes: Sequence[GpuProcess] | None) -> str:
    """A sentence about the memory in use before the engine starts; empty if there is nothing to say."""
    if gpu is None or not gpu.used_bytes:
        return ""
    sizes = Counter[str]()
    for process in processes or ():
        sizes[process.name or f"process {process.pid}"] += process.used_bytes or 0  # a browser is many
    held = f"Other programs hold {format_bytes(gpu.used_bytes)} of the card"
    if len(sizes) > _HOLDERS_NAMED and not sizes.total():
        # Any few of them would be chance, and a desktop lists its own parts first.
        return f"{held}. The driver does not say which; on Windows, Task Manager's Details page can."
    names = [f"{name} ({format_bytes(size)})" if size else name for name, size in sizes.most_common()]
    if len(names) > _HOLDERS_NAMED:
        names[_HOLDERS_NAMED:] = [f"{len(names) - _HOLDERS_NAMED} more"]
    return f"{held}: {', '.join(names)}." if names else f"{held}."


def heavy_user(gpu: Gpu, processes: Sequence[GpuProcess] | None, own: Collection[int]) -> str | None:
    """The name of the program that holds most, if more is held than a desktop takes.

    The name is offered as a program to pause for, so it is never that of a part of the desktop.
    """
    ours = sum(each.used_bytes or 0 for each in processes or () if each.pid in own)
    if (gpu.used_bytes or 0) - ours <= _MOST_OF_A_DESKTOP_BYTES:
        return None
    others = [each for each in processes or () if each.pid not in own]
    programs = [each for each in others if not is_desktop_part(each.name or "")]
    largest = max(programs, key=lambda each: each.used_bytes or 0, default=None)
    if largest and largest.name and (largest.used_bytes or 0) >= _LEAST_TO_BLAME_BYTES:
        return largest.name
    return UNNAMED_PROGRAM


def _by_uuid(gpus: Sequence[Gpu], text: str) -> Gpu | None:
    """Like CUDA, takes any beginning that only one card has."""
    start = text.strip().lower().removeprefix("gpu-")
    found = [gpu for gpu in gpus if start and gpu.uuid.lower().removeprefix("gpu-").startswith(start)]
    return found[0] if len(found) == 1 else None
