"""What the survey saw, for the pure functions that decide."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from engine_runner.catalogue.lanes import Catalogue
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.library import Selection
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.profiles import Fit
from engine_runner.protocol.setup import Machine

_UNPACKING_ROOM = 3
"""An archive and its contents are on the disk together."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The mappings are by catalogue id, unless they say otherwise."""

    catalogue: Catalogue
    machine: Machine
    gpus: tuple[Gpu, ...] = ()
    card_in_settings: bool = False
    card_problem: Problem | None = None
    """The card in the settings is gone. `machine` then has the one that would be taken without it."""
    free_ram_bytes: int | None = None
    current: Selection | None = None
    sound: frozenset[str] = frozenset()
    """Those of the current engine and model that are there and unchanged."""
    engines: Mapping[str, str] = field(default_factory=dict)
    """Installed, or on PATH where that will do."""
    models: Mapping[str, str] = field(default_factory=dict)
    lookalikes: Mapping[str, str] = field(default_factory=dict)
    """Files that may be the model, which hashing will tell."""
    kept_bytes: Mapping[str, int] = field(default_factory=dict)
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why the last attempt to get an engine or a model failed."""
    omp: str | None = None
    fits: Mapping[str, Fit] = field(default_factory=dict)
    """By profile: the estimate against what is free now, or would be without our own engine."""
    too_large: frozenset[str] = frozenset()
    """Profiles that are not expected to start on this card even when it is idle."""
    models_folder: str = ""
    model_drive: str = ""
    engine_drive: str = ""
    free_bytes: Mapping[str, int] = field(default_factory=dict)
    """By drive."""

    def shortfalls(self, engine_bytes: int, model_bytes: int) -> list[tuple[str, int]]:
        """Each drive that lacks the room for these downloads, and by how much."""
        needed = dict.fromkeys((self.engine_drive, self.model_drive), 0)
        needed[self.engine_drive] += engine_bytes * _UNPACKING_ROOM
        needed[self.model_drive] += model_bytes
        lacking = ((drive, count - self.free_bytes.get(drive, count)) for drive, count in needed.items())
        return [(drive, shortfall) for drive, shortfall in lacking if shortfall > 0]
