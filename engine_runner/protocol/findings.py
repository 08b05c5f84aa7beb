"""`Findings`: what the guard has seen of a reply. No text of the reply is in it."""

from msgspec import Struct

from engine_runner.protocol.history import Spoiled


class Findings(Struct, frozen=True):
    thinking: bool = False
    """The latest words were thinking."""
    answering: bool = False
    """Some of the answer's text has come."""
    calls_tool: bool = False
    tools_called: tuple[str, ...] = ()
    """The name of each call's tool, whether the engine or the guard made the call."""
    garbage: bool = False
    """It is what a numerical fault gives, and no sound answer could be."""
    spoiled: Spoiled | None = None
    repairs: tuple[str, ...] = ()
    error_code: str | None = None
    """The code of the error with which the guard ended the reply."""
    response_id: str | None = None
    """By which a later request of the Responses API may continue it."""
    thinking_characters: int = 0
    answer_characters: int = 0
    """Of its text, without its tool calls."""
