"""The values that pass between the APIs, the scheduler and the logs."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field


def wire_json(value):
    """JSON as the engine writes it: compact, with sorted keys."""
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


class ApiError(Exception):
    def __init__(self, status, code, message, param=None, kind=None):
        super().__init__(message)
        kinds = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
        self.status = status
        self.fields = {
            "code": code,
            "message": message,
            "param": param,
            "type": kind or kinds.get(status, "invalid_request_error"),
        }


class ClientGoneError(Exception):
    def __init__(self):
        super().__init__("client disconnected")


@dataclass(frozen=True)
class Message:
    role: str  # system, user, assistant or tool
    text: str
    images: int = 0
    reasoning: str = ""
    calls: str = ""


def call_text(name, arguments):
    return name + wire_json(json.loads(arguments) if isinstance(arguments, str) else arguments)


@dataclass
class Turn:
    """A generation request, whichever API it came through."""

    protocol: str
    model: str
    stream: bool
    messages: list[Message]
    tools: dict[str, dict]  # the schema of each tool's arguments, by its name
    tool_choice: str
    max_tokens: int
    client_set_limit: bool
    thinking: bool
    effort: str | None
    preserve_thinking: bool
    sampling: dict
    prompt_field: str
    session: str | None = None
    response_id: str | None = None
    id: int = 0
    answer_now: bool = False
    prompt_tokens: int = 0
    stop_strings: tuple[str, ...] = ()


@dataclass
class Result:
    """What has become of a turn so far. Durations are in seconds."""

    finish: str = "cancelled"
    reasoning: str = ""
    text: str = ""
    tool_call: tuple[str, dict] | None = None
    tokens: list[str] = field(default_factory=list)
    reasoning_tokens: int = 0
    cached: int = 0
    prefilled: int = 0
    reuse_path: str = ""
    rounds: int = 0
    drafted: int = 0
    accepted_at: Counter = field(default_factory=Counter)  # by position in the draft
    began: float = field(default_factory=time.perf_counter)
    queue: float = 0.0
    prefill: float = 0.0
    ttft: float = 0.0
    decode: float = 0.0
    total: float = 0.0
    loop_detected: bool = False
    generated: Message | None = None  # what the cache holds, where the client gets something else

    @property
    def message(self):
        calls = call_text(*self.tool_call) if self.tool_call else ""
        return Message("assistant", self.text, reasoning=self.reasoning, calls=calls)

    @property
    def accepted(self):
        return self.accepted_at.total()

    @property
    def prefill_rate(self):
        return self.prefilled / self.prefill if self.prefill else None

    @property
    def decode_rate(self):
        return (len(self.tokens) - 1) / self.decode if len(self.tokens) > 1 else None


@dataclass(frozen=True)
class Interval:
    seconds: float
    prefilled: int
    decoded: int
    rounds: int
    row_rounds: int
    scheduler: dict[str, int]  # running, prefilling, decode_ready, waiting

    @property
    def batch(self):
        return self.row_rounds / self.rounds if self.rounds else None
