"""Whether another program leaves the engine too little of the card.

On Linux the engine finds that out itself: its allocation fails, and step-down follows. Under Windows, and so
in WSL, an allocation beyond the card succeeds, and both the engine and the game then crawl in system memory.
There the driver's figure of free memory is the only warning, so it is asked before each start and wake.
"""

from collections.abc import Collection
from dataclasses import dataclass

from engine_runner.launch.cards import heavy_user
from engine_runner.launch.fit import TOLERANCE_BYTES, fit_setup
from engine_runner.launch.resolve import Setup
from engine_runner.launch.sizing import under_windows
from engine_runner.profiles.options import Options
from engine_runner.system import nvml


class CardHeld(Exception):
    """The start must wait: not even a smaller context fits beside the program."""

    def __init__(self, program: str) -> None:
        super().__init__(program)
        self.program = program


@dataclass(frozen=True)
class Crowding:
    program: str
    shortfall_bytes: int


def find_crowding(setup: Setup, options: Options, own: Collection[int] = ()) -> Crowding | None:
    """None if `options` fit, if that is not known, or if no more than a desktop is on the card. Blocks.

    `own` are the engine's processes.
    """
    gpu = setup.gpu if setup.build.uses_cuda else None
    if gpu is None or gpu.free_bytes is None:
        return None
    needed = fit_setup(setup, setup.spell(options).options, gpu.free_bytes, None).vram_bytes
    # Under Windows the estimate alone decides, so it gets the benefit of its own error.
    doubt = TOLERANCE_BYTES if under_windows() else 0
    if needed is None or needed - gpu.free_bytes <= doubt:
        return None
    if not setup.build.family.needs_card and needed > (gpu.total_bytes or 0):
        return None  # part of it always runs on the processor, so waiting would never end
    users = (heavy_user(card, nvml.read_processes(card.uuid), own) for card in setup.cards)
    program = next(filter(None, users), None)
    return Crowding(program, needed - gpu.free_bytes) if program else None
