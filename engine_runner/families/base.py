"""`Family`: all that differs between engines, so that no other code asks which one it has."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from msgspec import structs

from engine_runner.families.events import Event, SlotReader
from engine_runner.families.failures import explain_exit
from engine_runner.families.saving import Saver, SaverServices
from engine_runner.formats.model_header import ModelHeader
from engine_runner.profiles.options import Options
from engine_runner.profiles.profile import Profile
from engine_runner.protocol.codes import VRAM_CODES
from engine_runner.protocol.conversations import Keeping
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.serving import EngineKind, FamilyName, LoadProgress, Served, StopRecipe
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.conversations import Store

WEIGHTS = "Loading the model"
MEMORY = "Reserving memory"
WARMING = "Warming up"
UNKNOWN_CONTEXT = 1

Get = Callable[[str], Awaitable[tuple[int, bytes]]]


@dataclass(frozen=True)
class Listening:
    """The engine says that it serves. The supervisor still asks it."""


class ReportFile(Protocol):
    """A file to which an engine appends its reports. Every method blocks."""

    @property
    def in_use(self) -> bool: ...

    def protect(self) -> None: ...

    def read(self, now: float) -> list[Event]: ...

    def empty_beyond(self, limit: int) -> None: ...


@dataclass(frozen=True)
class Family(ABC):
    """Builds that behave alike. What one build has or lacks is read from its --help instead."""

    name: FamilyName
    fault_exit: int | None = None
    """How it leaves after a fault of the whole engine, to be started afresh."""
    slot_reader: Callable[[], SlotReader] | None = None
    """For its /slots route, where that shows progress."""
    calibrates: bool = False
    """Its first start measures the card, and its --help loads no back end."""
    keeps_one_conversation: bool = False
    """Each lane holds only its last request, so any other can take the cache."""
    forgets_at_cancel: bool = False
    """A dropped request empties its lane. Such a build also gives a new request its lowest idle lane."""
    has_one_checkpoint: bool = False
    """A prompt that it has read serves only the turn that goes on with the opening of its reply."""
    reuses_head: bool = False
    """A new conversation can go on from the tools and system prompt of another."""
    rewrites_arguments: bool = False
    """Its tool parser trims each value and reads it as JSON, which changes what a tool writes to a file."""
    knows_facts: bool = True
    """Every model that it serves can name the capital of France. A tiny GGUF may not."""

    kind: ClassVar[EngineKind]
    probe_path: ClassVar[str]
    """A cheap GET route that needs the key and answers 200 only once the model is loaded."""
    needs_card: ClassVar[bool]
    """Without it, the engine runs on the processor what does not fit on the card."""
    needs_ascii: ClassVar[bool]
    """On Windows it dies of any other letter in its arguments."""
    without_thinking: ClassVar[Mapping[str, Any]]
    """The fields of a chat request that turn thinking off."""
    to_the_limit: ClassVar[Mapping[str, Any]] = {}
    """The fields that make a reply go on until its limit, where there are such."""
    keeping: ClassVar[Keeping]
    """How its `saver` keeps conversations."""
    bench_depths: ClassVar[tuple[int, ...]]

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def watch_flags(self, request_log: Path | None) -> dict[str, list[str]]:
        """The flags that make it report its figures, each with its value. A build gets those that it has."""

    def options_for(self, options: Options, profile: Profile, model: ModelHeader) -> Options:
        """The profile's options, with what follows from the model."""
        return options

    @abstractmethod
    def context_of_a_request(self, tokens: int, concurrency: int, model: ModelHeader) -> int: ...

    @abstractmethod
    def thinks(self, options: Options, model: ModelHeader) -> bool: ...

    @abstractmethod
    def read_line(self, line: str) -> LoadProgress | Listening | Notice | None:
        """What a line of start-up output means."""

    @abstractmethod
    def read_served(self, probe_body: bytes, expected: Served) -> Served:
        """Correct the expectation with what the ready engine reports."""

    @abstractmethod
    async def examine(self, entry: dict[str, Any], assumed: Served, get: Get) -> Served:
        """What somebody else's server serves, given its entry in /v1/models."""

    @abstractmethod
    def report_reader(self) -> Callable[[str, float], Event | None]:
        """Reads one launch's lines about its requests."""

    def report_file(self, path: Path) -> ReportFile | None:
        return None

    @abstractmethod
    def silent_seconds(self, prompt_tokens: float) -> float:
        """How long it may read a prompt without a sign of life."""

    @abstractmethod
    def saver(self, services: SaverServices, store: Store) -> Saver: ...

    def explain_exit(self, code: int, last_lines: Sequence[str], *, was_ready: bool = False) -> Problem:
        return explain_exit(code, last_lines, was_ready=was_ready, is_fault=code == self.fault_exit)


@dataclass(frozen=True)
class LaunchPlan:
    argv: tuple[str, ...]
    environment: Mapping[str, str]
    """The engine's whole environment."""
    folder: Path
    port: int
    key: str
    expected: Served
    family: Family
    stop: StopRecipe
    gpu_uuids: tuple[str, ...] = ()
    """The cards that it is bound to."""
    request_log: Path | None = None
    """Where NInfer appends its JSON lines; None on a build without that log."""
    notices: tuple[Notice, ...] = ()
    store: Store | None = None
    """Where conversations are saved; None if a restart is cold."""
    cache_file: Path | None = None
    suspends: bool = False
    """It can give the card back and keep its conversations."""
    memory_advice: str = ""
    """What only the planner knows, for a failure that is about the card's memory."""

    @property
    def gpu_uuid(self) -> str | None:
        return next(iter(self.gpu_uuids), None)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def explain_exit(self, code: int, last_lines: Sequence[str], served: Served | None = None) -> Problem:
        problem = self.family.explain_exit(code, last_lines, was_ready=served is not None)
        if problem.code in VRAM_CODES and self.memory_advice:
            return problem.with_more(self.memory_advice)
        return problem


def reply_limit(wanted: int, context_tokens: int) -> int:
    """Engines reserve a reply's whole limit, and clients subtract it from the context."""
    return max(1, min(wanted, context_tokens // 4))


def phase_of(phases: Sequence[tuple[re.Pattern[str], str]], line: str) -> LoadProgress | None:
    return next((LoadProgress(phase) for pattern, phase in phases if pattern.search(line)), None)


def with_context(served: Served, tokens: Any) -> Served:
    if not is_count(tokens):
        return served
    limit = reply_limit(served.max_output_tokens, tokens)
    return structs.replace(served, context_tokens=tokens, max_output_tokens=limit)


def is_count(value: object) -> bool:
    return type(value) is int and value > 0
