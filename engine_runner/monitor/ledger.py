"""Joins the gateway's view of a request (who sent it) with the engine's (what it cost).

The two share no id, so they are paired by when they began and ended, and by the reply's own token count.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import structs

from engine_runner.families.events import Finished, Usage
from engine_runner.protocol.backend import Outcome
from engine_runner.protocol.history import OWN_CLIENT, RequestOutcome, RequestRecord
from engine_runner.protocol.request import Notes

_TAIL_BYTES = 1024
_OUTPUT_COUNT = re.compile(rb'"(?:completion|output)_tokens": ?(\d{1,9})')
_PROMPT_COUNT = re.compile(rb'"prompt_tokens": ?(\d{1,9})')
_SETTLE_SECONDS = 0.15
_AWAIT_ENGINE_SECONDS = 3.0
_AWAIT_REFUSAL_SECONDS = 0.5
_AWAIT_GATEWAY_SECONDS = 30.0
_CLOCK_SLACK_SECONDS = 0.05
_USUAL_BYTES_PER_TOKEN = 4.0
_CLIENTS_REMEMBERED = 32


@dataclass(eq=False)
class Relayed:
    """A request at the gateway; the `Exchange` that the gateway reports to."""

    began: float
    notes: Notes
    clock: Callable[[], float]
    overlapped: bool = False
    ended: float | None = None
    outcome: Outcome = "broken"
    status: int | None = None
    tail: bytes = b""

    def output(self, piece: bytes) -> None:
        self.tail = (self.tail + piece[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    def end(self, outcome: Outcome, status: int | None) -> None:
        self.ended, self.outcome, self.status = self.clock(), outcome, status

    def count(self, pattern: re.Pattern[bytes]) -> int | None:
        """A figure from the usage at the end of the reply, which not every reply has."""
        found = pattern.findall(self.tail) if self.outcome == "done" else []
        return int(found[-1]) if found else None


class RequestLedger:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._relayed: list[Relayed] = []
        self._finished: list[Finished] = []
        self._sizes: dict[str, tuple[int, int]] = {}
        """For each client, the bytes and prompt tokens of its last long request."""

    @property
    def open_requests(self) -> list[Relayed]:
        return [relayed for relayed in self._relayed if relayed.ended is None]

    @property
    def pending(self) -> bool:
        return bool(self._relayed or self._finished)

    def begin(self, notes: Notes) -> Relayed:
        relayed = Relayed(self._clock(), notes, self._clock)
        for other in self.open_requests:
            other.overlapped = relayed.overlapped = True
        self._relayed.append(relayed)
        return relayed

    def add(self, finished: Finished) -> None:
        self._finished.append(finished)

    def likely_totals(self, running: int) -> tuple[int, ...]:
        """Guesses at the tokens to read for the newest running request: if its cache holds, and if not."""
        if not (taken := self.open_requests[: max(1, running)]):
            return ()
        size = taken[-1].notes.size
        if (last := self._sizes.get(taken[-1].notes.client)) is None:
            return (round(size / _USUAL_BYTES_PER_TOKEN),)
        whole = round(size * last[1] / last[0])
        return (whole - last[1], whole) if whole > last[1] else (whole,)

    def settle(self, now: float, *, final: bool = False) -> list[RequestRecord]:
        """The requests that are complete, given that the engine's reports have been read up to `now`."""
        if final:
            for relayed in self.open_requests:
                relayed.end("broken", None)
        ended = [r for r in self._relayed if r.ended and (final or abs(now - r.ended) >= _SETTLE_SECONDS)]
        pairs = [(r, f) for r in ended for f in self._finished if _could_match(r, f)]
        records = []
        for relayed, finished in sorted(pairs, key=lambda pair: _distance(*pair)):
            if relayed in self._relayed and finished in self._finished:
                self._finished.remove(finished)
                records.append(self._close(relayed, finished))
        for relayed in ended:
            patience = _AWAIT_REFUSAL_SECONDS if relayed.outcome == "refused" else _AWAIT_ENGINE_SECONDS
            if relayed in self._relayed and (final or abs(now - (relayed.ended or 0)) >= patience):
                records.append(self._close(relayed, None))
        for finished in tuple(self._finished):
            awaited = any(_could_match(relayed, finished) for relayed in self._relayed)
            if not awaited or abs(now - finished.time) >= _AWAIT_GATEWAY_SECONDS:
                self._finished.remove(finished)
                if finished.outcome == "done":  # only the app itself can reach the engine directly
                    fields = structs.asdict(finished.usage)
                    records.append(
                        RequestRecord(time=_start_of(finished), client=OWN_CLIENT, outcome="done", **fields)
                    )
        return sorted(records, key=lambda record: record.time)

    def _close(self, relayed: Relayed, finished: Finished | None) -> RequestRecord:
        self._relayed.remove(relayed)
        record = _record(relayed, finished)
        if (record.prompt_tokens or 0) >= 256 and relayed.notes.size:
            self._sizes.pop(relayed.notes.client, None)
            self._sizes[relayed.notes.client] = (relayed.notes.size, record.prompt_tokens or 0)
            if len(self._sizes) > _CLIENTS_REMEMBERED:
                del self._sizes[next(iter(self._sizes))]
        return record


