"""llama-server's arguments, start-up lines and routes."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from msgspec import structs

from engine_runner.families.base import (
    MEMORY,
    WARMING,
    WEIGHTS,
    Family,
    Get,
    Listening,
    is_count,
    phase_of,
    with_context,
)
from engine_runner.families.events import Event
from engine_runner.families.failures import LISTENING, WITHOUT_CUDA, recognise_line
from engine_runner.families.llama_cpp.reports import LlamaLines
from engine_runner.families.llama_cpp.slot_saver import SlotSaver
from engine_runner.families.saving import Saver, SaverServices
from engine_runner.formats.json_values import decoded, field_at
from engine_runner.formats.model_header import ModelHeader
from engine_runner.profiles.options import Options, number
from engine_runner.profiles.profile import Profile
from engine_runner.protocol.advice import preceded
from engine_runner.protocol.codes import Code
from engine_runner.protocol.serving import LoadProgress, Served
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.conversations import Store

_SLOWEST_TOK_S = 4
"""On a processor."""
_BATCH_TOKENS = 4096
"""It reports progress after each batch, which is half of this by default."""

_PHASES = (
    (re.compile(r"loading model"), WEIGHTS),
    (re.compile(r"constructing llama_context"), MEMORY),
    (re.compile(r"warming up"), WARMING),
)


class LlamaCpp(Family):
    kind = "llama.cpp"
    probe_path = "/props"  # its /v1/models needs no key
    needs_card = False
    needs_ascii = False
    without_thinking: ClassVar[Mapping[str, Any]] = {"chat_template_kwargs": {"enable_thinking": False}}
    to_the_limit: ClassVar[Mapping[str, Any]] = {"ignore_eos": True}
    keeping = "slots"
    bench_depths = (512, 4096)

    @property
    def title(self) -> str:
        return self.name

    def watch_flags(self, request_log: Path | None) -> dict[str, list[str]]:
        return {"metrics": [], "slots": []}

    def options_for(self, options: Options, profile: Profile, model: ModelHeader) -> Options:
        options = {"alias": model.model_id} | options
        if model.can_keep_thinking and "chat-template-kwargs" not in profile.changes:
            options["chat-template-kwargs"] = '{"preserve_thinking":true}'
        if model.context_tokens and "ctx-size" not in profile.changes:
            # It would reserve the memory for more, and still stop at the model's limit.
            tokens = min(number(options, "ctx-size"), model.context_tokens * number(options, "parallel", 1))
            options |= {"ctx-size": str(tokens)} if tokens > 0 else {}
        return options

    def context_of_a_request(self, tokens: int, concurrency: int, model: ModelHeader) -> int:
        return min(tokens // concurrency, model.context_tokens or tokens)

    def thinks(self, options: Options, model: ModelHeader) -> bool:
        return bool(model.thinking) and options.get("reasoning") != "off"

    def read_line(self, line: str) -> LoadProgress | Listening | Notice | None:
        if WITHOUT_CUDA.search(line) and (known := recognise_line(line)):
            title = "The engine runs on the processor instead of the card, which is far slower."
            return Notice.advising(
                Code.WITHOUT_CUDA, title, preceded(known.problem.title, known.problem.advice), "warning"
            )
        return Listening() if LISTENING.search(line) else phase_of(_PHASES, line)

    def read_served(self, probe_body: bytes, expected: Served) -> Served:
        report = decoded(probe_body)
        # llama-server caps the context at the model's own and divides it among its slots, without a word.
        served = with_context(expected, field_at(report, "default_generation_settings", "n_ctx"))
        slots, vision = field_at(report, "total_slots"), field_at(report, "modalities", "vision")
        return structs.replace(
            served,
            concurrency=slots if is_count(slots) else served.concurrency,
            # With no --parallel it has four slots, on one pool of a single context.
            pool_tokens=served.context_tokens * expected.concurrency,
            vision=vision if isinstance(vision, bool) else served.vision,
            text_only=not vision if isinstance(vision, bool) else served.text_only,
        )

    async def examine(self, entry: dict[str, Any], assumed: Served, get: Get) -> Served:
        _, body = await get(self.probe_path)
        return self.read_served(body, structs.replace(assumed, thinking=b"<think>" in body))

    def report_reader(self) -> Callable[[str, float], Event | None]:
        return LlamaLines().read

    def silent_seconds(self, prompt_tokens: float) -> float:
        return min(prompt_tokens, _BATCH_TOKENS) / _SLOWEST_TOK_S

    def saver(self, services: SaverServices, store: Store) -> Saver:
        return SlotSaver(services, store)
