"""How many connections to use, how fast to read, and how long to wait. Pure, given the time."""

from datetime import UTC
from email.utils import parsedate_to_datetime

MAX_CONNECTIONS = 8

_TRIAL_SECONDS = 0.6
_WORTHWHILE_GAIN = 1.2
_FIRST_REST_SECONDS = 2.0
_LONGEST_REST_SECONDS = 60.0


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


def retry_after(header: str | None, wall_clock: float) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    try:
        moment = parsedate_to_datetime(text)
    except ValueError:
        return None
    return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - wall_clock)
