"""The `/slots` route: llama-server's only live count of decoded tokens, and the RTX 3090 line's progress."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

import aiohttp
import msgspec
from msgspec import Struct

from engine_runner.families.events import ContextUsed, Event, Prefilled, Tick
from engine_runner.formats.json_values import UNREADABLE

_RETRY_SECONDS = 2


class SlotReader(Protocol):
    @property
    def interval_seconds(self) -> float: ...

    def read(self, body: bytes, now: float) -> list[Event]:
        """Raises msgspec.DecodeError for a body of another shape."""


class _NextToken(Struct):
    n_decoded: int = 0


class _LlamaSlot(Struct):
    is_processing: bool = False
    id_task: int = -1
    next_token: list[_NextToken] | _NextToken = []

    @property
    def decoded(self) -> int:
        tokens = self.next_token if isinstance(self.next_token, list) else [self.next_token]
        return tokens[0].n_decoded if tokens else 0


class LlamaSlots:
    """The server answers between two tokens, so the time of each answer is a token's boundary."""

    interval_seconds = 0.2

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}
        self._decoding: set[int] = set()
        self._time: float | None = None

    def read(self, body: bytes, now: float) -> list[Event]:
        slots = msgspec.json.decode(body, type=list[_LlamaSlot])
        counts = {slot.id_task: slot.decoded for slot in slots if slot.is_processing}
        decoded = 0
        # Until its prompt is read, a slot shows its previous task's count. Only a change means decoding.
        for task, count in counts.items():
            before = self._counts.get(task, count)
            if count and count != before:
                decoded += count - before if count > before else count
                self._decoding.add(task)
        self._decoding &= counts.keys()
        seconds = 0 if self._time is None else now - self._time
        self._counts, self._time = counts, now
        prefilling = len(counts) - len(self._decoding)
        return [
            Tick(time=now, seconds=seconds, decode_tokens=decoded, running=len(counts), prefilling=prefilling)
        ]


class _Lane(Struct):
    state: str = "idle"
    prompt_tokens: int = 0
    prompt_done: int = 0
    reused: int = 0
    n_ctx_used: int = 0


class _Lanes(Struct):
    slots: list[_Lane]


class NinferSlots:
    interval_seconds = 0.5

    def read(self, body: bytes, now: float) -> list[Event]:
        lanes = [lane for lane in msgspec.json.decode(body, type=_Lanes).slots if lane.state != "idle"]
        events: list[Event] = []
        if lane := next((lane for lane in lanes if lane.state == "prefill"), None):
            done, total = max(0, lane.prompt_done - lane.reused), lane.prompt_tokens - lane.reused
            events.append(Prefilled(time=now, done_tokens=done, total_tokens=total, exact=True))
        if lanes:
            events.append(ContextUsed(now, max(lane.n_ctx_used for lane in lanes)))
        return events


async def poll_slots(url: str, key: str, reader: SlotReader, deliver: Callable[[Event], None]) -> None:
    """Ask until cancelled, one request at a time. An answer can take as long as a batch of the prompt."""
    # A kept connection would hold one of NInfer's few workers, and answers slower than a new one.
    connector = aiohttp.TCPConnector(force_close=True)
    headers = {"Authorization": f"Bearer {key}"}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
        while True:
            try:
                async with session.get(f"{url}/slots", raise_for_status=True) as response:
                    body = await response.read()
                for event in reader.read(body, time.time()):
                    deliver(event)
            except (aiohttp.ClientError, TimeoutError, *UNREADABLE):
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                await asyncio.sleep(reader.interval_seconds)
