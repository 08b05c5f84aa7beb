"""What NInfer says of its requests on stderr, for a build that keeps no request log, and at /slots."""

import contextlib
import re
from datetime import datetime

import msgspec
from msgspec import Struct

from engine_runner.families.events import (
    ContextUsed,
    Event,
    Finished,
    Prefilled,
    Started,
    Tick,
    Usage,
    engine_time,
    ninfer_usage,
    ratio,
)
from engine_runner.protocol.history import RequestOutcome

_NUMBER = r"\d[\d,]{0,14}(?:\.\d+)?"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PAIR = re.compile(rf"\b([a-z_]+)=({_NUMBER})")
_DURATION_PART = re.compile(rf"({_NUMBER}) ?(us|ms|s|m|h)\b")
_SECONDS_IN = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
# The first of these in a line says what it is. What follows may quote a client's own words.
_SUBJECT = re.compile(
    r"\[req (?P<august>\d{1,18})\] |request id=(?P<september>\d{1,18}) status=|req#(?P<current>\d{1,18}) "
    r"|throughput (?=interval|\| )"
)
_ENDINGS: dict[str, RequestOutcome] = {"rejected": "refused", "cancelled": "cancelled", "failed": "failed"}
_LONGEST_LINE = 2000
_STAMP_LENGTH = len("2026-01-01 00:00:00.000")


def read_ninfer_line(line: str, now: float) -> Event | None:
    line = _COLOUR.sub("", line[:_LONGEST_LINE])
    if not (subject := _SUBJECT.search(line)):
        return None
    with contextlib.suppress(ValueError, OverflowError, OSError):
        now = engine_time(datetime.fromisoformat(line.removeprefix("[")[:_STAMP_LENGTH]).timestamp(), now)
    rest = line[subject.end() :]
    if (wording := subject.lastgroup) is None:
        return _current_tick(rest, now) if rest.startswith("|") else _paired_tick(rest, now)
    request_id, verb = int(subject[wording]), rest.partition(" ")[0]
    if verb == "done":
        usage = _USAGE_READERS[wording](rest)
        return Finished(now, request_id, "cancelled" if "cancelled" in rest else "done", usage)
    if verb == "error":
        return Finished(now, request_id, "cancelled" if "disconnected" in rest else "failed")
    if verb in _ENDINGS:
        return Finished(now, request_id, _ENDINGS[verb])
    if verb in ("started", "submitted") or rest.rstrip().endswith("submitted"):
        return Started(now, request_id)
    return None


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _pairs(text: str) -> dict[str, float]:
    return {name: _number(value) for name, value in _PAIR.findall(text)}


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)


def _paired_tick(text: str, now: float) -> Tick:
    pairs = _pairs(text)
    seconds = pairs.get("interval", pairs.get("interval_ms", 0) / 1000)
    return Tick(
        time=now,
        seconds=seconds,
        decode_tokens=round(pairs.get("committed_decode_tokens", pairs.get("decode", 0) * seconds)),
        prefill_tokens=round(pairs.get("computed_prefill_tokens", pairs.get("prefill", 0) * seconds)),
        running=round(pairs.get("running", 0)),
        prefilling=round(pairs.get("prefilling", 0)),
        waiting=round(pairs.get("waiting", 0)),
    )


def _usage_from_rates(
    counts: tuple[float | None, float | None, float | None],
    prefill_rate: float | None,
    decode_rate: float | None,
    first_token: float | None,
    total: float | None,
    acceptance: float | None = None,
    queue: float | None = None,
) -> Usage:
    prompt, cached, output = map(_whole, counts)
    return ninfer_usage(
        prompt=prompt,
        cached=cached,
        output=output,
        prefill=ratio(prompt - (cached or 0), prefill_rate) if prompt else None,
        decode=ratio(output - 1, decode_rate) if output else None,
        first_token=first_token,
        total=total,
        queue=queue,
        acceptance=acceptance,
    )


def _august_usage(text: str) -> Usage:
    get = _pairs(text).get
    return _usage_from_rates(
        (get("prompt"), get("cache"), get("gen")),
        get("prefill"),
        get("decode"),
        ratio(get("ttft"), 1000),
        get("wall"),
        acceptance=ratio(_find(r"tok/round \(#%", text), 100),
    )


def _september_usage(text: str) -> Usage:
    get = _pairs(text).get
    return _usage_from_rates(
        (get("prompt_tokens"), get("prefix_cache_hit_tokens"), get("completion_tokens")),
        get("prefill_tokens_per_second"),
        get("decode_tokens_per_second"),
        ratio(get("ttft_ms"), 1000),
        ratio(get("duration_ms"), 1000),
    )


def _current_usage(text: str) -> Usage:
    return _usage_from_rates(
        (_find(r"\| prompt #", text), _find(r"\| cache #", text), _find(r"\| output #", text)),
        _rate("prefill", text),
        _rate("decode", text),
        _duration(r"\| TTFT ", text),
        _duration(r"\| total ", text),
        acceptance=ratio(_find(r" accepted #/", text), _find(r" accepted [\d,]+/#", text)),
        queue=_duration(r"\| queue ", text) or 0.0,  # a clause that would be zero is left out
    )


def _current_tick(text: str, now: float) -> Tick:
    decoded = _find(r"\| decode [^|(]*\(# tok", text)
    # An interval of a second or more is printed to a tenth, so the rate tells its length better.
    seconds = ratio(decoded, _rate("decode", text)) or _duration(r"^\| ", text)
    return Tick(
        time=now,
        seconds=seconds or 0,
        decode_tokens=round(decoded or 0),
        prefill_tokens=round(_find(r"\| prefill [^|(]*\(# tok", text) or 0),
        running=round(_find(r"\| running #", text) or 0),
        prefilling=round(_find(r"\| running [^|]*prefill #", text) or 0),
        waiting=round(_find(r"\| waiting #", text) or 0),
    )


def _find(pattern: str, text: str) -> float | None:
    """The number at the place that `#` marks in `pattern`."""
    found = re.search(pattern.replace("#", f"({_NUMBER})"), text)
    return _number(found[1]) if found else None


def _rate(name: str, text: str) -> float | None:
    found = re.search(rf"\| {name} ({_NUMBER})([kM]?) tok/s", text)
    return _number(found[1]) * {"": 1, "k": 1e3, "M": 1e6}[found[2]] if found else None


def _duration(before: str, text: str) -> float | None:
    clause = re.search(before + "([^|]*)", text)
    parts = _DURATION_PART.findall(clause[1]) if clause else []
    return sum(_number(value) * _SECONDS_IN[unit] for value, unit in parts) if parts else None


_USAGE_READERS = {"august": _august_usage, "september": _september_usage, "current": _current_usage}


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
