"""Whether an engine whose process lives is dead, as a pure function of what has been seen of it."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import msgspec
from msgspec import Struct

from engine_runner.formats.json_values import UNREADABLE
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.serving import Served

BAD_CHECKS = 2
FAILED_REQUESTS = 5
"""Different ones, with no output in between. One bad request may be sent again and again."""
LONGEST_SILENCE_SECONDS = 60.0
LONGEST_STEP_SECONDS = 25.0
"""More time than this between two checks was not the engine's: the machine slept."""

_LEAST_BYTES_PER_TOKEN = 3
_SLOWEST_GPU_TOK_S = 250
"""An RTX 3090 reads a full context at about 690."""
_SLOWEST_CPU_TOK_S = 4
_LLAMA_BATCH_TOKENS = 4096
"""llama-server reports progress after each batch, which is half of this by default."""
_BUSY_CODES = ("request_queue_timeout", "server_overloaded", "model_loading")
_HINT = "See `ninfer-tray logs`. If it keeps happening, update the driver or try another build."

Health = Literal["ok", "failing", "closed", "silent"]
Fault = Literal["request", "busy", "unexplained", "engine"]
"""Whose an error is: the request's own, a full queue's, nobody's in particular, or the whole engine's."""


@dataclass(frozen=True)
class Vitals:
    """Everything that has looked wrong since the engine last made progress."""

    stalled_seconds: float = 0
    prompt_seconds: float = 0
    """The most time that any of the prompts which waited meanwhile could need."""
    silent_seconds: float = 0
    bad_checks: int = 0
    health: Health = "ok"
    failed_requests: frozenset[int] = frozenset()
    unavailable: bool = False


class _Error(Struct):
    code: str | int | None = None
    message: str | None = None


class _Reply(Struct):
    error: _Error | None = None
    response: "_Reply | None" = None


def prompt_seconds(served: Served, request_bytes: int) -> float:
    """How long the engine may read this prompt without a sign of life."""
    tokens = min(request_bytes / _LEAST_BYTES_PER_TOKEN, served.context_tokens)
    if served.family == "llama.cpp":
        return min(tokens, _LLAMA_BATCH_TOKENS) / _SLOWEST_CPU_TOK_S
    return tokens / _SLOWEST_GPU_TOK_S


def fault_of(reply: bytes, status: int | None) -> Fault:
    """An error inside a stream has no status."""
    try:
        decoded = msgspec.json.decode(reply, type=_Reply)
    except UNREADABLE:
        decoded = _Reply()
    error = (decoded.response or decoded).error or _Error()
    status = status or (error.code if isinstance(error.code, int) else 500)
    if status < 500:
        return "request"
    # Anthropic's errors have no code.
    message = error.message or ""
    if error.code in _BUSY_CODES or "waiting for admission" in message:
        return "busy"
    if error.code == "service_unavailable" or message == "inference engine is unavailable":
        return "engine"
    return "unexplained"


def after_check(vitals: Vitals, seconds: float, health: Health, waiting: list[float]) -> Vitals:
    """`seconds` have passed with no progress. `waiting` has the `prompt_seconds` of each open request."""
    seconds = min(seconds, LONGEST_STEP_SECONDS)
    return replace(
        vitals,
        # It adds up across requests, since each may give up in the queue long before the limit.
        stalled_seconds=vitals.stalled_seconds + (seconds if waiting else 0),
        prompt_seconds=max([vitals.prompt_seconds, *waiting]),
        silent_seconds=vitals.silent_seconds + seconds if health == "silent" else 0,
        bad_checks=vitals.bad_checks + 1 if health in ("failing", "closed") else 0,
        health=health,
    )


def after_error(vitals: Vitals, fault: Fault, request: int) -> Vitals:
    """`request` tells one request's body from another's."""
    if fault == "unexplained":
        return replace(vitals, failed_requests=vitals.failed_requests | {request})
    return replace(vitals, unavailable=True) if fault == "engine" else vitals


def cause_of_death(vitals: Vitals, stall_seconds: float) -> Problem | None:
    if vitals.unavailable:
        return Problem("engine_unavailable", "The engine said that it can no longer generate.", _HINT)
    if len(vitals.failed_requests) >= FAILED_REQUESTS:
        title = f"The engine failed {FAILED_REQUESTS} different requests in a row."
        return Problem("engine_refusing", title, _HINT)
    if vitals.bad_checks >= BAD_CHECKS:
        what = "closed its port" if vitals.health == "closed" else "failed its health check"
        return Problem("engine_unhealthy", f"The engine {what}.", _HINT)
    if vitals.silent_seconds >= min(stall_seconds, LONGEST_SILENCE_SECONDS):
        title = f"The engine answered nothing for {math.floor(vitals.silent_seconds)} s."
        return Problem("engine_frozen", title, _HINT)
    if vitals.stalled_seconds >= stall_seconds + vitals.prompt_seconds:
        title = f"Requests waited {math.floor(vitals.stalled_seconds)} s while the engine made no progress."
        return Problem(
            "engine_stalled", title, f"{_HINT} If it is only slow, raise the setting stall_seconds."
        )
    return None
