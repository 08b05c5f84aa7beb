"""`Delivery`: what came of sending a request to the engine once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from engine_runner.protocol.findings import Findings

Ending = Literal["answered", "refused", "lost", "cut", "abandoned", "unsent"]
"""
answered   The reply came to its end, or the guard ended it.
refused    The engine gave an error, as its status or as an event in its stream.
lost       The connection broke before the client had got anything.
cut        The connection broke after the client had begun to get the reply.
abandoned  The client left, or the user cancelled the turn.
unsent     This process could open no more connections.
"""

TAIL_BYTES = 1024
"""The usage stands within this much of a reply's end."""
_PROMPT_COUNT = re.compile(rb'"prompt_tokens": ?(\d{1,9})')
_CACHED_COUNT = re.compile(rb'"cached_tokens": ?(\d{1,9})')
_INPUT_COUNT = re.compile(rb'"(?:prompt|input)_tokens": ?([1-9]\d{0,8})')
_OUTPUT_COUNT = re.compile(rb'"(?:completion|output)_tokens": ?(\d{1,9})')


@dataclass(frozen=True)
class ReplyHead:
    status: int
    headers: Mapping[str, str]
    is_stream: bool
    length: int | None
    engine_id: str | None
    """The engine's name for the request."""

    @property
    def ok(self) -> bool:
        return self.status < 400


@dataclass(frozen=True)
class TokenCounts:
    prompt: int | None = None
    output: int | None = None
    cached_share: float | None = None
    """The part of the prompt that came from the cache, from 0 to 1."""

    @classmethod
    def in_tail(cls, tail: bytes) -> "TokenCounts":
        """The last counts that the end of a reply states."""
        prompts = _PROMPT_COUNT.findall(tail)
        outputs = _OUTPUT_COUNT.findall(tail)
        inputs = _INPUT_COUNT.findall(tail)
        cached = _CACHED_COUNT.findall(tail)
        return cls(
            prompt=int(prompts[-1]) if prompts else None,
            output=int(outputs[-1]) if outputs else None,
            cached_share=int(cached[-1]) / int(inputs[-1]) if cached and inputs else None,
        )


@dataclass(frozen=True)
class Delivery:
    ending: Ending
    head: ReplyHead | None = None
    """None if the engine did not begin a reply."""
    rest: bytes = b""
    """What the client has yet to get, should this be the last delivery."""
    error: bytes = b""
    """The engine's own words, when it refused."""
    reached_engine: bool = True
    """False if the engine's port was closed."""
    is_explained: bool = False
    """A stream that was cut has had its error event, from the engine or from a runner nearer to it."""
    findings: Findings = field(default_factory=Findings)
    counts: TokenCounts = field(default_factory=TokenCounts)
