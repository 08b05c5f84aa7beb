"""The connections that fill one partial file."""

import re
import threading
import time
from dataclasses import dataclass

import httpx

from engine_runner.download.disk import require_room
from engine_runner.download.partial import Download, PartialFile, Span, gaps, length, merged
from engine_runner.download.web import Web, asked_pause, describe, unreachable
from engine_runner.formats.units import format_duration

MAX_CONNECTIONS = 8
_TRIAL_SECONDS = 0.6
_WORTHWHILE_GAIN = 1.2
_FIRST_REST_SECONDS = 2.0
_LONGEST_REST_SECONDS = 60.0
_MIB = 1024 * 1024
_SMALLEST_RANGE, _LARGEST_RANGE = 4 * _MIB, 128 * _MIB
_SECONDS_A_RANGE = 2.0
_TRICKLE_BYTES = 1024
_UNKNOWN_END = 2**62
_CONTENT_RANGE = re.compile(r"bytes[ =](?:(\d{1,18})-\d+|\*)/(\d{1,18}|\*)", re.IGNORECASE)


# How many connections to use, how fast to read, and how long to wait. Pure, given the time.


class Ramp:
    """Doubles the connections while that raises throughput, and takes back a step that did not.

    A link's speed changes, so it tries again after a rest that grows each time.
    """

    def __init__(self, now: float, received: int = 0) -> None:
        self.connections = 1
        self._since, self._received = now, received
        self._before: tuple[int, float] | None = None
        self._rest = _FIRST_REST_SECONDS
        self._wait = _TRIAL_SECONDS

    def observe(self, now: float, received: int) -> None:
        if now - self._since < self._wait:
            return
        speed = (received - self._received) / (now - self._since)
        if self._before and speed < self._before[1] * _WORTHWHILE_GAIN:
            self.retreat(now, received, self._before[0])
            return
        self._since, self._received, self._before = now, received, None
        if speed > 0 and self.connections < MAX_CONNECTIONS:
            self._before = (self.connections, speed)
            self.connections = min(self.connections * 2, MAX_CONNECTIONS)
            self._wait = _TRIAL_SECONDS

    def retreat(self, now: float, received: int, connections: int) -> None:
        self.connections = max(1, connections)
        self._since, self._received, self._before = now, received, None
        self._wait = self._rest
        self._rest = min(self._rest * 2, _LONGEST_REST_SECONDS)


class RateCap:
    def __init__(self, bytes_per_second: float) -> None:
        self._rate = bytes_per_second
        self._paid_until = 0.0

    def delay(self, now: float, count: int) -> float:
        """How long to wait after reading `count` bytes. Idle time earns a tenth of a second at most."""
        self._paid_until = max(self._paid_until, now - 0.1) + count / self._rate
        return max(0.0, self._paid_until - now)


class SizeChanged(Exception):
    def __init__(self, size: int) -> None:
        self.size = size


@dataclass
class _Setback(Exception):
    """A request failed in a way that another may not."""

    cause: str
    wait: float | None = None


