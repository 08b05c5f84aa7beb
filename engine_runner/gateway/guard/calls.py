"""Finds the tool calls that a model has left as text at the end of its answer.

A call is made only if the text can be nothing else. So only the answer's first markup counts: once the model
has shown or discussed a call, any later one may be another example.
"""

from dataclasses import dataclass
from typing import Any

from engine_runner.gateway.guard.arguments import valid_arguments
from engine_runner.gateway.guard.lead_in import LeadIn, read_lead_in
from engine_runner.gateway.guard.markup import (
    OPENING,
    OPENINGS,
    WRAPPER,
    Doubt,
    WrittenCall,
    read_calls,
    shows_tags,
)
from engine_runner.gateway.guard.tools import DeclaredTools

_LONGEST_OPENING = max(map(len, OPENINGS))


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]


class OpeningFinder:
    """Finds where markup first opens in a text that comes in pieces, which may be cut anywhere."""

    def __init__(self) -> None:
        self.start: int | None = None
        self.length = 0
        self.tail = ""
        """The last characters, enough to hold an opening and the character before it."""

    def feed(self, text: str) -> None:
        window = self.tail + text
        self.length += len(text)
        self.tail = window[-_LONGEST_OPENING:]
        if self.start is None and (found := OPENING.search(window)):
            self.start = self.length - len(window) + found.start()


class CallFinder:
    """Follows an answer, and says how much of its end may still turn out to be calls."""

    def __init__(self, tools: DeclaredTools, *, replaces_parser: bool) -> None:
        """`replaces_parser` says that the engine's parser was kept from the calls, so all come as text."""
        self.lead_in = ""
        """The text before the markup, once some has opened."""
        self.has_markup = False
        """Markup has opened that may be calls."""
        self._tools = tools
        self._replaces_parser = replaces_parser
        self._opening = OpeningFinder()
        self._pieces: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    @property
    def tail(self) -> str:
        return self._opening.tail

    @property
    def held_characters(self) -> int:
        """How many of the last characters are markup that may be calls, or a line that may open some."""
        if self._opening.start is not None:
            return self._opening.length - self._opening.start if self.has_markup else 0
        line = self.tail.rpartition("\n")[2]
        return len(line) if any(opening.startswith(line) for opening in OPENINGS) else 0

    def feed(self, text: str) -> None:
        """Take the next piece. The one that opens the first markup may take a while."""
        had_opened = self._opening.start is not None
        self._pieces.append(text)
        self._opening.feed(text)
        if not had_opened and (start := self._opening.start) is not None:
            answer = self.text
            self.lead_in = answer[:start]
            self.has_markup = bool(self._tools.allowed) and self._is_meant(answer[start:])

    @property
    def markup(self) -> str:
        """All from the first opening on, unless that was only shown."""
        return self.text[len(self.lead_in) :] if self.has_markup else ""

    def calls(self, *, is_complete: bool) -> list[Call]:
        """The calls that end the answer, or none if it is only text. Raises `Doubt` between the two.

        `is_complete` says that the model ended the reply itself, and that all of it could be read.
        """
        written = read_calls(self.markup)
        if written and not is_complete:
            raise Doubt("the reply was cut short")
        if len(written) > 1 and self._tools.allows_only_one:
            raise Doubt("the request allows only one call")
        return [self._checked(call, is_last=call is written[-1]) for call in written]

    def _is_meant(self, markup: str) -> bool:
        """Whether the words before the markup let it be a call.

        Where they are unclear, it goes as it would without the guard: a call if the engine's parser would
        have made one, and else text.
        """
        lead_in = read_lead_in(self.lead_in)
        if lead_in is LeadIn.UNCLEAR:
            return self._replaces_parser and markup.startswith(WRAPPER)
        return lead_in is LeadIn.ANNOUNCES

    def _checked(self, call: WrittenCall, *, is_last: bool) -> Call:
        schema = self._tools.allowed.get(call.name)
        if schema is None:
            raise Doubt("the request does not offer that tool")
        arguments = valid_arguments(call, schema)
        if not call.is_typed and _may_run_on(call, schema.get("required") or (), is_last=is_last):
            raise Doubt("a value may hold what follows it")
        return Call(call.name, arguments)


def _may_run_on(call: WrittenCall, required: Any, *, is_last: bool) -> bool:
    """Whether a value that shows tags could take in the next parameter or call, and leave a valid call."""
    following = [*call.values, None][1:]
    for value, next_name in zip(call.values.values(), following, strict=True):
        must_end_here = is_last if next_name is None else next_name in required
        if shows_tags(value) and not must_end_here:
            return True
    return False