def _start_of(finished: Finished) -> float:
    return min(finished.started or finished.time, finished.time - (finished.usage.total_seconds or 0))


def _could_match(relayed: Relayed, finished: Finished) -> bool:
    if (finished.started or finished.time) < relayed.began - _CLOCK_SLACK_SECONDS:
        return False
    if relayed.outcome == "refused":
        return finished.outcome in ("refused", "failed")
    return finished.outcome != "refused" or relayed.ended is None


def _distance(relayed: Relayed, finished: Finished) -> tuple[bool, float]:
    output = relayed.count(_OUTPUT_COUNT)
    apart = abs((relayed.ended or 0) - finished.time) + abs(relayed.began - _start_of(finished)) / 2
    return output is not None and output != finished.usage.output_tokens, apart


def _outcome(relayed: Relayed, finished: Finished | None) -> RequestOutcome:
    match relayed.outcome:
        case "done":  # a stream can open with 200 and end with an error
            has_failed = relayed.notes.error_code or (finished and finished.outcome == "failed")
            return "failed" if has_failed else "done"
        case "cancelled":  # a client may hang up as soon as it has the last token
            return "done" if finished and finished.outcome == "done" else "cancelled"
        case "refused" if relayed.status not in (500, 502):
            return "refused"
    return "failed"


def _record(relayed: Relayed, finished: Finished | None) -> RequestRecord:
    usage = Usage(prompt_tokens=relayed.count(_PROMPT_COUNT), output_tokens=relayed.count(_OUTPUT_COUNT))
    if finished:
        # The time before the engine took the request is part of the client's wait.
        held = max(0.0, _start_of(finished) - relayed.began)
        queue, first_token = finished.usage.queue_seconds, finished.usage.first_token_seconds
        usage = structs.replace(
            finished.usage,
            queue_seconds=None if queue is None else queue + held,
            first_token_seconds=None if first_token is None else first_token + held,
        )
    usage = structs.replace(usage, total_seconds=max(0.0, (relayed.ended or 0) - relayed.began))
    notes = relayed.notes
    return RequestRecord(
        time=relayed.began,
        client=relayed.notes.client,
        route=relayed.notes.route,
        outcome=_outcome(relayed, finished),
        status=relayed.status,
        overlapped=relayed.overlapped,
        conversation=notes.conversation,
        kind=notes.kind,
        project=notes.project,
        cold_cause=notes.cold_cause,
        cold_detail=notes.cold_detail,
        spoiled=notes.spoiled or (finished.spoiled if finished else None),
        repairs=tuple(notes.repairs) or None,
        error_code=notes.error_code,
        **structs.asdict(usage),
    )
