"""Whose the used memory is: the engine's, or other programs'."""

from collections.abc import Collection, Mapping

from msgspec import structs

from engine_runner.protocol.metrics import Gpu

_FREE_WHEN_FULL_BYTES = 2**30


def is_nearly_full(gpu: Gpu) -> bool:
    return gpu.free_bytes is not None and gpu.free_bytes < _FREE_WHEN_FULL_BYTES


def without_engine(gpu: Gpu) -> Gpu:
    return _split(gpu, 0)


def _split(gpu: Gpu, engine_bytes: int, *, derived: bool = False) -> Gpu:
    if gpu.used_bytes is None:
        return gpu
    engine_bytes = min(engine_bytes, gpu.used_bytes)
    other_bytes = gpu.used_bytes - engine_bytes
    return structs.replace(gpu, engine_bytes=engine_bytes, other_bytes=other_bytes, split_derived=derived)


class VramSplit:
    """For one launch. Engines reserve their memory as they load, so later changes are other programs'."""

    def __init__(self, bound_uuid: str | None) -> None:
        self._bound_uuid = bound_uuid
        self._lowest: dict[str, int] = {}
        self._loaded: dict[str, int] = {}

    def apply(
        self, gpu: Gpu, by_process: Mapping[int, int | None] | None, pids: Collection[int], *, loading: bool
    ) -> Gpu:
        """`loading` must still be true for the first reading after the engine is ready."""
        if gpu.used_bytes is None:
            return gpu
        if loading:
            # The lowest, not the first: the last engine's memory may still have been on its way out.
            lowest = self._lowest[gpu.uuid] = min(gpu.used_bytes, self._lowest.get(gpu.uuid, gpu.used_bytes))
            self._loaded[gpu.uuid] = gpu.used_bytes - lowest
        held = [used for pid, used in (by_process or {}).items() if pid in pids]
        if measured := sum(used or 0 for used in held):
            return _split(gpu, measured)
        if not held and gpu.uuid != self._bound_uuid:
            return without_engine(gpu)
        return _split(gpu, self._loaded[gpu.uuid], derived=True) if gpu.uuid in self._loaded else gpu
