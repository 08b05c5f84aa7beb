"""The last few requests and replies, which the runner holds in memory while the user asks for that."""

from msgspec import Struct

from engine_runner.protocol.operation import Operation

MOST_TURNS_KEPT = 10


class TextsKept(Struct, frozen=True):
    is_on: bool
    turns: tuple[float, ...] = ()
    """When each turn whose text is held began, as in the history's `time`."""


class TurnText(Struct, frozen=True, kw_only=True):
    """What the client sent and what it got, laid out for reading and as it was."""

    request: str
    reply: str
    raw_request: str
    raw_reply: str


class KeepTexts(Operation[TextsKept], frozen=True):
    """Switch the keeping on, or off, which drops what is held. It is off whenever the runner starts."""

    operation = "texts.keep"
    is_on: bool


class ListTexts(Operation[TextsKept], frozen=True):
    operation = "texts.list"


class ReadText(Operation[TurnText | None], frozen=True):
    """None if it is not held, or no longer."""

    operation = "texts.read"
    began: float
