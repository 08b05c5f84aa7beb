"""What the engine says on stderr, in each era's format, and in its JSONL request log."""

from .era_a import EraA
from .era_b import EraB
from .era_c import EraC

CONSOLES = {"A": EraA, "B": EraB, "C": EraC}
