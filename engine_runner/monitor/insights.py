"""Whether a turn was cold, and why it was slow. Each rule gives evidence and a remedy, said once."""

from collections import deque
from collections.abc import Sequence
from statistics import median

from msgspec import structs

from engine_runner.formats.progress import client_name
from engine_runner.formats.turns import explain_cold, explain_spoiled
from engine_runner.formats.units import format_bytes, format_duration, format_rate
from engine_runner.monitor.gpu_monitor import is_nearly_full
from engine_runner.protocol.advice import Action, Advice
from engine_runner.protocol.codes import Code
from engine_runner.protocol.history import BENCH_CLIENT, WARM_CLIENT, RequestRecord
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Notice

_CONVERSATIONS_KEPT = 256
_TELLING_TOKENS = 512
"""A shorter prefill is mostly overhead, so its rate says little."""
_NOTICEABLE_SECONDS = 2.0
_RECURRING = 3
_NEARLY_FULL = 0.9
THROTTLE_READINGS = 5
_STARVED_CLOCK = 0.6
_SLOW = 0.75
_STEADY_OUTPUT_TOKENS = 32
_FEWEST_PEERS = 5
_SHARED_GROWTH_BYTES = 256 * 2**20
SHOWN_SECONDS = 600.0
"""How long an insight stays up after it last held."""
QUIET_SECONDS = 3600.0
"""How long it must not have held before it is said again."""


class CacheUse:
    def __init__(self) -> None:
        self._read: dict[str, int] = {}
        """For each conversation, the tokens of its last prompt."""
        self._prefill_tok_s: float | None = None

    def judged(self, record: RequestRecord) -> RequestRecord:
        """The gateway has said why it would be cold. The engine's figures say whether it was."""
        prompt, cached = record.prompt_tokens, record.cached_tokens
        if not prompt or cached is None or not record.output_tokens:
            return structs.replace(record, cold_cause=None, cold_detail=None)
        if prompt - cached >= _TELLING_TOKENS or self._prefill_tok_s is None:
            self._prefill_tok_s = record.prefill_tok_s or self._prefill_tok_s
        if record.kind == "warm_up" or record.conversation is None:
            return structs.replace(record, cold_cause=None, cold_detail=None)
        known = self._note_prompt(record.conversation, prompt, is_side=record.kind == "side")
        could_be_cached = min(known, prompt)
        rate = self._prefill_tok_s
        is_cold = cached < (could_be_cached or prompt) / 2
        has_lost = is_cold and known and record.cold_cause != "new"
        # What a warm-up read while the turn waited for it has saved nothing.
        saved = max(0.0, cached / rate - (record.warming_seconds or 0)) if cached and rate else None
        return structs.replace(
            record,
            cold_cause=record.cold_cause or "unknown" if is_cold else None,
            cold_detail=record.cold_detail if is_cold else None,
            lost_seconds=(could_be_cached - cached) / rate if has_lost and rate else None,
            saved_seconds=saved,
        )

    def _note_prompt(self, conversation: str, tokens: int, *, is_side: bool) -> int:
        """Remember the conversation's latest prompt, and give the size of the one before it, or 0."""
        earlier = self._read.pop(conversation, 0)
        self._read[conversation] = earlier if is_side and earlier else tokens
        if len(self._read) > _CONVERSATIONS_KEPT:
            del self._read[next(iter(self._read))]
        return earlier


# Why a turn was slow. Each rule is a pure function that gives evidence and a remedy, said once.


def cold_turn(record: RequestRecord) -> Notice | None:
    if not record.cold_cause or (record.lost_seconds or 0) < _NOTICEABLE_SECONDS:
        return None
    title = f"A turn went cold, and reading it again took {format_duration(record.lost_seconds)}."
    return Notice(
        Code.INSIGHT_COLD_TURN, title, " ".join(explain_cold(record.cold_cause, record.cold_detail))
    )


