"""`TurnReport`: what the panel and the history may know of a turn. No text of a prompt is in it."""

from typing import Literal

from msgspec import Struct

from engine_runner.protocol.history import ColdCause, RequestKind, Spoiled

Outcome = Literal["done", "cancelled", "refused", "broken"]
"""How a turn ended: whole, dropped by its client, answered with an error, or cut short."""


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
    project: str | None = None
    cold_cause: ColdCause | None = None
    """Why it would be cold. Only the engine's figures tell whether it is."""
    cold_detail: str | None = None
    warming_seconds: float = 0.0
    """How long it waited for the app's own work on the cache."""
    thinking: bool = False
    answering: bool = False
    spoiled: Spoiled | None = None
    repairs: tuple[str, ...] = ()
    error_code: str | None = None
    prompt_tokens: int | None = None
    """From the usage at the end of the reply, which not every reply has."""
    output_tokens: int | None = None
