"""The real pipeline on a simulated clock, in front of the stand-in's caches at a real engine's speeds."""

import asyncio
import contextlib
import json
import selectors
from dataclasses import dataclass, field
from types import SimpleNamespace

from engine_runner.gateway.delivery import Delivery, ReplyHead, TokenCounts
from engine_runner.gateway.reading import read_request
from engine_runner.gateway.recipients import Nobody
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.findings import Findings
from engine_runner.protocol.request import CHAT, WARM
from engine_runner.protocol.serving import Served
from engine_runner.storage.settings import Settings
from engine_runner.turns.pipeline import Pipeline
from engine_runner.turns.turn import OpenTurns
from tests.standin.serve.hybrid_cache import HybridCache
from tests.standin.serve.prefix_cache import LaneCache, count_prompt
from tests.standin.serve.records import Message, Turn

READ_TOK_S, WRITE_TOK_S, CHUNK, POOL = 2200, 140, 512, 114_688
ONE_CANCEL = CHUNK / READ_TOK_S
"""An engine notices that a request was dropped only between two chunks of its prompt."""
_OK = ReplyHead(200, {}, is_stream=True, length=None, engine_id=None)


class _Jumping(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for ever"
        self.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = _Jumping()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now

    def run_in_executor(self, _executor, work, *arguments):
        done = self.create_future()
        done.set_result(work(*arguments))
        return done


def simulate(coroutine):
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(coroutine)


def now():
    return asyncio.get_running_loop().time()


@dataclass
class Job:
    turn: Turn
    is_ours: bool
    reply_tokens: int
    dropped: bool = False
    cached: int = 0
    read: int = 0
    task: asyncio.Task | None = field(default_factory=asyncio.current_task)
    """That of the turn which sent it."""
    first_token: asyncio.Event = field(default_factory=asyncio.Event)


class _Engine:
    """As the pipeline sees the supervisor, the active machine and the queue for a model."""

    is_this_computer, is_another_runner = True, False
    waiting = True
    """As a request's watch: it waits for the engine, and not for its client."""

    def __init__(self, family, lanes, host_mib):
        self.served = Served(
            model_id="m",
            model_name="M",
            family=family,
            context_tokens=POOL,
            max_output_tokens=8192,
            concurrency=lanes,
        )
        self.state = SimpleNamespace(phase="ready", starts_cold=False)
        self.jobs, self.tasks, self.wakes, self._listeners, self._launch = [], [], 0, [], 0
        self.supervisor = SimpleNamespace(listen=self._listeners.append, launch=None)
        self.saving = None
        self._options = {"max-concurrency": lanes, "max-context": POOL, "host-cache-mib": host_mib}
        self.has_new_job = asyncio.Event()
        self._free = asyncio.Semaphore(lanes)

    def restart(self):
        self._launch += 1
        self._cache = (LaneCache if self.served.family == "august" else HybridCache)(self._options, POOL)
        self.supervisor.launch = SimpleNamespace(
            saving=None, plan=SimpleNamespace(cache_file=None, notices=())
        )
        for listener in self._listeners:
            listener()

    def wake(self):
        self.wakes += 1

    def direct(self):
        return Lease("", "", self.served, watch=self, launch=self._launch)

    @contextlib.asynccontextmanager
    async def acquire(self):
        yield self.direct()

    acquire_in_background = acquire

    async def wait_for_model(self, _turn):
        pass

    def is_served(self, *_):
        return True

    def turn_ended(self, _turn):
        pass

    async def run(self, job):
        async with self._free:
            if job.dropped:
                return
            cache = self._cache
            while not (found := cache.admit(job.turn)):  # noqa: ASYNC110 (until the pool has room)
                await asyncio.sleep(0.01)
            job.cached = found[0]
            while not job.dropped and (left := job.turn.prompt_tokens - job.cached - job.read):
                await asyncio.sleep(min(CHUNK, left) / READ_TOK_S)
                job.read += min(CHUNK, left)
            if not job.dropped:
                cache.prefilled(job.turn)
                job.first_token.set()
            for _ in range(0, min(job.reply_tokens, job.turn.max_tokens) - 1, 20):
                await asyncio.sleep(0 if job.dropped else 20 / WRITE_TOK_S)
            is_whole = job.turn.max_tokens >= job.reply_tokens
            reply = Message("assistant", "Done." if is_whole else "", reasoning="Hm." if is_whole else "H")
            cache.release(job.turn, None if job.dropped else reply, job.cached + job.read)


class _Relay:
    pace = None

    def __init__(self, _authorities, lease, _recipient, _make_guard, on_progress):
        self._engine, self._on_progress = lease.watch, on_progress

    async def deliver(self, request, body):
        fields = json.loads(body)
        messages = [
            Message(each["role"], each["content"], reasoning=each.get("reasoning_content", ""))
            for each in fields["messages"]
        ]
        limit, keeps = fields["max_tokens"], fields.get("preserve_thinking", True)
        turn = Turn("chat", "m", True, messages, {}, "auto", limit, True, True, None, keeps, {}, "messages")
        turn.prompt_tokens = count_prompt(turn)
        job = self._job = Job(turn, request.is_own, fields.get("reply_tokens", 60))
        self._engine.jobs.append(job)
        self._engine.has_new_job.set()
        self._engine.tasks.append(running := asyncio.create_task(self._engine.run(job)))
        self._running = running
        self._on_progress(_OK, Findings(), None)
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            return Delivery("abandoned", _OK, findings=Findings(answering=job.first_token.is_set()))
        counts = TokenCounts(prompt=turn.prompt_tokens, cached=job.cached)
        findings = Findings(
            answering=True, calls_tool=fields.get("calls_tool", False), error_code=fields.get("spoiled_with")
        )
        return Delivery("answered", _OK, findings=findings, counts=counts)

    async def read_to_end(self):
        await asyncio.shield(self._running)
        return True

    def close(self):
        self._job.dropped = not self._running.done()


def replace_relay(monkeypatch):
    monkeypatch.setattr("engine_runner.turns.pipeline.Relay", _Relay)


class Desk:
    """One runner and its engine. Make it inside `simulate`, after `replace_relay`."""

    def __init__(self, family="august", lanes=1, *, keep_warm=True, host_mib=8192):
        self.engine = engine = _Engine(family, lanes, host_mib)
        settings, self.reports, open_turns = Settings(keep_warm=keep_warm), [], OpenTurns()
        open_turns.listen(lambda report: report.ended and self.reports.append(report))
        self.pipeline = Pipeline(engine, engine, engine, open_turns, lambda: settings, None)
        self.open_turns = open_turns
        self._leaving = []
        engine.restart()

    @property
    def warm_ups(self):
        return [job for job in self.engine.jobs if job.is_ours and job.turn.max_tokens == 1]

    async def post(self, fields, route=CHAT, client="agent", **headers):
        body = json.dumps(fields).encode()
        request = read_request(route, {"User-Agent": client} | headers, body, generates=route == CHAT)
        await self.pipeline.answer(request, Nobody())

    async def ask(self, fields, *, leave_after=None, leave_in_answer=None):
        """The seconds until the first token; None if the client left before."""
        began, earlier = now(), len(self.engine.jobs)
        asking = asyncio.create_task(self.post(fields))
        self._leaving.append(asking)
        try:
            async with asyncio.timeout(leave_after):
                while not (own := [job for job in self.engine.jobs[earlier:] if job.task is asking]):
                    self.engine.has_new_job.clear()
                    await self.engine.has_new_job.wait()
                await own[0].first_token.wait()
        except TimeoutError:
            asking.cancel()
            return None
        waited = now() - began
        await asyncio.wait([asking], timeout=leave_in_answer)
        asking.cancel()
        return waited


class Talk:
    """A conversation as a client holds it."""

    def __init__(self, desk, name, tokens=30_000, *, has_id=True, sends_thinking=True, head=None, **own):
        self.desk, self.name, self._sends_thinking = desk, name, sends_thinking
        self._asides = 0
        self._own = (
            {"ninfer_tray": {"session": name, "kind": "main", "project": name} | own} if has_id else {}
        )
        self.messages = [{"role": "system", "content": (head or name).ljust(4 * tokens, ".")}]

    def fields(self, **more):
        tools = [{"type": "function", "function": {"name": "read"}}]
        keeps = {"preserve_thinking": True} if self._sends_thinking else {}
        return (
            {"model": "m", "messages": self.messages, "tools": tools, "max_tokens": 4000}
            | keeps
            | self._own
            | more
        )

    def _add(self, role, text, **more):
        self.messages = [*self.messages, {"role": role, "content": text, **more}]

    def _add_reply(self, text):
        self._add("assistant", text, **({"reasoning_content": "Hm."} if self._sends_thinking else {}))

    def _add_question(self):
        self._add("user", f"{self.name} {len(self.messages)}".ljust(400, "."))

    async def turn(self, **more):
        self._add_question()
        waited = await self.desk.ask(self.fields(**more))
        self._add_reply("Done.")
        return waited

    async def cancelled_answer(self, *, reply_tokens=3000, keeps_part=True):
        self._add_question()
        waited = await self.desk.ask(self.fields(reply_tokens=reply_tokens), leave_in_answer=0.5)
        if keeps_part:
            self._add_reply("Do")
        return waited

    async def cancelled_prompt(self, seconds):
        self._add_question()
        await self.desk.ask(self.fields(reply_tokens=3000), leave_after=seconds, leave_in_answer=0)

    async def title(self):
        title = [{"role": "user", "content": f"A title for {self.name} {len(self.messages)}".ljust(800, ".")}]
        own = {"ninfer_tray": {"session": self.name, "kind": "side"}} if self._own else {}
        return await self.desk.ask({"model": "m", "messages": title, "max_tokens": 20} | own)

    async def aside(self, *, again=False, **more):
        self._asides += not again
        question = {"role": "user", "content": f"<btw> What is number {self._asides}?"}
        return await self.desk.ask(self.fields(messages=[*self.messages, question], **more))

    async def type(self):
        await self.desk.post({"session": self.name}, WARM)

    async def open(self):
        own = {"session": self.name, "kind": "main", "opening": True}
        await self.desk.post(
            self.fields(messages=[*self.messages, {"role": "user", "content": "-"}], ninfer_tray=own)
        )
