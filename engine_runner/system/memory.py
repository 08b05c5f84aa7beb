"""Keeps a process that lives all day small."""

import asyncio
import ctypes
import sys

_QUIET_SECONDS = 2.0


def give_back() -> None:
    """glibc keeps what was freed, such as a closed window's pixels, until it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class GiveBackWhenQuiet:
    """Gives memory back once work has paused. Large requests leave gaps that glibc would keep."""

    def __init__(self) -> None:
        self._timer: asyncio.TimerHandle | None = None

    def note_work(self) -> None:
        """Begin the wait for a pause anew."""
        if self._timer:
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_QUIET_SECONDS, loop.run_in_executor, None, give_back)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
