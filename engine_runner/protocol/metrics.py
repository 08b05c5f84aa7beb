"""Live figures. Unknown is None, never 0."""

from msgspec import Struct


class Gpu(Struct, frozen=True, kw_only=True):
    uuid: str
    name: str | None = None
    used_bytes: int | None = None
    total_bytes: int | None = None
    free_bytes: int | None = None
    compute_capability: tuple[int, int] | None = None
    driver_version: str | None = None


class Activity(Struct, frozen=True, kw_only=True):
    """What the engine is doing now, beyond the two headline rates."""

    running: int | None = None
    waiting: int | None = None
