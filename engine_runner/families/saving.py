"""What the supervisor asks of a family that can save conversations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

from engine_runner.protocol.conversations import SavedConversation
from engine_runner.protocol.snapshot import SaveReport
from engine_runner.storage.conversations import Store

NO_ANSWER = "no answer"


class Ask(Protocol):
    async def __call__(self, method: str, path: str, seconds: float, body: object = None) -> tuple[int, Any]:
        """The engine's status and decoded reply; (0, None) if there is none."""


class Saver(ABC):
    """Saves and restores for one launch. Its coroutines are called one at a time."""

    def __init__(self, ask: Ask, store: Store) -> None:
        self.store = store
        self._ask = ask

    @property
    @abstractmethod
    def unsaved(self) -> frozenset[str]:
        """The paths that a save would write now."""

    @abstractmethod
    async def open(self) -> None:
        """The engine has loaded, and has had no request yet. Raises TrayError if it must not serve."""

    @abstractmethod
    async def conversation_of(self, headers: Mapping[str, str], body: bytes) -> str | None:
        """The conversation that a request will change."""

    @abstractmethod
    def changed(self, conversation: str) -> None: ...

    def holds_exactly(self, slot: int) -> None:  # noqa: B027
        """Note that this slot has just had an `exact_reading` of the main conversation."""

    @abstractmethod
    async def save(self) -> SaveReport: ...

    @abstractmethod
    async def forget(self, saved: SavedConversation) -> None:
        """Tell the engine of a deletion from its store. Raises TrayError if that cannot be done now."""

    def conclude(self, report: SaveReport) -> SaveReport:
        """The last save's report, with what the engine itself did on its way out. Blocks."""
        return report
