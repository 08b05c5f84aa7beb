"""NInfer's request log: one JSON object a line, read by field whatever its schema version."""

import contextlib
import os
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from engine_runner.families.events import Event, Finished, Started, Tick, engine_time, ninfer_usage, ratio
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.protocol.history import Spoiled
from engine_runner.system.host import host

IDLE_LIMIT_BYTES = 2 * 2**20
BUSY_LIMIT_BYTES = 16 * 2**20

Count = Annotated[int, Meta(ge=0, le=2**40)]
Seconds = Annotated[float, Meta(ge=0)]


class _Request(Struct, frozen=True):
    request_id: int = 0


class _ToolCallParse(Struct, frozen=True):
    recovered: bool = False
    recovered_from_reasoning: bool = False


class _Result(Struct, frozen=True):
    reasoning_loop_detected: bool | None = None
    tool_call_parse: _ToolCallParse | None = None
    finish_reason: str | None = None
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prefix_cache_hit_tokens: Count | None = None


class _Timings(Struct, frozen=True):
    prepare: Seconds | None = None
    vision: Seconds | None = None
    ttft: Seconds | None = None
    prefill: Seconds | None = None
    decode: Seconds | None = None
    total: Seconds | None = None


class _EngineTiming(Struct, frozen=True):
    queue_wait_seconds: Seconds | None = None


class _Speculative(Struct, frozen=True):
    drafted_tokens: Count | None = None
    accepted_tokens: Count | None = None


class _Error(Struct, frozen=True):
    message: str | None = None


class _Tokens(Struct, frozen=True):
    computed_prefill: Count = 0
    committed_decode: Count = 0


class _Scheduler(Struct, frozen=True):
    running: Count = 0
    prefilling: Count = 0
    waiting: Count = 0


class _Record(Struct, frozen=True):
    """Only these fields are decoded, so the output's token ids never enter this process's objects."""

    event: str
    timestamp_unix_ms: float = 0
    request: _Request = _Request()
    result: _Result = _Result()
    timings_seconds: _Timings = _Timings()
    engine_timing: _EngineTiming | None = None
    speculative: _Speculative | None = None
    error: _Error | None = None
    interval_seconds: Seconds = 0
    tokens: _Tokens = _Tokens()
    scheduler: _Scheduler = _Scheduler()


class _Kind(Struct):
    event: str


_decode_record = msgspec.json.Decoder(_Record).decode
_decode_kind = msgspec.json.Decoder(_Kind).decode


def read_record(line: bytes, now: float) -> Event | None:
    try:
        record = _decode_record(line)
    except UNREADABLE:
        return None
    time, request_id = engine_time(record.timestamp_unix_ms / 1000, now), record.request.request_id
    match record.event:
        case "throughput":
            return Tick(
                time=time,
                seconds=record.interval_seconds,
                decode_tokens=record.tokens.committed_decode,
                prefill_tokens=record.tokens.computed_prefill,
                running=record.scheduler.running,
                prefilling=record.scheduler.prefilling,
                waiting=record.scheduler.waiting,
            )
        case "request_start":
            return Started(time, request_id)
        case "request_done":
            return _read_done(record, time)
        case "request_rejected":
            return Finished(time, request_id, "refused")
        case "request_error":
            dropped = record.error is not None and "disconnected" in (record.error.message or "")
            return Finished(time, request_id, "cancelled" if dropped else "failed")
    return None


def _read_done(record: _Record, time: float) -> Finished:
    result, timings, drafts = record.result, record.timings_seconds, record.speculative
    usage = ninfer_usage(
        prompt=result.prompt_tokens,
        cached=result.prefix_cache_hit_tokens,
        output=result.completion_tokens,
        prefill=timings.prefill,
        decode=timings.decode,
        first_token=timings.ttft,
        total=timings.total,
        queue=record.engine_timing.queue_wait_seconds if record.engine_timing else None,
        preparing=(timings.prepare or 0) + (timings.vision or 0),
        acceptance=ratio(drafts.accepted_tokens, drafts.drafted_tokens) if drafts else None,
    )
    cancelled = result.finish_reason == "cancelled"
    parse = result.tool_call_parse or _ToolCallParse()
    spoiled: Spoiled | None = "loop" if result.reasoning_loop_detected else None
    if parse.recovered or parse.recovered_from_reasoning:
        spoiled = "tool_call_as_text"
    return Finished(
        time, record.request.request_id, "cancelled" if cancelled else "done", usage, spoiled=spoiled
    )


def _opens_a_launch(line: bytes) -> bool:
    try:
        return _decode_kind(line).event == "server_start"
    except UNREADABLE:
        return False


class RequestLog:
    """Follows one launch's part of the file, from when the engine is ready. Every method blocks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.in_use = False
        """The engine really writes here. A wrapper script may have sent its log elsewhere."""
        self._offset = 0

    def protect(self) -> None:
        """Make the file owner-only, since some builds write the output's token ids into it."""
        with contextlib.suppress(OSError):
            self.path.touch(mode=0o600)
            host.restrict_to_owner(self.path)

    def read(self, now: float) -> list[Event]:
        try:
            lines = self._read_lines()
        except OSError:
            return []
        if not self.in_use:
            starts = [index for index, line in enumerate(lines) if _opens_a_launch(line)]
            self.in_use = bool(starts)
            lines = lines[starts[-1] :] if starts else []
        self.empty_beyond(BUSY_LIMIT_BYTES)
        return [event for line in lines if (event := read_record(line, now))]

    def empty_beyond(self, limit: int) -> None:
        """Empty a file that is past `limit` and fully read. The engine appends, so it carries on."""
        with contextlib.suppress(OSError):
            if self._offset > limit and self.path.stat().st_size == self._offset:
                os.truncate(self.path, 0)
                self._offset = 0

    def _read_lines(self) -> list[bytes]:
        size = self.path.stat().st_size
        if size < self._offset:
            self._offset = 0
        self._offset = max(self._offset, size - BUSY_LIMIT_BYTES)
        if size == self._offset:
            return []
        with self.path.open("rb") as file:
            file.seek(self._offset)
            content = file.read()
        whole = content.rfind(b"\n") + 1
        self._offset += whole
        return content[:whole].splitlines()
