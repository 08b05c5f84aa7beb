"""What has been read of one reply so far, whichever API it came in."""

from collections.abc import Iterable

from engine_runner.gateway.guard.apis import ENDINGS, Piece
from engine_runner.gateway.guard.calls import CallFinder, OpeningFinder
from engine_runner.gateway.guard.loops import GarbageFinder, LoopFinder
from engine_runner.gateway.guard.markup import CLOSINGS

_END_CHARACTERS = 64


class Reply:
    def __init__(self, answer: CallFinder | None) -> None:
        """`answer` follows the answer's text. It is None if no call is to be looked for."""
        self.answer = answer
        self.loops = LoopFinder()
        self.garbage = GarbageFinder()
        self.ending: str | None = None
        self.is_thinking = False
        self.has_text = False
        self.thinking_characters = 0
        self.answer_characters = 0
        self.has_tool_call = False
        """The engine itself has made a call."""
        self.tool_names: list[str] = []
        self.has_gap = False
        """Some of it could not be read, so its text may lack a piece."""
        self._thought_markup = OpeningFinder()
        self._end_of_thinking = ""

    @property
    def is_empty(self) -> bool:
        return not (self.has_text or self.has_tool_call)

    @property
    def has_markup(self) -> bool:
        """Whether markup has come that the verdict will have to weigh."""
        return self.calls_only_in_thinking or bool(self.answer and self.answer.has_markup)

    @property
    def markup(self) -> str:
        return self.answer.markup if self.answer else ""

    @property
    def is_complete(self) -> bool:
        """Whether the model ended it by itself, and all of it was read."""
        return self.ending == "stop" and not self.has_gap

    @property
    def is_garbage(self) -> bool:
        return not self.has_tool_call and self.garbage.is_found(reached_limit=self.ending == "limit")

    @property
    def calls_only_in_thinking(self) -> bool:
        return self.is_empty and self._thought_markup.start is not None

    @property
    def ends_thinking_with_call(self) -> bool:
        """Whether the last words, with no answer after them, are a call in the thinking."""
        return not self.has_text and self._end_of_thinking.rstrip().endswith(CLOSINGS)

    @property
    def counted_to_its_limit(self) -> bool:
        """Whether it used up its limit on thinking in which only the numbers changed."""
        return self.is_empty and self.ending == "limit" and self.loops.only_counts

    def read(self, pieces: Iterable[Piece]) -> None:
        for kind, text in pieces:
            if kind in ENDINGS:
                self.ending = kind
            elif kind == "thinking":
                self._read_thinking(text)
            elif kind == "text":
                self._read_text(text)
            else:
                self._read_tool_call(text)

    def _read_thinking(self, text: str) -> None:
        self.is_thinking = True
        self.thinking_characters += len(text)
        self.loops.feed(text)
        self.garbage.feed(text, is_thinking=True)
        self._thought_markup.feed(text)
        self._end_of_thinking = (self._end_of_thinking + text)[-_END_CHARACTERS:]

    def _read_text(self, text: str) -> None:
        self.answer_characters += len(text)
        if text.strip():
            self.is_thinking = False
            self.has_text = True
        self.garbage.feed(text, is_thinking=False)
        if self.answer:
            self.answer.feed(text)

    def _read_tool_call(self, name: str) -> None:
        self.is_thinking = False
        self.has_tool_call = True
        if name:
            self.tool_names.append(name)
