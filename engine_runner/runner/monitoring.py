"""Wires the monitors, the charts, the history and the insights to the runner's feed."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from msgspec import structs

from engine_runner.families.base import LaunchPlan
from engine_runner.families.events import ratio
from engine_runner.monitor.engine_monitor import EngineMonitor
from engine_runner.monitor.gpu_monitor import GpuMonitor, is_nearly_full
from engine_runner.monitor.happenings import happenings_between
from engine_runner.monitor.insights import Advisor, CacheUse, is_steady
from engine_runner.monitor.live_turns import with_requests
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.monitor.timeline import Timeline
from engine_runner.monitor.tracker import Reading
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.history import Happening, RequestRecord
from engine_runner.protocol.metrics import Activity, Gpu, ReadSeries, Series, shown_gpu
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.runner.control_api import Router
from engine_runner.runner.history import History
from engine_runner.system.background import end_tasks
from engine_runner.system.paths import Paths
from engine_runner.turns.turn import OpenTurns

log = logging.getLogger(__name__)


class Monitoring:
    """The supervisor's `EngineWatcher`."""

    def __init__(self, router: Router, paths: Paths, feed: SnapshotFeed, open_turns: OpenTurns) -> None:
        self.on_history_cleared: list[Callable[[], None]] = []
        self._feed = feed
        self._seen = feed.snapshot
        self._engine = EngineMonitor(self._on_reading, self._on_request, open_turns.reports)
        self._gpus = GpuMonitor(self._on_gpus)
        self._timeline = Timeline()
        self._advisor = Advisor()
        self._cache_use = CacheUse()
        self._history = History(paths.data / "history.sqlite")
        self._request_log = paths.request_log
        self._reading = Reading()
        self._last_request: RequestRecord | None = None
        self._last_turn: RequestRecord | None = None
        self._last_answered: RequestRecord | None = None
        self._last_served: Served | None = None
        self._attached: Served | None = None
        self._history_failed = False
        self._saving: set[asyncio.Task[None]] = set()
        self._expiry: asyncio.TimerHandle | None = None
        self._tasks = [asyncio.create_task(monitor.run()) for monitor in (self._engine, self._gpus)]
        self._history.add_routes(router, self._on_cleared)
        router.serve(self._read_series)
        feed.listen(self._on_snapshot)
        open_turns.listen(self._engine.follow_turn)

    def launched(self, plan: LaunchPlan, pid: int) -> None:
        self._last_answered = None
        self._timeline.mark(time.time(), "start")
        self._engine.launched(plan)
        self._gpus.launched(pid, *plan.gpu_uuids)

    def line(self, text: str) -> None:
        self._engine.line(text)

    def ready(self, served: Served) -> None:
        self._advisor.ready = time.time()
        self._engine.ready(served)
        self._gpus.ready()

    def exited(self) -> None:
        self._timeline.mark(time.time(), "stop")
        self._engine.exited()
        self._gpus.exited()

    async def catch_up(self) -> None:
        await self._engine.catch_up()

    def progress_count(self) -> int:
        return self._engine.progress_count

    def show_attached(self, served: Served | None, reading: Reading) -> None:
        """The figures of a server that is only watched; None when there is none any more.

        A reading with no activity is from a server that publishes no counters.
        """
        self._attached = served
        self._on_reading(reading)
        self._engine.measure_replies(served is not None and reading.activity is None)

    async def refresh(self) -> None:
        await self._gpus.refresh()

    async def aclose(self) -> None:
        await end_tasks(*self._tasks)
        await self._engine.close()
        await asyncio.gather(*self._saving)
        await self._history.close()
        if self._expiry:
            self._expiry.cancel()

    @property
    def _gpu(self) -> Gpu | None:
        return shown_gpu(self._feed.snapshot.gpus, self._feed.snapshot.gpu_uuid)

    @property
    def _fullest_gpu(self) -> Gpu | None:
        """An engine on several cards spills from whichever of them is full."""
        used = [gpu for gpu in self._feed.snapshot.gpus if gpu.engine_bytes]
        return min(used, key=lambda gpu: gpu.free_bytes or 0) if len(used) > 1 else self._gpu

    @property
    def _busy(self) -> bool:
        return bool(self._reading.activity and self._reading.activity.running)

    async def _read_series(self, request: ReadSeries) -> Series:
        return self._timeline.read(time.time(), request.seconds, request.since)

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        self._gpus.set_demand(watched=self._feed.watchers > 0, busy=self._busy)
        before, self._seen = self._seen, snapshot
        for happening in happenings_between(before, snapshot, time.time(), self._last_served):
            if happening.kind in ("sleep", "pause") and before.state == "stopping":
                self._timeline.mark(happening.time, happening.kind)
            self._in_background(self._note(happening))
        if snapshot.state == "ready":
            self._last_served = snapshot.served

    def _in_background(self, saving: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(saving)
        self._saving.add(task)
        task.add_done_callback(self._saving.discard)

    async def _note(self, happening: Happening) -> None:
        try:
            await self._history.use(lambda store: store.note([happening]))
        except (TrayError, OSError) as error:
            self._on_history_failure(error)

    def _on_gpus(self, gpus: tuple[Gpu, ...]) -> None:
        self._feed.update(gpus=gpus)
        self._timeline.set_gpu(time.time(), self._gpu)
        self._post(self._advisor.after_reading(time.time(), self._gpu, busy=self._busy))

    def _on_reading(self, reading: Reading | None) -> None:
        if reading:
            self._reading = reading
            self._timeline.set_rates(time.time(), reading.decode_tok_s, reading.prefill_tok_s)
        self._publish()

    def _publish(self) -> None:
        reading, answered = self._reading, self._last_answered
        requests = self._engine.open_requests(reading, self._feed.snapshot)
        activity = with_requests(reading.activity, requests, serves_others=self._attached is not None)
        if activity or self._last_request:  # the last turn is known also while the engine sleeps
            activity = structs.replace(
                activity or Activity(), last_request=self._last_request, last_turn=self._last_turn
            )
        if activity and answered:
            activity = structs.replace(
                activity,
                first_token_seconds=answered.first_token_seconds,
                cache_reuse=ratio(answered.cached_tokens, answered.prompt_tokens),
                draft_acceptance=answered.draft_acceptance,
                last_decode_tok_s=answered.decode_tok_s,
            )
        self._feed.update(
            decode_tok_s=reading.decode_tok_s, prefill_tok_s=reading.prefill_tok_s, activity=activity
        )

    def _on_request(self, record: RequestRecord) -> None:
        snapshot, gpu = self._feed.snapshot, self._gpu
        served = self._attached or snapshot.served
        watts, seconds = gpu.power_watts if gpu else None, record.total_seconds
        record = structs.replace(
            self._cache_use.judged(record),
            energy_wh=self._timeline.energy_wh(record.time, seconds, watts)
            if seconds and not self._attached
            else None,
            model_id=record.model_id or (served.model_id if served else None),
            profile=None if self._attached else snapshot.profile,
            shared_bytes=gpu.shared_bytes if gpu else None,
        )
        self._in_background(self._save(record, served, self._fullest_gpu))

    async def _save(self, record: RequestRecord, served: Served | None, gpu: Gpu | None) -> None:
        may_spill = gpu is not None and is_nearly_full(gpu) and is_steady(record)
        past: list[RequestRecord] = []
        try:
            past, number = await self._history.use(
                lambda store: (
                    store.recent(record.model_id, record.profile) if may_spill else [],
                    store.add([record]),
                )
            )
            record = structs.replace(record, id=number)
            self._history_failed = False
            self._feed.withdraw(Code.HISTORY_NOT_SAVED)
        except (TrayError, OSError) as error:
            self._on_history_failure(error)
        self._last_request = record
        if _stands_for_the_work(record, self._last_turn):
            self._last_turn = record
        if record.first_token_seconds is not None and record.output_tokens and record.kind != "warm_up":
            self._last_answered = record
        self._publish()
        if served:
            self._post(self._advisor.after_request(time.time(), record, served, gpu, past))

    def _on_history_failure(self, error: Exception) -> None:
        if not self._history_failed:
            self._history_failed = True
            problem = problem_from(error)
            log.warning("Requests are not being recorded. %s", problem.title)
            title = f"Requests are not being recorded. {problem.title}"
            self._feed.post(Notice.advising(Code.HISTORY_NOT_SAVED, title, problem.advice, "warning"))

    def _on_cleared(self) -> None:
        for listener in self.on_history_cleared:
            listener()
        self._last_request = None
        self._last_turn = None
        if self._engine.follows_an_engine:
            self._engine.empty_request_log()
        else:  # a runner that was killed has left it full
            with contextlib.suppress(OSError):
                os.truncate(self._request_log, 0)
        self._publish()

    def _post(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._feed.post(notice)
            self._withdraw_expired()

    def _withdraw_expired(self) -> None:
        for code in self._advisor.take_expired(time.time()):
            self._feed.withdraw(code)
        if self._expiry:
            self._expiry.cancel()
        if (delay := self._advisor.seconds_to_next_expiry(time.time())) is not None:
            self._expiry = asyncio.get_running_loop().call_later(max(1, delay), self._withdraw_expired)


def _stands_for_the_work(record: RequestRecord, last_turn: RequestRecord | None) -> bool:
    """Whether the panel should now tell of this request. A title must not displace the user's own turn."""
    if record.kind == "side":
        return last_turn is None or last_turn.kind == "side"
    return record.kind != "warm_up"