class Transfer:
    """Connections take the earliest missing range, so hashing can follow close behind them.

    A `plain` transfer has one connection and asks for a range only to resume.
    """

    def __init__(self, task: Download, file: PartialFile, web: Web, *, plain: bool) -> None:
        self.error: Exception | None = None
        self.used_ranges = bool(file.held)
        self.waiting = False
        self._task, self._file, self._web, self._plain = task, file, web, plain
        self._address = task.url
        self._ranges_work = False
        self._from_the_start = False
        """The server's answers to ranges are of no use, so each request reads past what is held."""
        self._cap = RateCap(task.bytes_per_second) if task.bytes_per_second else None
        self._ramp = Ramp(time.monotonic(), file.done)
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._claims: list[Span] = []
        self._running = 0
        self._failures = 0
        self._not_before = 0.0

    def steer(self) -> None:
        """Open as many connections as pay. Call it often."""
        with self._lock:
            if self._parallel():
                self._ramp.observe(time.monotonic(), self._file.done)
            while self._running < self._wanted() and not self._over.is_set() and self._unclaimed():
                self._running += 1
                threading.Thread(target=self._connection, daemon=True).start()

    def end(self) -> None:
        self._over.set()

    def _parallel(self) -> bool:
        return bool(self._ranges_work and not self._plain and self._file.size)

    def _wanted(self) -> int:
        return self._ramp.connections if self._parallel() else 1

    def _unclaimed(self) -> list[Span]:
        size = self._file.size
        return gaps(merged([*self._file.held, *self._claims]), 0, _UNKNOWN_END if size is None else size)

    def _claim(self, speed: float) -> Span | None:
        """The next range for a connection, or None when it should close."""
        with self._lock:
            free = self._unclaimed()
            if not free or self._running > self._wanted() or self._over.is_set():
                self._running -= 1
                return None
            start, end = free[0]
            if not self._plain:
                share = min(int(speed * _SECONDS_A_RANGE), length(free) // self._running, _LARGEST_RANGE)
                end = min(end, start + max(share, _SMALLEST_RANGE))
            self._claims.append((start, end))
            return start, end

    def _connection(self) -> None:
        speed = 0.0
        try:
            while claim := self._claim(speed):
                self._over.wait(max(0.0, self._not_before - time.monotonic()))
                self.waiting = False
                began, before = time.monotonic(), self._file.done
                try:
                    speed = self._request(claim) / max(time.monotonic() - began, 0.001)
                except httpx.HTTPError as error:
                    self._set_back(_Setback(describe(error)), advanced=self._file.done > before)
                except _Setback as setback:
                    self._set_back(setback, advanced=self._file.done > before)
                finally:
                    with self._lock:
                        self._claims.remove(claim)
        except Exception as error:
            if not self._over.is_set():
                self.error = error
                self._over.set()

    def _set_back(self, setback: _Setback, *, advanced: bool) -> None:
        patience, now = self._task.patience, time.monotonic()
        if setback.wait and setback.wait > patience.longest_retry_after:
            raise unreachable(
                self._task.url, f"the server asks for a pause of {format_duration(setback.wait)}"
            )
        with self._lock:
            self._address = self._task.url  # a signed address may have expired
            pause = setback.wait or 0.0
            if self._running > 1:
                self._ramp.retreat(now, self._file.done, min(self._running, self._ramp.connections) - 1)
            elif not advanced:
                self._failures += 1
                reachable = self._file.held or setback.wait is not None
                if self._failures >= (patience.tries if reachable else patience.first_tries):
                    raise unreachable(self._task.url, setback.cause)
                pause = max(pause, min(patience.first_pause * 2 ** (self._failures - 1), 30.0))
            self._not_before = max(self._not_before, now + pause)
            self.waiting = pause > 0

    def _request(self, claim: Span) -> int:
        if self._over.is_set():
            return 0
        start, end = claim
        ranged = not self._from_the_start and (start > 0 or not self._plain)
        headers = {"Range": f"bytes={start}-{'' if end == _UNKNOWN_END else end - 1}"} if ranged else {}
        address = self._address
        response = self._web.open(address, headers)
        try:
            self._check_status(response, address)
            if self._file.held and response.headers.get("Content-Type", "").startswith("text/html"):
                raise _Setback("a web page came instead, as when a network wants you to log in")
            offset = self._locate(response, claim if ranged else None)
            self._address = str(response.url)
            return self._receive(response, offset)
        finally:
            response.close()

    def _check_status(self, response: httpx.Response, address: str) -> None:
        status = response.status_code
        if status in (200, 206, 416):
            return
        if status >= 500 or status in (408, 425, 429):
            wait = asked_pause(response)
            raise _Setback(f"the server answered HTTP {status}", wait)
        # A signed address expires, and some servers refuse a connection too many in this way.
        if address != self._task.url or (self._file.held and self._failures < 2):
            raise _Setback(f"the server answered HTTP {status}")
        raise self._web.refusal(self._task.url, status)

    def _locate(self, response: httpx.Response, asked: Span | None) -> int:
        """Where in the file the body starts, whatever was asked for."""
        stated = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "").strip())
        if stated and stated[2] != "*":
            self._learn_size(int(stated[2]))
        if response.status_code == 416 and self._file.complete:
            return _UNKNOWN_END
        if stated and stated[1] and response.status_code != 416:
            self._ranges_work = self.used_ranges = True
            if self._file.size is None:
                self._plain = True  # only the end of a whole answer can tell the size
            return int(stated[1])
        self._ranges_work = False
        declared = response.headers.get("Content-Length", "")
        size = int(declared) if declared.isascii() and declared.isdigit() else None
        only_the_range = asked is not None and size == asked[1] - asked[0] != self._file.size
        if asked and (response.status_code != 200 or only_the_range):
            self._plain = self._from_the_start = True
            raise _Setback("the server does not handle ranges properly")
        if response.status_code != 200:
            raise _Setback(f"the server answered HTTP {response.status_code}")
        if size is not None:
            self._learn_size(size)
        return 0

    def _learn_size(self, size: int) -> None:
        if self._file.size is None:
            require_room(self._file.path, size - self._file.done)
            self._file.size = size
        elif size != self._file.size:
            raise SizeChanged(size)

    def _receive(self, response: httpx.Response, offset: int) -> int:
        file, stall = self._file, self._task.patience.stall
        stored, checked_at, checked_offset = 0, time.monotonic(), offset
        for chunk in response.iter_raw():
            if self._over.is_set() or (file.size is not None and offset >= file.size):
                break
            if new := file.store(offset, chunk):
                stored += new
                self._failures = 0
            offset += len(chunk)
            now = time.monotonic()
            if self._cap:
                with self._lock:
                    delay = self._cap.delay(now, len(chunk))
                self._over.wait(delay)
                checked_at += delay
            if now - checked_at > stall:
                if offset - checked_offset < _TRICKLE_BYTES:
                    raise _Setback("it stopped answering")
                checked_at, checked_offset = now, offset
        else:
            open_ended = response.request.headers.get("Range", "-").endswith("-")
            if file.size is None and (open_ended or not self._ranges_work):
                file.size = offset
        if not stored and not file.complete:
            raise _Setback("the server sent nothing new")
        return stored
