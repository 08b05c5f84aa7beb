"""The current snapshot, and who wants to hear of the next."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable
from typing import Any

from msgspec import structs

from engine_runner.protocol.snapshot import Notice, Snapshot

log = logging.getLogger(__name__)

Listener = Callable[[Snapshot], None]


class SnapshotFeed:
    """Use it on the event loop only."""

    def __init__(self, first: Snapshot) -> None:
        self.snapshot = first
        self.watchers = 0
        """How many clients are showing live figures now."""
        self._listeners: list[Listener] = []

    def update(self, **changes: Any) -> None:
        self.show(structs.replace(self.snapshot, **changes))

    def show(self, snapshot: Snapshot) -> None:
        if snapshot != self.snapshot:
            self.snapshot = snapshot
            self._announce()

    def set_watchers(self, count: int) -> None:
        if count != self.watchers:
            self.watchers = count
            self._announce()

    def post(self, notice: Notice) -> None:
        if all(structs.replace(each, time=notice.time) != notice for each in self.snapshot.notices):
            stamped = structs.replace(notice, time=notice.time or time.time())
            self.update(notices=(*self._notices_but(notice.code), stamped))

    def withdraw(self, code: str) -> None:
        self.update(notices=self._notices_but(code))

    def listen(self, listener: Listener) -> None:
        """Call `listener` after each change, of `watchers` too. It must be quick."""
        self._listeners.append(listener)

    async def follow(self, *, watching: bool = False) -> AsyncGenerator[Snapshot]:
        """The current snapshot, then each later one. A slow reader skips to the newest."""
        changed = asyncio.Event()

        def wake(_: Snapshot) -> None:
            changed.set()

        self._listeners.append(wake)
        self.watchers += watching
        self._announce()
        try:
            sent = None
            while True:
                await changed.wait()
                changed.clear()
                if self.snapshot is not sent:
                    sent = self.snapshot
                    yield sent
        finally:
            self._listeners.remove(wake)
            self.watchers -= watching
            self._announce()

    def _notices_but(self, code: str) -> tuple[Notice, ...]:
        return tuple(notice for notice in self.snapshot.notices if notice.code != code)

    def _announce(self) -> None:
        for listener in tuple(self._listeners):
            try:
                listener(self.snapshot)
            except Exception:
                log.exception("A snapshot listener failed")
