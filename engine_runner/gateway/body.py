"""The members of a request's body that the gateway reads, on any of the three APIs. Texts stay as bytes."""

import re

import msgspec
from msgspec import Raw, Struct

from engine_runner.protocol.identity import OWN_FIELD

NOTHING = Raw(b"null")
"""The very object that a member has when the request leaves it out."""
INSTRUCTING = ("system", "developer")

# The types of a message's parts.
PLAIN_PARTS = frozenset(
    ("text", "input_text", "output_text", "thinking", "redacted_thinking", "tool_use", "tool_result")
)
PICTURES = frozenset(("image", "image_url", "input_image"))
VIDEOS = frozenset(("video_url", "input_video"))
DOCUMENTS = frozenset(("document", "file", "input_file"))

_NO_TEXT = (b"null", b'""')
_OPENING_BYTES = 600
# A backslash and a whole pair are matched too, so that neither is taken for the start of a half.
_HALF_CHARACTER = re.compile(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)


class Message(Struct, gc=False):
    """A message, or an item of the Responses API. Ids are left out, as they are no part of the prompt."""

    role: str = ""
    type: str = ""
    content: Raw = NOTHING
    reasoning_content: Raw = NOTHING
    tool_calls: Raw = NOTHING
    arguments: Raw = NOTHING
    output: Raw = NOTHING

    @property
    def opening(self) -> bytes:
        return bytes(memoryview(self.content)[:_OPENING_BYTES])

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" or self.type in ("function_call", "reasoning")

    @property
    def holds_thinking(self) -> bool:
        if self.type == "reasoning" or bytes(memoryview(self.reasoning_content)[:5]) not in _NO_TEXT:
            return True
        opening = self.opening if self.role == "assistant" else b""
        return b'"thinking"' in opening or b"<think>" in opening


class Body(Struct):
    model: str | None = None
    messages: list[Message] = []
    input: list[Message] | str | None = None
    system: Raw = NOTHING
    instructions: Raw = NOTHING
    tools: Raw = NOTHING
    tool_choice: Raw = NOTHING
    previous_response_id: str | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    max_output_tokens: int | None = None
    reasoning_effort: Raw = NOTHING
    enable_thinking: Raw = NOTHING
    preserve_thinking: Raw = NOTHING
    chat_template_kwargs: Raw = NOTHING
    reasoning: Raw = NOTHING
    thinking: Raw = NOTHING
    output_config: Raw = NOTHING
    response_format: Raw = NOTHING
    text: Raw = NOTHING
    store: Raw = NOTHING
    stop: Raw = NOTHING
    stop_sequences: Raw = NOTHING
    own_field: Raw = msgspec.field(name=OWN_FIELD, default=Raw())


def is_list(value: Raw) -> bool:
    return memoryview(value)[0] == ord("[")


def whole_characters(body: bytes) -> bytes:
    """The JSON with U+FFFD for each half of a character, which is left where a text is cut at an emoji."""
    return _HALF_CHARACTER.sub(lambda found: rb"\ufffd" if found[1] else found[0], body)
