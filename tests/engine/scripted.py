"""The real supervisor and gateway in the test's loop, with a scripted engine and a clock that can jump."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web
from msgspec import structs

from engine_runner.engine.attempt import LaunchServices
from engine_runner.engine.local import Engine
from engine_runner.engine.questions import engine_session
from engine_runner.engine.state import State
from engine_runner.families.base import LaunchPlan
from engine_runner.families.known import FAMILIES
from engine_runner.gateway.server import Gateway
from engine_runner.library.servable import ModelListing
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.serving import Served, StopRecipe
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.runner.active_machine import ActiveMachine, ShownFeed
from engine_runner.runner.listener import LoopbackListener
from engine_runner.storage.conversation_index import ConversationIndex
from engine_runner.storage.secrets import token_hash
from engine_runner.storage.settings import Settings
from engine_runner.system.paths import Paths
from engine_runner.turns.model_queue import ModelQueue
from engine_runner.turns.pipeline import Pipeline
from engine_runner.turns.turn import OpenTurns

SERVED = Served(family="august", model_id="m", model_name="M", context_tokens=131072, max_output_tokens=99)
OPENING = b'data: {"choices":[{"delta":{"role":"assistant","content":""}}]}\n\n'
WORD = b'data: {"choices":[{"delta":{"content":"pong"}}]}\n\n'
DONE = b"data: [DONE]\n\n"
DIE, SILENCE = "die", "silence"
"""Steps of a script, beside bytes to send, an Event to wait for, and (status, code) to refuse with."""


class _Process:
    pid = None
    cause = None

    def __init__(self, rig):
        self._rig = rig
        self._transports = []
        self.listener = LoopbackListener(self._handle)
        self.exit_code = asyncio.get_running_loop().create_future()

    def die(self):
        if not self.exit_code.done():
            self.exit_code.set_result(1)
        for transport in self._transports:
            transport.close()

    async def interrupt(self, _recipe):
        self.die()

    async def wait_gone(self, _seconds):
        return True

    async def kill(self):
        self.die()
        await self.listener.close()
        return ()

    async def _handle(self, request):
        self._transports.append(request.transport)
        while self._rig.loading == SILENCE:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        if self._rig.loading:
            return web.Response(status=503)
        if request.path == "/health":
            return web.Response(status=self._rig.health)
        if "Authorization" not in request.headers:
            return web.Response(status=401)
        if request.method == "GET":
            return web.json_response({})
        self._rig.deliveries.append(await request.read())
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        for step in self._rig.scripts.pop(0) if self._rig.scripts else [OPENING, WORD, DONE]:
            if isinstance(step, tuple):
                return web.json_response({"error": {"code": step[1]}}, status=step[0])
            if isinstance(step, bytes):
                await response.prepare(request)
                await response.write(step)
            elif step == DIE:
                self.die()
            else:
                await (asyncio.Event() if step == SILENCE else step).wait()
        return response


class Rig:
    def __init__(self, folder, http, monkeypatch):
        self.scripts = []
        """What the engine does with each of the next generations. After them it answers."""
        self.health = 200
        self.loading = False
        """While it is true every request gets a 503, or with SILENCE no answer."""
        self.moves = 0
        self.deliveries = []
        self.processes = []
        self.settings = Settings()
        self._http = http
        self._folder = folder
        self._skipped = 0.0
        loop = asyncio.get_running_loop()
        real_time = loop.time
        monkeypatch.setattr(loop, "time", lambda: real_time() + self._skipped)

        def ignore(*_):
            pass

        async def nothing(*_):
            pass

        async def load_settings():
            return self.settings

        planner = SimpleNamespace(plan=self._plan, confirm=ignore, step_down=ignore)
        watcher = SimpleNamespace(
            launched=ignore, ready=ignore, exited=ignore, catch_up=nothing, progress_count=lambda: self.moves
        )
        index = ConversationIndex(Paths.under(folder))
        services = LaunchServices(
            load_settings, planner, watcher, http, folder / "log", index, nothing, self._spawn
        )
        self.engine = Engine(services, State())
        self.engine.configured, self.engine._expected = True, SERVED
        self.supervisor = self.engine.supervisor
        feed, open_turns = SnapshotFeed(Snapshot(state="stopped")), OpenTurns()
        models = SimpleNamespace(listing=ModelListing(), wait_for_switch=nothing, wait_for_listing=nothing)
        machine = ActiveMachine(feed, ShownFeed(feed), self.engine)
        queue = ModelQueue(self.engine, models, open_turns)
        turns = Pipeline(machine, self.engine, queue, open_turns, lambda: self.settings, feed)
        gateway = Gateway(machine, turns.answer, lambda: self.settings, lambda: feed.snapshot)
        gateway.accepted_hash = token_hash("token")
        self.listener = LoopbackListener(gateway.handle)

    def configure(self, **settings):
        self.settings = structs.replace(self.settings, **settings)

    def open(self, prompt="Say pong", path="/v1/chat/completions", method="POST"):
        url = f"http://127.0.0.1:{self.listener.port}{path}"
        return self._http.request(method, url, data=json.dumps(prompt), headers={"x-api-key": "token"})

    async def ask(self, *arguments):
        async with self.open(*arguments) as reply:
            return reply.status, await reply.read()

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.005)

    def jump(self, seconds):
        self._skipped += seconds

    async def pass_time(self, seconds):
        """A second at a time, and slowly enough for a health check to be answered well within its limit."""
        for _ in range(seconds):
            self.jump(1)
            for _ in range(20):
                await asyncio.sleep(0)

    def _plan(self, _settings, _caller, port):
        return LaunchPlan(
            (str(port),), {}, self._folder, port, "key", SERVED, FAMILIES["august"], StopRecipe()
        )

    async def _spawn(self, argv, *_):
        self.health = 200
        self.processes.append(process := _Process(self))
        await process.listener.listen(int(argv[0]))
        return process


@asynccontextmanager
async def serving_rig(folder, monkeypatch):
    async with engine_session() as http:
        rig = Rig(folder, http, monkeypatch)
        await rig.listener.listen(0)
        await rig.engine.start()
        try:
            yield rig
        finally:
            await rig.supervisor.close()
            await rig.listener.close()
