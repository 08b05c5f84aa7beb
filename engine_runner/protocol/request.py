"""`Request`: what the gateway knows of one request. It is parsed once, and each later stage adds to it."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from engine_runner.protocol.history import OWN_CLIENT, ColdCause, RequestKind, Spoiled
from engine_runner.protocol.identity import Identity

CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"

Repair = Literal[
    "tool_call", "end_loop", "cold_restart", "requeue",
    "namespace_tools", "tool_text", "leading_system", "effort", "response_not_found",
    "prompt_cache_key", "prompt_cache_retention", "client_metadata", "verbosity", "reasoning_summary",
    "encrypted_reasoning", "parallel_tool_calls", "title_format", "unkept_thinking",
]  # fmt: skip

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Prompt:
    """A checksum of each part, which tells what has changed and is the same after a restart of the app."""

    effort: int
    tools: int
    system: int
    messages: tuple[int, ...]
    before_last_reply: int = 0
    """How many messages made the prompt that the last reply in it answered."""
    has_tools: bool = False
    has_replies: bool = False
    ends_with_user: bool = False
    aside: str | None = None
    """What its last message says that it is for, where that is no turn of the conversation."""
    identity: Identity = field(default_factory=Identity)
    replies: frozenset[int] = frozenset()
    """The places in `messages` of the model's replies."""
    thoughts: frozenset[int] = frozenset()
    """The places of those replies that came back with their thinking."""


@dataclass
class Notes:
    """What becomes of a request, for the panel and the history. No text of a prompt or a reply is in it."""

    client: str
    route: str
    size: int
    number: int = field(default_factory=lambda: next(_numbers))
    kind: RequestKind | None = None
    conversation: str | None = None
    project: str | None = None
    cold_cause: ColdCause | None = None
    """Why it would be cold. Only the engine's figures tell whether it is."""
    cold_detail: str | None = None
    spoiled: Spoiled | None = None
    repairs: list[str] = field(default_factory=list)
    error_code: str | None = None
    thinking: bool = False
    answering: bool = False
    calls_tool: bool = False
    garbage: bool = False
    engine_id: str | None = None
    """The engine's name for the request, while it runs."""
    response_id: str | None = None

    @property
    def is_own(self) -> bool:
        return self.client.startswith(OWN_CLIENT)

    def repaired(self, repair: str) -> None:
        if repair not in self.repairs:
            self.repairs.append(repair)


@dataclass(eq=False)
class Request:
    notes: Notes
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    generates: bool = False
    model: str | None = None
    prompt: Prompt | None = None
    """None for a body that is no prompt, or that cannot be read: the engine words that refusal."""
    previous_response_id: str | None = None
    reply_limit: int | None = None
    needed_repairs: frozenset[str] = frozenset()
    """The shapes in it that some builds refuse, by the names that resources/repairs.yaml gives them."""

    @property
    def route(self) -> str:
        return self.notes.route

    @property
    def client(self) -> str:
        return self.notes.client

    @property
    def is_own(self) -> bool:
        """Whether the app itself sent it, as in a check or a benchmark."""
        return self.notes.is_own
