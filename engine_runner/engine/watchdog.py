"""Watches a ready engine for signs of life. It hardly ever generates, since that evicts the cache."""

import asyncio
import contextlib
import math
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import aiohttp
import msgspec
from msgspec import Struct

from engine_runner.families.known import FAMILIES
from engine_runner.families.saving import Saver
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.request import Request
from engine_runner.protocol.serving import Served
from engine_runner.system.accepting import is_our_shortage
from engine_runner.system.background import wait_at_most

BAD_CHECKS = 2
FAILED_REQUESTS = 5
"""Different ones, with no output in between. One bad request may be sent again and again."""
LONGEST_SILENCE_SECONDS = 60.0
LONGEST_STEP_SECONDS = 25.0
"""More time than this between two checks was not the engine's: the machine slept."""
_LEAST_BYTES_PER_TOKEN = 3
_BUSY_CODES = ("request_queue_timeout", "server_overloaded", "model_loading")
_ABOUT_THE_REQUEST = re.compile(
    r"(image|audio) input is not supported|Failed to parse (messages|tools)|Jinja"
)
"""llama-server gives these a 500."""
_HINT = "See `ninfer-tray logs`. If it keeps happening, update the driver or try another build."
Health = Literal["ok", "failing", "closed", "silent"]
Fault = Literal["request", "busy", "unexplained", "engine"]
"""Whose an error is: the request's own, a full queue's, nobody's in particular, or the whole engine's."""
_CHECK_SECONDS = 10.0
_RECHECK_SECONDS = 1.0
_ANSWER_SECONDS = 10.0


@dataclass(frozen=True)
class Symptoms:
    """Everything that has looked wrong since the engine last made progress."""

    stalled_seconds: float = 0
    prompt_seconds: float = 0
    """The most time that any of the prompts which waited meanwhile could need."""
    silent_seconds: float = 0
    bad_checks: int = 0
    health: Health = "ok"
    failed_requests: frozenset[int] = frozenset()
    unavailable: bool = False


class _Error(Struct):
    code: str | int | None = None
    message: str | None = None


class _Reply(Struct):
    error: _Error | None = None
    response: "_Reply | None" = None


def prompt_seconds(served: Served, request_bytes: int) -> float:
    """How long the engine may read this prompt without a sign of life."""
    tokens = min(request_bytes / _LEAST_BYTES_PER_TOKEN, served.context_tokens)
    return FAMILIES[served.family].silent_seconds(tokens)


def fault_of(reply: bytes, status: int | None) -> Fault:
    """An error inside a stream has no status."""
    try:
        decoded = msgspec.json.decode(reply, type=_Reply)
    except UNREADABLE:
        decoded = _Reply()
    error = (decoded.response or decoded).error or _Error()
    status = status or (error.code if isinstance(error.code, int) else 500)
    # Anthropic's errors have no code.
    message = error.message or ""
    if status < 500 or _ABOUT_THE_REQUEST.search(message):
        return "request"
    if error.code in _BUSY_CODES or "waiting for admission" in message:
        return "busy"
    if error.code == "service_unavailable" or message == "inference engine is unavailable":
        return "engine"
    return "unexplained"


def after_check(symptoms: Symptoms, seconds: float, health: Health, waiting: list[float]) -> Symptoms:
    """`seconds` have passed with no progress. `waiting` has the `prompt_seconds` of each open request."""
    seconds = min(seconds, LONGEST_STEP_SECONDS)
    return replace(
        symptoms,
        # It adds up across requests, since each may give up in the queue long before the limit.
        stalled_seconds=symptoms.stalled_seconds + (seconds if waiting else 0),
        prompt_seconds=max([symptoms.prompt_seconds, *waiting]),
        silent_seconds=symptoms.silent_seconds + seconds if health == "silent" else 0,
        bad_checks=symptoms.bad_checks + 1 if health in ("failing", "closed") else 0,
        health=health,
    )


def after_error(symptoms: Symptoms, fault: Fault, request: int) -> Symptoms:
    """`request` tells one request's body from another's."""
    if fault == "unexplained":
        return replace(symptoms, failed_requests=symptoms.failed_requests | {request})
    return replace(symptoms, unavailable=True) if fault == "engine" else symptoms


def cause_of_death(symptoms: Symptoms, stall_seconds: float) -> Problem | None:
    if symptoms.unavailable:
        return Problem(Code.ENGINE_UNAVAILABLE, "The engine said that it can no longer generate.", _HINT)
    if len(symptoms.failed_requests) >= FAILED_REQUESTS:
        title = f"The engine failed {FAILED_REQUESTS} different requests in a row."
        return Problem(Code.ENGINE_REFUSING, title, _HINT)
    if symptoms.bad_checks >= BAD_CHECKS:
        what = "closed its port" if symptoms.health == "closed" else "failed its health check"
        return Problem(Code.ENGINE_UNHEALTHY, f"The engine {what}.", _HINT)
    if symptoms.silent_seconds >= min(stall_seconds, LONGEST_SILENCE_SECONDS):
        title = f"The engine answered nothing for {math.floor(symptoms.silent_seconds)} s."
        return Problem(Code.ENGINE_FROZEN, title, _HINT)
    if symptoms.stalled_seconds >= stall_seconds + symptoms.prompt_seconds:
        title = f"Requests waited {math.floor(symptoms.stalled_seconds)} s while the engine made no progress."
        return Problem(
            Code.ENGINE_STALLED, title, f"{_HINT} If it is only slow, raise the setting stall_seconds."
        )
    return None


class Watchdog:
    """`died` is called at most once. Use it on the event loop."""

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
        self._turns: set[WatchedRequest] = set()
        self._pending_checks: list[asyncio.Future[None]] = []
        self._hurry = asyncio.Event()
        self._cause: asyncio.Future[Problem | None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._run())

    @contextlib.contextmanager
    def watching(self, served: Served, saver: Saver | None) -> Iterator["WatchedRequest"]:
        turn = WatchedRequest(self, served, saver)
        self._turns.add(turn)
        try:
            yield turn
        finally:
            self._turns.remove(turn)

    def saw_output(self) -> None:
        self._outputs += 1
        self._symptoms = Symptoms()

    async def saw_error(self, fault: Fault, request: int) -> None:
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
            self._pending_checks.append(doubt := asyncio.get_running_loop().create_future())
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
        _settle(self._pending_checks)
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
            pause = (
                _CHECK_SECONDS
                if self._symptoms.health == "ok" and not self._pending_checks
                else _RECHECK_SECONDS
            )
            await wait_at_most(min(pause, self._stall_seconds / 4), self._hurry)
            self._hurry.clear()
            doubts = list(self._pending_checks)
            health = await self._probe()
            before, progress, seconds, then = progress, self._progress(), clock() - then, clock()
            if progress != before:
                self._symptoms, seconds = Symptoms(), 0
            waiting = [turn.prompt_seconds for turn in self._turns if turn.waiting and turn.generates]
            self._judge(after_check(self._symptoms, seconds, health, waiting))
            if health == "ok":
                _settle(doubts)
                self._pending_checks = [doubt for doubt in self._pending_checks if not doubt.done()]
            else:
                await asyncio.sleep(_RECHECK_SECONDS / 2)  # or many doubts at once would hurry it to death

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
        self.generates, body = True, request.body
        self._body = body
        self.prompt_seconds = prompt_seconds(self._served, len(body))
        if self._saver:
            self._conversation = await self._saver.conversation_of(request.headers, body)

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


def _settle(doubts: list[asyncio.Future[None]]) -> None:
    for doubt in doubts:
        if not doubt.done():
            doubt.set_result(None)
