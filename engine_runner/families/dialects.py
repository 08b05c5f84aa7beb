"""What each kind of engine prints as it starts, and what it reports once it is ready."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import structs

from engine_runner.families.base import Listening
from engine_runner.families.failures import LISTENING, WITHOUT_CUDA, explain_exit, recognise_line
from engine_runner.formats.json_values import UNREADABLE, field_at
from engine_runner.protocol.codes import VRAM_CODES, Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.serving import LoadProgress, Served
from engine_runner.protocol.snapshot import Notice

_WEIGHTS = "Loading the model"
_MEMORY = "Reserving memory"
_WARMING = "Warming up"

# One table serves every log era, since no era's words mean something else in another.
_NINFER_PERCENT = re.compile(r"\bload(?:ing)?\s+weights\s+(\d{1,3}(?:\.\d+)?)%")
_NINFER_BYTES = re.compile(
    r"phase=weights-materialize .*completed_bytes=(\d{1,20}) total_bytes=([1-9]\d{0,19})"
)
_NINFER_PHASES = (
    (re.compile(r"starting engine"), "Starting the engine"),
    (re.compile(r"loading model|loading weights"), _WEIGHTS),
    (re.compile(r"calibrating"), "Measuring the card, once, for up to six minutes"),
    (re.compile(r"pinning host"), "Reserving the host cache"),
    (re.compile(r"model loaded in|weights ready|host (?:state|KV) pinned"), _MEMORY),
    (re.compile(r"warming up|CUDA graphs ready|engine ready"), _WARMING),
)
_LLAMA_PHASES = (
    (re.compile(r"loading model"), _WEIGHTS),
    (re.compile(r"constructing llama_context"), _MEMORY),
    (re.compile(r"warming up"), _WARMING),
)


def reply_limit(wanted: int, context_tokens: int) -> int:
    """Engines reserve a reply's whole limit, and clients subtract it from the context."""
    return max(1, min(wanted, context_tokens // 4))


@dataclass(frozen=True)
class _Dialect:
    memory_advice: str = ""
    """What only the planner knows, for a failure that is about the card's memory."""

    def explain_exit(self, code: int, last_lines: Sequence[str], served: Served | None = None) -> Problem:
        problem = explain_exit(code, last_lines, served)
        if problem.code in VRAM_CODES and self.memory_advice:
            return structs.replace(problem, hint=f"{problem.hint} {self.memory_advice}")
        return problem


class NinferDialect(_Dialect):
    probe_path = "/v1/models"

    def read_line(self, line: str) -> LoadProgress | Listening | None:
        if LISTENING.search(line):
            return Listening()
        if counts := _NINFER_BYTES.search(line):
            return LoadProgress(_WEIGHTS, min(1.0, int(counts[1]) / int(counts[2])))
        if percent := _NINFER_PERCENT.search(line):
            return LoadProgress(_WEIGHTS, min(1.0, float(percent[1]) / 100))
        return _phase(_NINFER_PHASES, line)

    def read_served(self, probe_body: bytes, expected: Served) -> Served:
        model = field_at(_decode(probe_body), "data", 0)
        sizes = (
            field_at(model, "max_model_len"),
            field_at(model, "context_window"),
            field_at(model, "meta", "n_ctx"),
        )
        served = _with_context(expected, next(filter(_is_count, sizes), None))
        model_id = field_at(model, "id")
        return (
            structs.replace(served, model_id=model_id) if isinstance(model_id, str) and model_id else served
        )


class LlamaDialect(_Dialect):
    probe_path = "/props"  # its /v1/models needs no key

    def read_line(self, line: str) -> LoadProgress | Listening | Notice | None:
        if WITHOUT_CUDA.search(line) and (known := recognise_line(line)):
            title = "The engine runs on the processor instead of the card, which is far slower."
            return Notice(Code.WITHOUT_CUDA, title, f"{known.problem.title} {known.problem.hint}", "warning")
        return Listening() if LISTENING.search(line) else _phase(_LLAMA_PHASES, line)

    def read_served(self, probe_body: bytes, expected: Served) -> Served:
        report = _decode(probe_body)
        # llama-server caps the context at the model's own and divides it among its slots, without a word.
        served = _with_context(expected, field_at(report, "default_generation_settings", "n_ctx"))
        slots, vision = field_at(report, "total_slots"), field_at(report, "modalities", "vision")
        return structs.replace(
            served,
            concurrency=slots if _is_count(slots) else served.concurrency,
            vision=vision if isinstance(vision, bool) else served.vision,
        )


def _phase(phases: Sequence[tuple[re.Pattern[str], str]], line: str) -> LoadProgress | None:
    return next((LoadProgress(phase) for pattern, phase in phases if pattern.search(line)), None)


def _with_context(served: Served, tokens: Any) -> Served:
    if not _is_count(tokens):
        return served
    limit = reply_limit(served.max_output_tokens, tokens)
    return structs.replace(served, context_tokens=tokens, max_output_tokens=limit)


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _decode(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except UNREADABLE:
        return None
