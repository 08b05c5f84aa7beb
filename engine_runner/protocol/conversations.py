"""Conversations that are kept on disk, so that the turn after a restart need not read them again."""

from typing import Any, Literal

from msgspec import Struct, field

from engine_runner.protocol.operation import CallersOperation, Operation
from engine_runner.protocol.snapshot import Notice

Keeping = Literal["checkpoints", "slots", "cache_file"]
"""omp-ninfer's engine saves each conversation, llama.cpp a slot's file for each, and ninfer-all
its whole cache in one file."""

NOT_ENCRYPTED = "Saved conversations are not encrypted. Whoever can read your files can recover their text."
COLD_RESTART = (
    "This engine does not save conversations, so the turn after a restart reads the whole conversation "
    "again. That is slower, and nothing is lost."
)


class SavedConversation(Struct, frozen=True, kw_only=True):
    id: str
    kind: Keeping
    path: str
    bytes: int
    saved_at: float
    """In seconds since the epoch."""
    tokens: int | None = None
    warm: bool | None = None
    """Whether the present set-up can resume it."""
    differs_in: tuple[str, ...] = ()
    """What has changed since it was saved, such as "engine" or "kv-dtype"."""
    client: str | None = None
    """With `used_at`, from the turn in the history that has this length."""
    used_at: float | None = None


class SavedConversations(Struct, frozen=True, kw_only=True):
    conversations: tuple[SavedConversation, ...]
    """Of every build, newest first."""
    keeping: Keeping | None
    """How the present set-up saves them; None if a restart is cold."""
    unsaved: int = 0
    """Conversations whose latest turn is only in the running engine."""
    encrypted: bool = False


class ListConversations(CallersOperation[SavedConversations], frozen=True):
    operation = "conversations.list"


class DeleteConversations(Operation[tuple[SavedConversation, ...]], frozen=True):
    """Delete saved copies, and give those that went. Clients keep their own history."""

    operation = "conversations.delete"
    ids: tuple[str, ...] = ()
    """Each is an id, or enough of its beginning to be unique."""
    everything: bool = False
    """All of them, and also those that a running engine has yet to save."""


class AgentOpened(Operation[None], frozen=True):
    """Have the head with which this agent last began read ahead, where the engine can reuse one."""

    operation = "conversations.agent_opened"
    agent: str


class PreviewChange(CallersOperation[Notice | None], frozen=True):
    """A warning if the next start, after this change, would make conversations go cold. Changes nothing."""

    operation = "conversations.preview_change"
    settings: dict[str, Any] = field(default_factory=dict)
    """As for ChangeSettings. With none, it is about the changes that are saved but not yet in force."""
    options: dict[str, str | int | float | bool | None] = field(default_factory=dict)
    """On top of the profile, as for ChangeProfile."""
    other_engine: bool = False
    """Another build, which need not be installed yet."""
