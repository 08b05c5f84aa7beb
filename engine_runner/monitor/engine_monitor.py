"""Follows the engine's own reports while it has work, and sleeps while it has none."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable

import aiohttp

from engine_runner.families.base import LaunchPlan, ReportFile
from engine_runner.families.events import Event, Finished, Prefilled, SlotReader, Tick
from engine_runner.families.ninfer.request_log import IDLE_LIMIT_BYTES
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.monitor.ledger import RequestLedger
from engine_runner.monitor.live_turns import LiveTurns
from engine_runner.monitor.reply_figures import ReplyMeter
from engine_runner.monitor.tracker import Reading, Tracker
from engine_runner.protocol.history import RequestRecord
from engine_runner.protocol.metrics import OpenRequest
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.protocol.turn_report import TurnReport

log = logging.getLogger(__name__)

_STEP_SECONDS = 0.1
_PUBLISH_SECONDS = 0.25
_RETRY_SECONDS = 2


class _Launch:
    """The sources of one launch's events."""

    def __init__(self, plan: LaunchPlan) -> None:
        self.plan = plan
        self.log = plan.family.report_file(plan.request_log) if plan.request_log else None
        self.read_line = plan.family.report_reader()
        self.from_lines: deque[Event] = deque(maxlen=10_000)
        self.tracker: Tracker | None = None
        """Set once the engine is ready."""
        self.exited = False
        self._from_slots: list[Event] = []
        self._polling: asyncio.Task[None] | None = None
        self._protected = False
        self._prefilled: int | None = None

    async def read(self, now: float) -> list[Event]:
        if self.log and not self._protected:
            self._protected = True
            await asyncio.to_thread(self.log.protect)
        if self.tracker is None:
            return []
        logged = await asyncio.to_thread(self.log.read, now) if self.log else []
        printed = [self.from_lines.popleft() for _ in range(len(self.from_lines))]
        polled, self._from_slots = self._from_slots, []
        events = logged if self.log and self.log.in_use else printed
        return sorted(events + polled, key=lambda event: event.time) if polled else events

    def is_progress(self, event: Event) -> bool:
        """A hung engine goes on reporting too: that it has requests, and how far it had come."""
        if isinstance(event, Prefilled):
            before, self._prefilled = self._prefilled, event.done_tokens
            return event.done_tokens != before
        if isinstance(event, Tick):
            return bool(event.decode_tokens or event.prefill_tokens)
        return isinstance(event, Finished) and event.outcome == "done"

    def poll_slots(self, wanted: bool) -> None:
        make_reader = self.plan.family.slot_reader
        if wanted and make_reader and not self._polling:
            self._polling = asyncio.create_task(self._poll(make_reader()))
        elif not wanted and self._polling:
            self._polling.cancel()
            self._polling = None

    async def _poll(self, reader: SlotReader) -> None:
        """One request at a time, as an answer can take as long as a batch of the prompt."""
        # A kept connection would hold one of NInfer's few workers, and answers slower than a new one.
        connector = aiohttp.TCPConnector(force_close=True)
        headers = {"Authorization": f"Bearer {self.plan.key}"}
        async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
            while True:
                try:
                    async with session.get(f"{self.plan.url}/slots", raise_for_status=True) as response:
                        body = await response.read()
                    self._from_slots += reader.read(body, time.time())
                except (aiohttp.ClientError, TimeoutError, *UNREADABLE):
                    await asyncio.sleep(_RETRY_SECONDS)
                else:
                    await asyncio.sleep(reader.interval_seconds)


