"""`Request`: what the gateway knows of one request. It is read once, and never changes."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from engine_runner.protocol.history import OWN_CLIENT
from engine_runner.protocol.identity import Identity

CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
WARM = "/v1/warm"

Repair = Literal[
    "tool_call", "ask_again", "whole_values", "end_loop", "cold_restart", "requeue",
    "thinking_level", "effort", "no_effort",
    "picture", "document", "unknown_part", "tool_picture", "picture_detail", "stray_picture", "old_pictures",
    "odd_picture", "every_picture",
    "leading_system", "late_system", "misplaced_system", "cut_call", "call_name", "tool_text", "tool_pairs",
    "reply_order", "foreign_thinking", "unknown_item", "item_fields", "empty_message", "no_question",
    "half_character", "namespace_tools", "hosted_tools",
    "context_full", "response_not_found", "way_out",
    "prompt_cache_key", "prompt_cache_retention", "client_metadata", "verbosity", "reasoning_summary",
    "encrypted_reasoning", "parallel_tool_calls", "title_format", "unkept_thinking",
]  # fmt: skip

NO_THINKING = "none"
"""The APIs' word for the level `off`."""

LARGE_BODY_BYTES = 2**20
"""Work on a body above this size is done on a thread, or it would hold up the other streams."""


class Prompt(Struct, frozen=True):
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
    identity: Identity = Identity()
    replies: frozenset[int] = frozenset()
    """The places in `messages` of the model's replies."""
    thoughts: frozenset[int] = frozenset()
    """The places of those replies that came back with their thinking."""
    through_last_question: int = 0
    """How many messages there are up to the last that the user wrote, and with it."""
    thinking_is_off: bool = False

    @property
    def head(self) -> tuple[int, int, int]:
        """All that stands before the first message."""
        return self.effort, self.tools, self.system

    def begins_with(self, other: "Prompt") -> bool:
        return self.head == other.head and self.messages[: len(other.messages)] == other.messages

    def first(self, count: int) -> "Prompt":
        """This prompt with only its first messages."""
        replies = frozenset(at for at in self.replies if at < count)
        return replace(
            self,
            messages=self.messages[:count],
            replies=replies,
            thoughts=self.thoughts & replies,
            has_replies=bool(replies),
        )

    def after(self, earlier: tuple[int, ...]) -> "Prompt":
        """This prompt as it goes on from a stored response, which answered the `earlier` messages."""
        return replace(self, messages=(*earlier, *self.messages), has_replies=True)


class AskedThinking(Struct, frozen=True, kw_only=True):
    """What a request says about thinking, in whichever fields its API has for that."""

    level: str | None = None
    is_on: bool | None = None
    default: str | None = None
    """The user's level as it was when the request came, in the APIs' words."""
    is_in_template: bool = False
    """Its level stands in chat_template_kwargs."""
    is_constrained: bool = False
    """It forces a call, begins the reply itself, or asks for JSON."""
    fields: frozenset[str] = frozenset()
    """Which of the fields that tell all this it has."""

    @property
    def named_level(self) -> str | None:
        return NO_THINKING if self.is_on is False else self.level


class Request(Struct, frozen=True, eq=False, kw_only=True):
    route: str
    client: str
    """The program that sent it."""
    method: str = "POST"
    target: str = ""
    """The path and query to ask the engine for, where that is not simply the route."""
    body: bytes = b""
    headers: Mapping[str, str] = {}
    generates: bool = False
    model: str | None = None
    prompt: Prompt | None = None
    """None for a body that is no prompt, or that cannot be read: the engine words that refusal."""
    previous_response_id: str | None = None
    reply_limit: int | None = None
    has_stop_strings: bool = False
    """It has either API's field for them, whatever that holds."""
    thinking: AskedThinking = AskedThinking()
    needed_repairs: frozenset[str] = frozenset()
    """The shapes in it that some builds refuse, by the names that resources/repairs.yaml gives them."""

    @property
    def size(self) -> int:
        return len(self.body)

    @property
    def is_own(self) -> bool:
        """Whether the app itself sent it, as in a check or a benchmark."""
        return self.client.startswith(OWN_CLIENT)
