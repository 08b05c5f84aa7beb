"""The events of a stream that are kept from the client while their text may still turn out to be a call."""

from collections import deque
from dataclasses import dataclass

from engine_runner.gateway.guard.apis import Api, Event, encoded, without_ending


@dataclass
class HeldEvent:
    sent: bytes
    """As the engine sent it."""
    event: Event | None = None
    """None for a comment, or for data that is no JSON object."""
    text: str = ""
    """What it adds to the answer."""


class HeldEvents:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._events: deque[HeldEvent] = deque()
        self._characters = 0

    def add(self, held: HeldEvent) -> None:
        self._events.append(held)
        self._characters += len(held.text)

    def release(self, keep_characters: int = 0) -> bytes:
        """Give up the oldest events, as they were sent, but for those with the answer's last characters."""
        released = []
        while self._events and self._characters - len(self._events[0].text) >= keep_characters:
            oldest = self._events.popleft()
            self._characters -= len(oldest.text)
            released.append(oldest.sent)
        return b"".join(released)

    def append_text(self, text: str) -> None:
        """Add to the end of the answer, of which some must be held."""
        last = next(held for held in reversed(self._events) if held.text)
        assert last.event is not None
        last.text += text
        last.event = self._api.with_text(last.event, last.text)
        last.sent = encoded(last.event)
        self._characters += len(text)

    def without(self, markup: str) -> list[Event]:
        """The events, with the markup that ends the answer taken out of them."""
        words = "".join(held.text for held in self._events).removesuffix(markup).rstrip()
        events = []
        for held in self._events:
            if held.event is None:
                continue
            if not held.text:
                events.append(without_ending(held.event, markup))
                continue
            kept = words[: len(held.text)]
            words = words[len(held.text) :]
            if kept or held is self._events[-1] or "content_block" in held.event:
                events.append(self._api.with_text(held.event, kept))
        return events

    def drop(self) -> None:
        self._events.clear()
        self._characters = 0
