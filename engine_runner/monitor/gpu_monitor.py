"""Reads the cards as often as someone can use the figures, and otherwise leaves them asleep."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from msgspec import structs

from engine_runner.protocol.metrics import Gpu, shown_gpu
from engine_runner.system import nvml
from engine_runner.system.background import wait_at_most
from engine_runner.system.processes import process_tree
from engine_runner.system.windows.gpu_counters import read_resident_bytes, read_shared_bytes

_FREE_WHEN_FULL_BYTES = 2**30
log = logging.getLogger(__name__)
LIVE_SECONDS = 1.0
IDLE_SECONDS = 10.0
NO_GPU_SECONDS = 30.0
_COUNTER_SECONDS = 5.0
_PATIENCE_SECONDS = 5.0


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

    def __init__(self, *bound_uuids: str) -> None:
        self._bound_uuids = bound_uuids
        self._lowest: dict[str, int] = {}
        self._loaded: dict[str, int] = {}

    def counted(self, uuid: str, engine_bytes: int) -> None:
        """Take the system's own count in place of the rise, which includes what others took meanwhile."""
        self._loaded[uuid] = engine_bytes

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
        if not held and gpu.uuid not in self._bound_uuids:
            return without_engine(gpu)
        return _split(gpu, self._loaded[gpu.uuid], derived=True) if gpu.uuid in self._loaded else gpu


def reading_interval(*, watched: bool, engine: bool, busy: bool, any_gpu: bool) -> float | None:
    """Seconds between readings; None for no readings at all."""
    if not watched and not engine:
        return None
    if not any_gpu:
        return NO_GPU_SECONDS
    return LIVE_SECONDS if watched or busy else IDLE_SECONDS


@dataclass
class _Engine:
    pid: int
    gpu_uuid: str | None
    split: VramSplit
    ready: bool = False
    loading: bool = True
    pids: frozenset[int] = frozenset()
    shared_bytes: int | None = None
    counters_read: float = -_COUNTER_SECONDS


class GpuMonitor:
    """Use it on the event loop. `run` does the work until it is cancelled."""

    def __init__(self, publish: Callable[[tuple[Gpu, ...]], None]) -> None:
        self._publish = publish
        self._wake = asyncio.Event()
        self._engine: _Engine | None = None
        self._watched = self._busy = self._just_exited = False
        self._any_gpu = True
        self._reading: asyncio.Task[None] | None = None

    def launched(self, pid: int, *gpu_uuids: str) -> None:
        self._engine = _Engine(pid, next(iter(gpu_uuids), None), VramSplit(*gpu_uuids))
        self._wake.set()

    def ready(self) -> None:
        if self._engine:
            self._engine.ready = True
        self._wake.set()

    def exited(self) -> None:
        self._engine, self._just_exited = None, True
        self._wake.set()

    def set_demand(self, *, watched: bool, busy: bool) -> None:
        before = self._interval()
        self._watched, self._busy = watched, busy
        after = self._interval()
        if after != before and (after is None or before is None or after < before):
            self._wake.set()

    async def refresh(self) -> None:
        """Publish fresh figures, unless the driver hangs: then the old ones stand."""
        await asyncio.wait([self._begin_reading()], timeout=_PATIENCE_SECONDS)

    async def run(self) -> None:
        while True:
            await wait_at_most(self._interval(), self._wake)
            if self._reading:
                await asyncio.wait([self._reading])  # it may have begun before the news
            self._wake.clear()
            if self._interval() is None and not self._just_exited:
                await asyncio.to_thread(nvml.release)
            else:
                self._just_exited = False  # one last reading shows its memory as free
                await asyncio.wait([self._begin_reading()])

    def _interval(self) -> float | None:
        loading = self._engine is not None and not self._engine.ready
        return reading_interval(
            watched=self._watched,
            engine=self._engine is not None,
            busy=self._busy or loading,
            any_gpu=self._any_gpu,
        )

    def _begin_reading(self) -> asyncio.Task[None]:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read_and_publish())
        return self._reading

    async def _read_and_publish(self) -> None:
        try:
            interval = self._interval()
            gpus = await asyncio.to_thread(_read, self._engine, interval)
            self._any_gpu = bool(gpus)
            self._publish(gpus)
        except Exception:
            log.exception("The cards could not be read")


def _read(engine: _Engine | None, interval: float | None) -> tuple[Gpu, ...]:
    was_ready = engine is not None and engine.ready
    gpus = nvml.read_gpus()
    if interval is None:
        nvml.release()
    if engine is None or not gpus:
        return tuple(map(without_engine, gpus))
    if engine.loading:
        engine.pids = process_tree(engine.pid)
    due = interval == LIVE_SECONDS and time.monotonic() - engine.counters_read >= _COUNTER_SECONDS
    if was_ready and (engine.loading or due):
        engine.shared_bytes, engine.counters_read = read_shared_bytes(engine.pids), time.monotonic()
    own = shown_gpu(gpus, engine.gpu_uuid)
    gpus = tuple(
        structs.replace(gpu, shared_bytes=engine.shared_bytes) if gpu is own else gpu for gpu in gpus
    )
    split = tuple(_with_engines_share(gpu, engine, has_loaded=was_ready and engine.loading) for gpu in gpus)
    engine.loading = not was_ready
    return split


def _with_engines_share(gpu: Gpu, engine: _Engine, *, has_loaded: bool) -> Gpu:
    """`has_loaded` for the first reading after the load, when Windows' counters are asked once."""
    by_process = nvml.read_process_memory(gpu.uuid)
    split = engine.split.apply(gpu, by_process, engine.pids, loading=engine.loading)
    if not (has_loaded and split.split_derived and gpu.used_bytes):
        return split
    resident = read_resident_bytes(by_process or (), gpu.used_bytes)
    if counted := sum(resident.get(pid) or 0 for pid in engine.pids):
        engine.split.counted(gpu.uuid, counted)
    return engine.split.apply(gpu, by_process, engine.pids, loading=False)
