"""`TurnReport`: what the panel and the history may know of a turn. No text of a prompt is in it."""

from typing import Literal

from msgspec import Struct

from engine_runner.protocol.history import ColdCause, RequestKind, Spoiled
from engine_runner.protocol.metrics import WaitingFor

Outcome = Literal["done", "cancelled", "refused", "broken"]
"""How a turn ended: whole, dropped by its client, answered with an error, or cut short."""


class Pace(Struct, frozen=True):
    """When a reply's events arrived. It is kept for attached servers, which report no times to us."""

    sent: float
    """When the request went to the server, in seconds since the epoch, like `first` and `last`."""
    first: float | None = None
    """When the first output came. None for a reply that is no stream."""
    last: float | None = None
    events: int = 0
    first_events: int = 0
    """How many of `events` came together at `first`."""

    def with_output(self, now: float, events: int) -> "Pace":
        return Pace(self.sent, self.first or now, now, self.events + events, self.first_events or events)


class TurnReport(Struct, frozen=True, kw_only=True):
    number: int
    client: str
    route: str
    size: int
    """Of the request's body, in bytes."""
    began: float
    """In seconds since the epoch, like `ended`."""
    ended: float | None = None
    outcome: Outcome = "broken"
    status: int | None = None
    overlapped: bool = False
    """Another turn was open at the same time."""
    kind: RequestKind | None = None
    conversation: str | None = None
    session: str | None = None
    project: str | None = None
    model_id: str | None = None
    """Of the engine that got it."""
    waiting_for: WaitingFor | None = None
    """What holds it at the gateway."""
    behind: int | None = None
    """The number of the turn that it waits for there, if it is one in particular."""
    sent: float | None = None
    """When it went to the engine that has it, or that had it last."""
    first_output: float | None = None
    """None for a reply that is no stream, like the two below."""
    last_output: float | None = None
    last_thought: float | None = None
    cold_cause: ColdCause | None = None
    """Why it would be cold. Only the engine's figures tell whether it is."""
    cold_detail: str | None = None
    warming_seconds: float = 0.0
    """How long it waited for the app's own work on the cache."""
    thinking: bool = False
    answering: bool = False
    thinking_characters: int = 0
    answer_characters: int = 0
    tools_called: tuple[str, ...] = ()
    spoiled: Spoiled | None = None
    repairs: tuple[str, ...] = ()
    error_code: str | None = None
    prompt_tokens: int | None = None
    """From the usage at the end of the reply, which not every reply has."""
    cached_tokens: int | None = None
    output_tokens: int | None = None
    thinking_tokens: int | None = None
    pace: Pace | None = None
