"""What the supervisor asks of a family that can save conversations."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from engine_runner.protocol.conversations import SavedConversation
from engine_runner.protocol.request import Prompt
from engine_runner.protocol.snapshot import SaveReport
from engine_runner.storage.conversations import Store

NO_ANSWER = "no answer"


class Ask(Protocol):
    async def __call__(self, method: str, path: str, seconds: float, body: object = None) -> tuple[int, Any]:
        """The engine's status and decoded reply; (0, None) if there is none."""


ReadTokens = Callable[[dict[str, Any]], Awaitable[bool]]
"""Sends llama.cpp's /completion as a turn that the watchdog follows, and gives whether it was read."""


@dataclass(frozen=True)
class SaverServices:
    ask: Ask
    read: ReadTokens
    quota_bytes: int
    """For a family whose engine has no quota of its own."""


@dataclass(eq=False)
class Reading:
    """A prompt on its way to the engine."""

    conversation: str | None
    """None for one that is not to be saved, such as a title."""
    prompt: Prompt
    will_go_on: bool = False
    """Its conversation is likely to have another turn, and long enough to be worth a save before that."""
    has_ended: bool = False
    has_output: bool = False


class Saver(ABC):
    """Saves and restores for one launch. Its coroutines are called one at a time."""

    def __init__(self, services: SaverServices, store: Store) -> None:
        self.store = store
        self._ask = services.ask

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

    @abstractmethod
    async def save(self) -> SaveReport: ...

    @abstractmethod
    async def forget(self, saved: SavedConversation) -> None:
        """Tell the engine of a deletion from its store. Raises TrayError if that cannot be done now."""

    def conclude(self, report: SaveReport) -> SaveReport:
        """The last save's report, with what the engine itself did on its way out. Blocks."""
        return report

    # For an engine that does not restore a conversation by itself.

    async def swap_in(self, reading: Reading) -> str | None:
        """Save what the prompt would displace, and restore what it goes on from. Gives what was done."""
        return None

    def lacks_head(self, reading: Reading) -> bool:
        """Whether nothing that is held or saved begins the prompt, not even its tools and system prompt."""
        return False

    async def read_head(self, reading: Reading, route: str, fields: dict[str, Any]) -> None:  # noqa: B027
        """Have the prompt's head read, and save it. `fields` is the request with only one short message."""

    def began(self, reading: Reading) -> None:  # noqa: B027
        """Note that the prompt is sent now."""

    def holds(self, prompt: Prompt) -> bool:
        """Whether a slot is known to hold this whole prompt."""
        return False

    def goes_on(self, reading: Reading) -> bool:
        """Whether a slot is known to hold the prompt's beginning."""
        return False
