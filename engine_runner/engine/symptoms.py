"""The watchdog's rules, as pure functions: what counts as a symptom, and when the symptoms mean death."""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

import msgspec
from msgspec import Struct

from engine_runner.families.known import FAMILIES
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.protocol.advice import Action, preceded
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.serving import Served

BAD_CHECKS = 2
FAILED_REQUESTS = 5
"""So many different requests must fail with no output in between, since a bad one may come again."""
LONGEST_SILENCE_SECONDS = 60.0
LONGEST_STEP_SECONDS = 25.0
"""More time than this between two checks was not the engine's: the machine slept."""
_LEAST_BYTES_PER_TOKEN = 3
_BUSY_CODES = ("request_queue_timeout", "server_overloaded", "model_loading")
_ABOUT_THE_REQUEST = re.compile(
    r"(image|audio) input is not supported|Failed to parse (messages|tools)|Jinja"
)
"""Errors that are the request's fault, although llama-server gives them a 500."""
_HINT = Action("If it keeps happening, update the driver or try another build. See the engine's log.", "logs")
Health = Literal["ok", "failing", "closed", "silent"]
Fault = Literal["request", "busy", "unexplained", "engine"]
"""Whose an error is: the request's own, a full queue's, nobody's in particular, or the whole engine's."""


@dataclass(frozen=True)
class Symptoms:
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
    return FAMILIES[served.family].silent_seconds(tokens)


def fault_of(reply: bytes, status: int | None) -> Fault:
    """Whose fault an error of the engine's is. One inside a stream has no status."""
    try:
        decoded = msgspec.json.decode(reply, type=_Reply)
    except UNREADABLE:
        decoded = _Reply()
    error = (decoded.response or decoded).error or _Error()
    status = status or (error.code if isinstance(error.code, int) else 500)
    # Anthropic's errors have no code.
    message = error.message or ""
    if status < 500 or _ABOUT_THE_REQUEST.search(message):
        return "request"
    if error.code in _BUSY_CODES or "waiting for admission" in message:
        return "busy"
    if error.code == "service_unavailable" or message == "inference engine is unavailable":
        return "engine"
    return "unexplained"


def after_check(symptoms: Symptoms, seconds: float, health: Health, waiting: list[float]) -> Symptoms:
    """The symptoms after `seconds` with no progress. `waiting` has each open request's `prompt_seconds`."""
    seconds = min(seconds, LONGEST_STEP_SECONDS)
    return replace(
        symptoms,
        # It adds up across requests, since each may give up in the queue long before the limit.
        stalled_seconds=symptoms.stalled_seconds + (seconds if waiting else 0),
        prompt_seconds=max([symptoms.prompt_seconds, *waiting]),
        silent_seconds=symptoms.silent_seconds + seconds if health == "silent" else 0,
        bad_checks=symptoms.bad_checks + 1 if health in ("failing", "closed") else 0,
        health=health,
    )


def after_error(symptoms: Symptoms, fault: Fault, request: int) -> Symptoms:
    """The symptoms after an error. `request` is a hash that tells one request from another."""
    if fault == "unexplained":
        return replace(symptoms, failed_requests=symptoms.failed_requests | {request})
    return replace(symptoms, unavailable=True) if fault == "engine" else symptoms


def cause_of_death(symptoms: Symptoms, stall_seconds: float) -> Problem | None:
    """Why the engine must be taken for dead; None while it may be well."""
    if symptoms.unavailable:
        return Problem.advising(
            Code.ENGINE_UNAVAILABLE, "The engine said that it can no longer generate.", _HINT
        )
    if len(symptoms.failed_requests) >= FAILED_REQUESTS:
        title = f"The engine failed {FAILED_REQUESTS} different requests in a row."
        return Problem.advising(Code.ENGINE_REFUSING, title, _HINT)
    if symptoms.bad_checks >= BAD_CHECKS:
        what = "closed its port" if symptoms.health == "closed" else "failed its health check"
        return Problem.advising(Code.ENGINE_UNHEALTHY, f"The engine {what}.", _HINT)
    if symptoms.silent_seconds >= min(stall_seconds, LONGEST_SILENCE_SECONDS):
        title = f"The engine answered nothing for {math.floor(symptoms.silent_seconds)} s."
        return Problem.advising(Code.ENGINE_FROZEN, title, _HINT)
    if symptoms.stalled_seconds >= stall_seconds + symptoms.prompt_seconds:
        title = f"Requests waited {math.floor(symptoms.stalled_seconds)} s while the engine made no progress."
        return Problem.advising(
            Code.ENGINE_STALLED,
            title,
            preceded("If it is only slow, raise the setting stall_seconds.", _HINT),
        )
    return None
