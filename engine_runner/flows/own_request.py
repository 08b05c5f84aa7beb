"""The engine's figures for a request that a flow sent itself."""

import time
from collections.abc import Callable

from engine_runner.client import Client
from engine_runner.protocol.history import HistoryFilter, ReadHistory, RequestRecord

_POLL_SECONDS = 0.05


class OwnRequest:
    """Make it before sending. It goes by the history's order, as another machine's clock may be off."""

    def __init__(self, client: Client, user_agent: str) -> None:
        self._client = client
        self._newest = ReadHistory(HistoryFilter(client=user_agent), limit=1)
        self._before = client.call(self._newest, spawn=False).rows

    def record(
        self, patience_seconds: float, meanwhile: Callable[[], None] | None = None
    ) -> RequestRecord | None:
        """It reaches the history a moment after the answer, once the engine has logged its timings."""
        deadline = time.monotonic() + patience_seconds
        while (rows := self._client.call(self._newest, spawn=False).rows) == self._before:
            if time.monotonic() > deadline:
                return None
            time.sleep(_POLL_SECONDS)
            if meanwhile:
                meanwhile()
        return rows[0] if rows else None
