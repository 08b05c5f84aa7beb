"""Watches a ready engine for signs of life. It never generates, which would evict the prompt cache."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping

import aiohttp

from engine_runner.families.saving import Keeper
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.serving import Served
from engine_runner.supervisor.vitals import (
    Fault,
    Health,
    Vitals,
    after_check,
    after_error,
    cause_of_death,
    fault_of,
    prompt_seconds,
)

_CHECK_SECONDS = 10.0
_RECHECK_SECONDS = 1.0
_ANSWER_SECONDS = 10.0


class Watchdog:
    """`died` is called at most once. Use it on the event loop."""

    def __init__(
        self,
        http: aiohttp.ClientSession,
        url: str,
        stall_seconds: float,
        movements: Callable[[], int],
        died: Callable[[Problem], None],
    ) -> None:
        self.dismissed = False
        """The engine takes no more requests, because it is dead or is being stopped."""
        self._http = http
        self._url = url
        self._stall_seconds = stall_seconds
        self._movements = movements
        self._died = died
        self._vitals = Vitals()
        self._outputs = 0
        self._turns: set[Turn] = set()
        self._doubts: list[asyncio.Future[None]] = []
        self._hurry = asyncio.Event()
        self._cause: asyncio.Future[Problem | None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._run())

    @contextlib.contextmanager
    def watching(self, served: Served, keeper: Keeper | None) -> Iterator["Turn"]:
        turn = Turn(self, served, keeper)
        self._turns.add(turn)
        try:
            yield turn
        finally:
            self._turns.remove(turn)

    def saw_output(self) -> None:
        self._outputs += 1
        self._vitals = Vitals()

    def saw_error(self, fault: Fault, request: int) -> None:
        self._judge(after_error(self._vitals, fault, request))

    def check_now(self) -> None:
        self._hurry.set()

    async def verdict(self) -> None:
        """Wait until a new check has found the engine well, or until it is dismissed."""
        if not self.dismissed:
            self._doubts.append(doubt := asyncio.get_running_loop().create_future())
            self.check_now()
            await doubt

    def conclude(self, cause: Problem | None) -> None:
        """Why the engine went; None if it was told to."""
        if not self._cause.done():
            self._cause.set_result(cause)

    async def crash(self) -> Problem | None:
        """Wait for a verdict, and then for the cause if the engine has crashed."""
        await self.verdict()
        return await asyncio.shield(self._cause) if self.dismissed else None

    def dismiss(self, *, cut: bool) -> None:
        """With `cut`, running requests are dropped. Otherwise they read what the engine has still sent."""
        self.dismissed = True
        _settle(self._doubts)
        for turn in self._turns if cut else ():
            if turn.on_cut:
                turn.on_cut()

    def close(self) -> None:
        self._task.cancel()
        self.dismiss(cut=False)

    async def _run(self) -> None:
        clock = asyncio.get_running_loop().time
        then, progress = clock(), self._progress()
        while True:
            pause = _CHECK_SECONDS if self._vitals.health == "ok" and not self._doubts else _RECHECK_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(pause, self._stall_seconds / 4)):
                    await self._hurry.wait()
            self._hurry.clear()
            doubts = list(self._doubts)
            health = await self._probe()
            before, progress, seconds, then = progress, self._progress(), clock() - then, clock()
            if progress != before:
                self._vitals, seconds = Vitals(), 0
            waiting = [turn.prompt_seconds for turn in self._turns if turn.waiting and turn.generates]
            self._judge(after_check(self._vitals, seconds, health, waiting))
            if health == "ok":
                _settle(doubts)
                self._doubts = [doubt for doubt in self._doubts if not doubt.done()]
            else:
                await asyncio.sleep(_RECHECK_SECONDS / 2)  # or many doubts at once would hurry it to death

    def _progress(self) -> tuple[int, int]:
        return self._outputs, self._movements()

    async def _probe(self) -> Health:
        limit = aiohttp.ClientTimeout(total=min(_ANSWER_SECONDS, self._stall_seconds / 2))
        try:
            async with self._http.get(f"{self._url}/health", timeout=limit) as reply:
                return "failing" if reply.status >= 500 else "ok"
        except TimeoutError:
            return "silent"
        except aiohttp.ClientError:
            return "closed"

    def _judge(self, vitals: Vitals) -> None:
        self._vitals = vitals
        if not self._task.cancelling() and (cause := cause_of_death(vitals, self._stall_seconds)):
            self._task.cancel()
            self._died(cause)
            self.dismiss(cut=True)


class Turn:
    """One request's `TurnWatch`."""

    def __init__(self, watchdog: Watchdog, served: Served, keeper: Keeper | None) -> None:
        self.on_cut: Callable[[], None] | None = None
        self.waiting = False
        self.generates = False
        self.is_answered = False
        self.prompt_seconds = 0.0
        self._watchdog = watchdog
        self._served = served
        self._keeper = keeper
        self._body = b""
        self._conversation: str | None = None

    async def generating(self, headers: Mapping[str, str], body: bytes) -> None:
        self.generates, self._body = True, body
        self.prompt_seconds = prompt_seconds(self._served, len(body))
        if self._keeper:
            self._conversation = await self._keeper.conversation_of(headers, body)

    def output(self) -> None:
        if self.generates:  # a hung engine can still list its model
            self._watchdog.saw_output()
            if self._keeper and self._conversation:
                self._keeper.changed(self._conversation)

    def answered(self) -> None:
        self.is_answered = self.generates

    async def refused(self, error: bytes, status: int | None) -> bool:
        fault = fault_of(error, status)
        if fault in ("request", "busy"):
            return False
        self._watchdog.saw_error(fault, hash(self._body))
        await self._watchdog.verdict()
        return self._watchdog.dismissed

    async def broke(self) -> Problem | None:
        return await self._watchdog.crash()


def _settle(doubts: list[asyncio.Future[None]]) -> None:
    for doubt in doubts:
        if not doubt.done():
            doubt.set_result(None)
