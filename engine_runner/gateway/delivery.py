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
_COUNT = re.compile(rb'"(\w+_tokens)": ?(\d{1,9})')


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
    """With its cached part."""
    output: int | None = None
    cached: int | None = None
    thinking: int | None = None
    """The part of `output` that was thinking."""

    @classmethod
    def in_tail(cls, tail: bytes) -> "TokenCounts":
        """The last counts that the end of a reply states, in any of the three APIs."""
        stated = {name.decode(): int(digits) for name, digits in _COUNT.findall(tail)}
        output = stated.get("completion_tokens", stated.get("output_tokens"))
        cached = stated.get("cached_tokens", stated.get("cache_read_input_tokens"))
        prompt = stated.get("prompt_tokens")
        if prompt is None and "input_tokens" in stated:
            # The Messages API counts the cached parts beside the input, and the Responses API within it.
            beside = ("cache_read_input_tokens", "cache_creation_input_tokens")
            prompt = stated["input_tokens"] + sum(stated.get(name, 0) for name in beside)
        return cls(prompt or None, output, cached, stated.get("reasoning_tokens"))

    @property
    def cached_share(self) -> float | None:
        """The part of the prompt that came from the cache, from 0 to 1."""
        return self.cached / self.prompt if self.prompt and self.cached is not None else None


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