def spoiled_again(record: RequestRecord, earlier: Sequence[RequestRecord]) -> Notice | None:
    times = 1 + sum(other.spoiled == record.spoiled for other in earlier)
    if record.spoiled is None or times < _RECURRING:
        return None
    what, remedy = explain_spoiled(record.spoiled)
    return Notice(
        Code.INSIGHT_SPOILED,
        f"{what} That has happened in {times} of the last {len(earlier) + 1} turns.",
        remedy,
        "warning",
    )


def queue_wait(record: RequestRecord, concurrency: int, ready: float) -> Notice | None:
    """Waiting for the engine to load is no queue. Reports hold the notices, so none names a project."""
    if record.kind == "side":  # a title may be held on purpose
        return None
    waited = (record.queue_seconds or 0) - (record.loading_seconds or 0)
    if not record.overlapped or record.time < ready or waited < _NOTICEABLE_SECONDS:
        return None
    return Notice(
        Code.INSIGHT_QUEUE,
        f"A turn of {client_name(record.client)} waited {format_duration(waited)} for another.",
        f"The engine runs {concurrency} at a time. Run fewer agents at once.",
    )


def context_nearly_full(record: RequestRecord, context_tokens: int) -> Notice | None:
    used = record.context_tokens
    if used is None or not context_tokens or used < _NEARLY_FULL * context_tokens:
        return None
    return Notice(
        Code.INSIGHT_CONTEXT_FULL,
        f"The context is {min(1, used / context_tokens):.0%} full: {used:,} of {context_tokens:,} tokens.",
        "Have the agent shorten the conversation (/compact in Oh My Pi), or start a new one.",
        "warning",
    )


def throttling(readings: Sequence[Gpu], peak_clock_mhz: int) -> Notice | None:
    """`readings` are the latest in a row under load. Sitting at the power limit is normal, if clocks hold."""
    readings = readings[-THROTTLE_READINGS:]
    if len(readings) < THROTTLE_READINGS:
        return None
    reasons = set.intersection(*(set(gpu.throttled_by or ()) for gpu in readings))
    gpu = readings[-1]
    clock = f", at {gpu.clock_mhz:,} MHz" if gpu.clock_mhz else ""
    hint: Advice
    if "heat" in reasons:
        cause = f"it is too hot ({gpu.temperature_c} °C)" if gpu.temperature_c else "it is too hot"
        hint = Action("Improve its cooling, or cap its power.", "config set power_cap_watts N")
    elif "hardware" in reasons:
        cause, hint = "its hardware brake is on", "Check the power supply, its cables and the cooling."
    elif "power" in reasons and all(
        0 < (g.clock_mhz or 0) < _STARVED_CLOCK * peak_clock_mhz for g in readings
    ):
        limit = f" of {gpu.power_limit_watts:.0f} W" if gpu.power_limit_watts else ""
        cause, hint = f"its power limit{limit} holds it back", "Raise the limit if speed matters more."
    else:
        return None
    return Notice.advising(
        Code.INSIGHT_THROTTLING, f"The card is throttling{clock}: {cause}.", hint, "warning"
    )


def is_steady(record: RequestRecord) -> bool:
    """Whether a request's decode rate says something about the machine."""
    long_enough = (record.output_tokens or 0) >= _STEADY_OUTPUT_TOKENS
    return bool(record.decode_tok_s and record.prompt_tokens and long_enough and not record.overlapped)


