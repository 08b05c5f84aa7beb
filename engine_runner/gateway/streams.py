"""What a stream of server-sent events has said so far, in any of the three APIs."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from engine_runner.formats.json_values import UNREADABLE, field_at

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_DATA = re.compile(rb"^data: ?(.*?)\r?$", re.MULTILINE)
_MAY_END = re.compile(rb'\[DONE\]|"error"|response\.(?:completed|incomplete|failed)|message_stop')
"""Spares all but a stream's last events from being decoded."""
_OPENING = ("response.created", "response.queued", "response.in_progress", "message_start", "ping")
_ANNOUNCING = (
    *("response.output_item.added", "response.content_part.added", "response.reasoning_summary_part.added"),
    "content_block_start",
)
"""These come just before the first word, and usually hold none."""
_CONTENTS = ("text", "thinking", "content", "summary", "name")
_FINAL = ("response.completed", "response.incomplete", "message_stop")
_FAILED = ("response.failed", "error")
_LONGEST_EVENT_BYTES = 32 * 2**20


class _Choice(Struct):
    delta: dict[str, Any] = {}
    finish_reason: str | None = None


class _Event(Struct):
    type: str | None = None
    choices: list[_Choice] | None = None
    error: Any = None
    item: Any = None
    part: Any = None
    content_block: Any = None
    prompt_progress: Any = None
    """llama.cpp's, for a client that asked to see it."""


def split_events(events: bytes) -> list[bytes]:
    """Each with the empty line that ends it."""
    ends = [found.end() for found in _EVENT_END.finditer(events)]
    return [
        events[start:end] for start, end in zip([0, *ends], [*ends, len(events)], strict=True) if end > start
    ]


def data_of(event: bytes) -> bytes:
    return b"\n".join(_DATA.findall(event))


class EventStream:
    def __init__(self) -> None:
        self.begun = False
        """Some of the answer has come, beyond the events that NInfer sends before it reads the prompt."""
        self.finished = False
        """The final event has come."""
        self.error: bytes | None = None
        """The data of the event with which the engine gave up."""
        self.rest = b""
        """An event that is not whole yet."""

    @property
    def ended(self) -> bool:
        return self.finished or self.error is not None

    def feed(self, piece: bytes) -> bytes:
        """The whole events up to here. Half of one, before an error event, would only garble that."""
        text = self.rest + piece
        ends = [found.end() for found in _EVENT_END.finditer(text, max(0, len(self.rest) - 3))]
        cut = len(text) if len(text) > _LONGEST_EVENT_BYTES else ends[-1] if ends else 0
        whole, self.rest = text[:cut], text[cut:]
        if not self.begun or _MAY_END.search(whole):
            for event in _EVENT_END.split(whole):
                self._read(event)
        return whole

    def finish(self) -> bytes:
        """At the stream's clean end: a last event that lacks only its empty line."""
        self._read(self.rest)
        return self.rest if self.ended else b""

    def _read(self, text: bytes) -> None:
        if not (data := data_of(text)):
            return  # a comment, which some servers send to keep the connection open
        if data.strip() == b"[DONE]":
            self.finished = True
            return
        try:
            event = msgspec.json.decode(data, type=_Event)
        except UNREADABLE:
            self.begun = True
            return
        if event.error or event.type in _FAILED:
            self.error = self.error or data
        elif event.type in _FINAL:
            self.begun = self.finished = True
        elif not _only_opens(event):
            self.begun = True


def _only_opens(event: _Event) -> bool:
    if event.type in _ANNOUNCING:
        announced = event.item or event.part or event.content_block
        return not any(field_at(announced, name) for name in _CONTENTS)
    if event.choices is None or event.prompt_progress:
        return event.type in _OPENING
    return not any(
        choice.finish_reason or any(value for name, value in choice.delta.items() if name != "role")
        for choice in event.choices
    )
