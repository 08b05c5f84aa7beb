"""NInfer's arguments, start-up lines and routes."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import msgspec
from msgspec import structs

from engine_runner.families.base import (
    MEMORY,
    UNKNOWN_CONTEXT,
    WARMING,
    WEIGHTS,
    Family,
    Get,
    Listening,
    ReportFile,
    is_count,
    phase_of,
    with_context,
)
from engine_runner.families.events import Event
from engine_runner.families.failures import LISTENING
from engine_runner.families.ninfer.cache_file import read_restore_line
from engine_runner.families.ninfer.checkpoints import CheckpointSaver
from engine_runner.families.ninfer.reports import read_ninfer_line
from engine_runner.families.ninfer.request_log import RequestLog
from engine_runner.families.saving import Saver, SaverServices
from engine_runner.formats.json_values import decoded, field_at
from engine_runner.formats.model_header import ModelHeader
from engine_runner.profiles.options import Options
from engine_runner.protocol.serving import LoadProgress, Served
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.conversations import Store

STATS_INTERVAL_MS = 250
_SLOWEST_TOK_S = 250
"""An RTX 3090 reads a full context at about 690."""

# One table serves every log era, since no era's words mean something else in another.
_PERCENT = re.compile(r"\bload(?:ing)?\s+weights\s+(\d{1,3}(?:\.\d+)?)%")
_BYTES = re.compile(r"phase=weights-materialize .*completed_bytes=(\d{1,20}) total_bytes=([1-9]\d{0,19})")
_PHASES = (
    (re.compile(r"starting engine"), "Starting the engine"),
    (re.compile(r"loading model|loading weights"), WEIGHTS),
    (re.compile(r"calibrating"), "Measuring the card, once, for up to six minutes"),
    (re.compile(r"pinning host"), "Reserving the host cache"),
    (re.compile(r"loading prefix cache"), "Restoring saved conversations"),
    (re.compile(r"model loaded in|weights ready|host (?:state|KV) pinned"), MEMORY),
    (re.compile(r"warming up|CUDA graphs ready|engine ready"), WARMING),
)


class Ninfer(Family):
    kind = "ninfer"
    probe_path = "/v1/models"
    needs_card = True
    needs_ascii = True
    without_thinking: ClassVar[Mapping[str, Any]] = {"reasoning_effort": "none"}
    keeping = "checkpoints"
    bench_depths = (1024, 8192, 32768)

    @property
    def title(self) -> str:
        return f"NInfer ({self.name})"

    def watch_flags(self, request_log: Path | None) -> dict[str, list[str]]:
        return {
            "request-log-jsonl": [str(request_log)],
            "log-stats-interval-ms": [str(STATS_INTERVAL_MS)],
            "stats-interval": [f"{STATS_INTERVAL_MS}ms"],
        }

    def context_of_a_request(self, tokens: int, concurrency: int, model: ModelHeader) -> int:
        return tokens

    def thinks(self, options: Options, model: ModelHeader) -> bool:
        return "no-thinking" not in options

    def read_line(self, line: str) -> LoadProgress | Listening | Notice | None:
        if LISTENING.search(line):
            return Listening()
        if counts := _BYTES.search(line):
            return LoadProgress(WEIGHTS, min(1.0, int(counts[1]) / int(counts[2])))
        if percent := _PERCENT.search(line):
            return LoadProgress(WEIGHTS, min(1.0, float(percent[1]) / 100))
        return read_restore_line(line) or phase_of(_PHASES, line)

    def read_served(self, probe_body: bytes, expected: Served) -> Served:
        model = field_at(decoded(probe_body), "data", 0)
        sizes = (
            field_at(model, "max_model_len"),
            field_at(model, "context_window"),
            field_at(model, "meta", "n_ctx"),
        )
        served = with_context(expected, next(filter(is_count, sizes), None))
        model_id = field_at(model, "id")
        return (
            structs.replace(served, model_id=model_id) if isinstance(model_id, str) and model_id else served
        )

    async def examine(self, entry: dict[str, Any], assumed: Served, get: Get) -> Served:
        served = self.read_served(msgspec.json.encode({"data": [entry]}), assumed)
        if self.name == "other":
            return served
        if served.context_tokens == UNKNOWN_CONTEXT:
            served = structs.replace(served, family="august")
        served = structs.replace(served, thinking=True, concurrency=1)
        status, body = await get("/v1/ninfer/status")
        if status != 200 or not isinstance(report := decoded(body), dict):
            return served
        lanes = field_at(report, "scheduler", "max_concurrency")
        # The checkpoint routes exist only when the server was given a folder for them.
        status, _ = await get(f"/v1/ninfer/checkpoints/{'0' * 64}/status")
        return structs.replace(
            served, family="durable", concurrency=lanes if is_count(lanes) else 1, durable=status == 200
        )

    def report_reader(self) -> Callable[[str, float], Event | None]:
        return read_ninfer_line

    def report_file(self, path: Path) -> ReportFile:
        return RequestLog(path)

    def silent_seconds(self, prompt_tokens: float) -> float:
        return prompt_tokens / _SLOWEST_TOK_S

    def saver(self, services: SaverServices, store: Store) -> Saver:
        return CheckpointSaver(services, store)