class EngineMonitor:
    """Use it on the event loop, but for `line`. `run` does the work until it is cancelled."""

    def __init__(
        self,
        publish: Callable[[Reading | None], None],
        record: Callable[[RequestRecord], None],
        open_turns: Callable[[], list[TurnReport]],
    ) -> None:
        """`publish` gets None when there is no new reading, but the open turns may have changed."""
        self.progress_count = 0
        """How often an engine has reported progress, for the watchdog."""
        self._publish = publish
        self._record = record
        self._open_turns = open_turns
        self._loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()
        self._stepping = asyncio.Lock()
        self._ledger = RequestLedger(open_turns)
        self._live_turns = LiveTurns(self._ledger.sizes.likely_prompt)
        self._launches: list[_Launch] = []
        """The current launch, after any whose last reports are still to be read."""
        self._last_log: ReportFile | None = None
        self._log_limit = IDLE_LIMIT_BYTES
        self._published = 0.0
        self._replies: ReplyMeter | None = None

    def launched(self, plan: LaunchPlan) -> None:
        self._launches = [*self._launches, _Launch(plan)]
        self._wake.set()

    def line(self, text: str) -> None:
        for launch in self._launches[-1:]:
            if event := launch.read_line(text, time.time()):
                launch.from_lines.append(event)
                if not self._wake.is_set():  # spares the loop a wake-up in the middle of a relay
                    with contextlib.suppress(RuntimeError):  # the loop has closed
                        self._loop.call_soon_threadsafe(self._wake.set)

    def ready(self, served: Served) -> None:
        for launch in self._launches[-1:]:
            launch.tracker = Tracker(served.concurrency)
            self._last_log = launch.log or self._last_log
            self._publish(launch.tracker.read(time.time()))
        self._wake.set()

    def exited(self) -> None:
        for launch in self._launches:
            launch.exited = True
            launch.poll_slots(False)
        self._publish(Reading())
        self.empty_request_log()  # some builds write the replies' token ids there

    async def catch_up(self) -> None:
        try:
            await self._step()
        except Exception:
            log.exception("The engine's last figures could not be read")
        self._wake.set()

    def measure_replies(self, wanted: bool) -> None:
        """Take the live figures from the replies, for an attached server that publishes no counters."""
        self._replies = (self._replies or ReplyMeter()) if wanted else None
        if self._replies:
            self._show_replies(self._replies)
        self._wake.set()

    def follow_turn(self, turn: TurnReport) -> None:
        """Hear of a turn that has just begun or ended."""
        if turn.ended is not None:
            self._ledger.add_turn(turn, self._live_turns.finish(turn))
            if self._replies:
                self._replies.finish(turn)
        self._wake.set()

    def open_requests(self, reading: Reading, engine: Snapshot) -> tuple[OpenRequest, ...]:
        return self._live_turns.describe(time.time(), self._open_turns(), reading, engine)

    @property
    def follows_an_engine(self) -> bool:
        return bool(self._launches)

    def empty_request_log(self) -> None:
        """Have the engine's request log emptied as soon as the engine is idle."""
        self._log_limit = 0
        self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            await asyncio.sleep(_STEP_SECONDS)  # a request that has just arrived is sent first
            self._wake.clear()
            try:
                while await self._step():  # noqa: ASYNC110 (a file cannot be awaited)
                    await asyncio.sleep(_STEP_SECONDS)
                if self._last_log:
                    limit, self._log_limit = self._log_limit, IDLE_LIMIT_BYTES
                    await asyncio.to_thread(self._last_log.empty_beyond, limit)
            except Exception:
                log.exception("The engine's figures could not be read")

    async def close(self) -> None:
        """After `run` has ended: record what is left."""
        self.exited()
        await self._step(final=True)
        if self._last_log:
            await asyncio.to_thread(self._last_log.empty_beyond, 0)

    async def _step(self, *, final: bool = False) -> bool:
        """Read what is new, and say whether there is reason to look again soon."""
        async with self._stepping:
            return await self._read_and_settle(final)

    async def _read_and_settle(self, final: bool) -> bool:
        read_at = time.time()
        news = False
        for launch in self._launches:
            exited = launch.exited
            for event in await launch.read(read_at):
                news = True
                self.progress_count += launch.is_progress(event)
                if launch.tracker and (finished := launch.tracker.feed(event)):
                    self._ledger.add(finished)
            if exited:
                self._launches = [other for other in self._launches if other is not launch]
        for record in self._ledger.settle(read_at, final=final):
            self._record(record)
        is_busy = self._show_replies(self._replies) if self._replies else self._show(news)
        return is_busy or self._ledger.pending

    def _show_replies(self, replies: ReplyMeter) -> bool:
        now = time.time()
        open_turns = self._open_turns()
        reading = replies.read(now, open_turns)
        is_busy = bool(open_turns or reading.decode_tok_s or reading.prefill_tok_s)
        if not is_busy or abs(now - self._published) >= _PUBLISH_SECONDS:
            self._published = now
            self._publish(reading)
        return is_busy

    def _show_turns_alone(self) -> bool:
        """Show turns that wait for the engine to load, or that an attached server has."""
        now = time.time()
        is_busy = bool(self._open_turns())
        if not is_busy or abs(now - self._published) >= _PUBLISH_SECONDS:
            self._published = now
            self._publish(None)
        return is_busy

    def _show(self, news: bool) -> bool:
        launch = self._launches[-1] if self._launches else None
        if launch is None or launch.exited or (tracker := launch.tracker) is None:
            return self._show_turns_alone()
        now, at_gateway = time.time(), len(self._open_turns())
        if not at_gateway:
            tracker.forget_lost(now)
        launch.poll_slots(bool(at_gateway or tracker.working))
        reading = tracker.read(now, at_gateway, self._ledger.likely_totals(tracker.running))
        busy = bool(at_gateway or tracker.working or reading.decode_tok_s or reading.prefill_tok_s)
        if news or not busy or abs(now - self._published) >= _PUBLISH_SECONDS:
            self._published = now
            self._publish(reading)
        return busy
