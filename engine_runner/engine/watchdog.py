"""Watches a ready engine for signs of life, since an engine can be dead while its process lives.

It asks for /health at intervals, and hears from each request of its output and its errors. `symptoms` judges
what it has seen. It hardly ever asks for a generation, because that would evict the cache.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator

import aiohttp

from engine_runner.engine.symptoms import (
    FAILED_REQUESTS,
    Fault,
    Health,
    Symptoms,
    after_check,
    after_error,
    cause_of_death,
    fault_of,
    prompt_seconds,
)
from engine_runner.families.saving import Saver
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.request import Request
from engine_runner.protocol.serving import Served
from engine_runner.system.accepting import is_our_shortage
from engine_runner.system.background import wait_at_most

_CHECK_SECONDS = 10.0
_RECHECK_SECONDS = 1.0
_ANSWER_SECONDS = 10.0


class Watchdog:
    """Watches one launch, and calls `died` at most once. Use it on the event loop."""

    def __init__(
        self,
        http: aiohttp.ClientSession,
        url: str,
        stall_seconds: float,
        progress_count: Callable[[], int],
        died: Callable[[Problem], None],
        generates: Callable[[], Awaitable[bool]],
    ) -> None:
        """`generates` asks for one token, with a request that is known to be good."""
        self._generates = generates
        self.dismissed = False
        """The engine takes no more requests, because it is dead or is being stopped."""
        self._http = http
        self._url = url
        self._stall_seconds = stall_seconds
        self._progress_count = progress_count
        self._died = died
        self._symptoms = Symptoms()
        self._outputs = 0
        self._requests: set[WatchedRequest] = set()
        self._pending_checks: list[asyncio.Future[None]] = []
        self._hurry = asyncio.Event()
        self._cause: asyncio.Future[Problem | None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._run())

    @contextlib.contextmanager
    def watching(self, served: Served, saver: Saver | None) -> Iterator["WatchedRequest"]:
        """Follow one request for as long as it has its lease."""
        request = WatchedRequest(self, served, saver)
        self._requests.add(request)
        try:
            yield request
        finally:
            self._requests.remove(request)

    def saw_output(self) -> None:
        self._outputs += 1
        self._symptoms = Symptoms()

    async def saw_error(self, fault: Fault, request: int) -> None:
        """Count an error. Before many failed requests mean death, a good one of ours must fail too."""
        failed = after_error(self._symptoms, fault, request).failed_requests
        if fault == "unexplained" and len(failed) >= FAILED_REQUESTS and await self._generates():
            self.saw_output()  # so the requests were at fault
        else:
            self._judge(after_error(self._symptoms, fault, request))

    def check_now(self) -> None:
        self._hurry.set()

    async def verdict(self) -> None:
        """Wait until a new check has found the engine well, or until it is dismissed."""
        if not self.dismissed:
            check = asyncio.get_running_loop().create_future()
            self._pending_checks.append(check)
            self.check_now()
            await check

    def conclude(self, cause: Problem | None) -> None:
        """Say why the engine went, to the requests that wait to know. None if it was told to."""
        if not self._cause.done():
            self._cause.set_result(cause)

    async def crash(self) -> Problem | None:
        """Wait for a verdict, and then for the cause if the engine has crashed."""
        await self.verdict()
        return await asyncio.shield(self._cause) if self.dismissed else None

    def dismiss(self, *, cut: bool) -> None:
        """Take the engine for gone. With `cut` its requests are dropped; else they read what it sent."""
        self.dismissed = True
        _settle(self._pending_checks)
        for request in self._requests if cut else ():
            if request.on_cut:
                request.on_cut()

    def close(self) -> None:
        self._task.cancel()
        self.dismiss(cut=False)

    async def _run(self) -> None:
        clock = asyncio.get_running_loop().time
        checked_at = clock()
        progress = self._progress()
        while True:
            await self._wait_for_next_check()
            answered_by_this_check = list(self._pending_checks)
            health = await self._probe()
            idle_seconds = clock() - checked_at
            checked_at = clock()
            if self._progress() != progress:
                progress = self._progress()
                self._symptoms = Symptoms()
                idle_seconds = 0
            waiting = [each.prompt_seconds for each in self._requests if each.waiting and each.generates]
            self._judge(after_check(self._symptoms, idle_seconds, health, waiting))
            if health == "ok":
                _settle(answered_by_this_check)
                self._pending_checks = [check for check in self._pending_checks if not check.done()]
            else:
                await asyncio.sleep(_RECHECK_SECONDS / 2)  # or many requests at once would hurry it to death

    async def _wait_for_next_check(self) -> None:
        is_calm = self._symptoms.health == "ok" and not self._pending_checks
        seconds = _CHECK_SECONDS if is_calm else _RECHECK_SECONDS
        await wait_at_most(min(seconds, self._stall_seconds / 4), self._hurry)
        self._hurry.clear()

    def _progress(self) -> tuple[int, int]:
        return self._outputs, self._progress_count()

    async def _probe(self) -> Health:
        limit = aiohttp.ClientTimeout(total=min(_ANSWER_SECONDS, self._stall_seconds / 2))
        try:
            async with self._http.get(f"{self._url}/health", timeout=limit) as reply:
                return "failing" if reply.status >= 500 else "ok"
        except TimeoutError:
            return "silent"
        except aiohttp.ClientError as error:
            return "ok" if is_our_shortage(error) else "closed"

    def _judge(self, symptoms: Symptoms) -> None:
        self._symptoms = symptoms
        if not self._task.cancelling() and (cause := cause_of_death(symptoms, self._stall_seconds)):
            self._task.cancel()
            self._died(cause)
            self.dismiss(cut=True)


class WatchedRequest:
    """One request's `TurnWatch`."""

    def __init__(self, watchdog: Watchdog, served: Served, saver: Saver | None) -> None:
        self.on_cut: Callable[[], None] | None = None
        self.waiting = False
        self.generates = False
        self.is_answered = False
        self.prompt_seconds = 0.0
        self._watchdog = watchdog
        self._served = served
        self._saver = saver
        self._body = b""
        self._conversation: str | None = None

    async def generating(self, request: Request) -> None:
        self.generates = True
        self._body = request.body
        self.prompt_seconds = prompt_seconds(self._served, request.size)
        if self._saver:
            self._conversation = await self._saver.conversation_of(request.headers, request.body)

    def output(self) -> None:
        if self.generates:  # a hung engine can still list its model
            self._watchdog.saw_output()
            if self._saver and self._conversation:
                self._saver.changed(self._conversation)

    def answered(self) -> None:
        self.is_answered = self.generates

    async def refused(self, error: bytes, status: int | None) -> bool:
        fault = fault_of(error, status)
        if fault in ("request", "busy"):
            return False
        await self._watchdog.saw_error(fault, hash(self._body))
        await self._watchdog.verdict()
        return self._watchdog.dismissed

    async def broke(self) -> Problem | None:
        return await self._watchdog.crash()


def _settle(checks: list[asyncio.Future[None]]) -> None:
    for check in checks:
        if not check.done():
            check.set_result(None)