def spill(record: RequestRecord, history: Sequence[RequestRecord], gpu: Gpu) -> Notice | None:
    """A full card, and a fall in speed against requests of like length and draft acceptance.

    Where Windows tells it, shared memory must have grown too: engines pin gigabytes there on purpose.
    """
    if not is_steady(record) or not is_nearly_full(gpu) or {"heat", "hardware"} & set(gpu.throttled_by or ()):
        return None
    peers = [other for other in history if is_steady(other) and _alike(record, other)]
    if len(peers) < _FEWEST_PEERS:
        return None
    usual = median(other.decode_tok_s or 0 for other in peers)
    if (record.decode_tok_s or 0) >= _SLOW * usual:
        return None
    evidence = f"decode fell to {format_rate(record.decode_tok_s)} tok/s from the usual {format_rate(usual)}"
    usual_shared = [other.shared_bytes for other in peers if other.shared_bytes is not None]
    if record.shared_bytes is not None and usual_shared:
        if (growth := record.shared_bytes - median(usual_shared)) < _SHARED_GROWTH_BYTES:
            return None
        title = f"VRAM is probably spilling into system memory: {evidence}, and the engine's shared memory "
        title += f"grew by {format_bytes(growth)}."
    elif gpu.split_derived:  # WSL pages VRAM as Windows does, but has no counters
        title = (
            f"VRAM may be spilling into system memory: {evidence}, with {format_bytes(gpu.free_bytes)} free."
        )
    else:
        return None
    hint = "Close other programs that use the card and restart the engine, or use a smaller context."
    return Notice(Code.INSIGHT_SPILL, title, hint, "warning")


def _alike(record: RequestRecord, other: RequestRecord) -> bool:
    length, other_length = record.context_tokens or 0, other.context_tokens or 0
    return (
        (record.model_id, record.profile) == (other.model_id, other.profile)
        and abs(length - other_length) <= max(2048, length / 4)
        and abs((record.draft_acceptance or 0) - (other.draft_acceptance or 0)) <= 0.1
    )


# Applies the insights to what happens, and says each once. The caller gives the time.


class Advisor:
    """Its methods give the notices to post."""

    def __init__(self) -> None:
        self.ready = 0.0
        self._earlier: deque[RequestRecord] = deque(maxlen=32)
        self._under_load: deque[Gpu] = deque(maxlen=THROTTLE_READINGS)
        self._peak_clocks: dict[str, int] = {}
        self._last_held: dict[str, float] = {}
        self._shown: set[str] = set()

    def after_request(
        self,
        now: float,
        record: RequestRecord,
        served: Served,
        gpu: Gpu | None,
        past: Sequence[RequestRecord],
    ) -> list[Notice]:
        earlier = tuple(self._earlier)
        self._earlier.append(record)
        if record.client in (BENCH_CLIENT, WARM_CLIENT):
            return []
        return self._unsaid(
            now,
            cold_turn(record),
            spoiled_again(record, earlier),
            queue_wait(record, served.concurrency, self.ready),
            context_nearly_full(record, served.context_tokens),
            spill(record, past, gpu) if gpu else None,
        )

    def after_reading(self, now: float, gpu: Gpu | None, *, busy: bool) -> list[Notice]:
        if gpu is None or gpu.engine_bytes == 0 or not busy:
            self._under_load.clear()
            return []
        self._under_load.append(gpu)
        peak = self._peak_clocks[gpu.uuid] = max(self._peak_clocks.get(gpu.uuid, 0), gpu.clock_mhz or 0)
        return self._unsaid(now, throttling(tuple(self._under_load), peak))

    def take_expired(self, now: float) -> set[str]:
        """The codes of the notices to withdraw."""
        expired = {code for code in self._shown if now - self._last_held[code] >= SHOWN_SECONDS}
        self._shown -= expired
        return expired

    def seconds_to_next_expiry(self, now: float) -> float | None:
        return min((self._last_held[code] + SHOWN_SECONDS - now for code in self._shown), default=None)

    def _unsaid(self, now: float, *found: Notice | None) -> list[Notice]:
        unsaid = []
        for notice in filter(None, found):
            if now - self._last_held.get(notice.code, -QUIET_SECONDS) >= QUIET_SECONDS:
                unsaid.append(notice)
                self._shown.add(notice.code)
            self._last_held[notice.code] = now
        return unsaid
