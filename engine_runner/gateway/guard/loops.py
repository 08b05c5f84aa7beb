"""Tells a model that goes in circles from one that does long and regular work.

Sound work can look much like a loop: a checklist, a trace, a table or a maze. So anything new counts as
progress, and a number that changes is new. Only thousands of tokens with no progress make a loop.
"""

import re
from collections import Counter

_LOOP_CHARACTERS = 12_000
"""About 3,000 tokens."""
_LEAST_ROUNDS = 4
"""A model may draft the same text a few times. It is stale only when it was said this often before."""
_WORTH_OF_NEW = 10
"""Each new character makes up for this many stale ones."""
_CHECK_EVERY_CHARACTERS = 500
_LONGEST_SENTENCE = 1000

_SENTENCE_END = re.compile(r"[.!?\n。！？]")
_DIGITS = re.compile(r"\d+")
_WORDS = re.compile(r"[^\W\d_]{2,}")
_HAN = re.compile(r"[\u4e00-\u9fff]")
_SIGNS_OF_DATA = re.compile(r"[|=\t{}\[\]<>]")

_FAULT_CHARACTERS = "!/?\ufffd"
"""What engines write without end after a numerical fault. The first is token 0."""
_LEAST_GARBAGE = 24
_ENDLESS_GARBAGE = 512


class LoopFinder:
    """Follows the thinking of one reply."""

    def __init__(self) -> None:
        self.found = False
        """It has repeated itself, exactly or nearly, for thousands of tokens."""
        self._sentences = _StaleSentences()
        self._recent = ""
        self._unread: list[str] = []
        self._unread_length = 0

    @property
    def only_counts(self) -> bool:
        """Whether nothing but numbers has changed for thousands of tokens. That may be work, or a loop."""
        return self._sentences.renumbered >= _LOOP_CHARACTERS

    def feed(self, text: str) -> None:
        self._unread.append(text)
        self._unread_length += len(text)
        if self._unread_length < _CHECK_EVERY_CHARACTERS:
            return
        unread = "".join(self._unread)
        self._unread.clear()
        self._unread_length = 0
        self._sentences.feed(unread)
        self._recent = (self._recent + unread)[-_LOOP_CHARACTERS:]
        self.found |= self._sentences.stale >= _LOOP_CHARACTERS or _is_exact_loop(self._recent)


class _StaleSentences:
    """Measures for how many characters a text has only repeated its sentences, in any order."""

    def __init__(self) -> None:
        self.stale = 0
        self.renumbered = 0
        """The same measure with the numbers left out."""
        self._rest = ""
        self._times_said: Counter[int] = Counter()
        self._latest_by_shape: dict[int, int] = {}

    def feed(self, text: str) -> None:
        *sentences, rest = _SENTENCE_END.split(self._rest + text)
        self._rest = rest[-_LONGEST_SENTENCE:]
        for sentence in filter(str.strip, sentences):
            self._add(sentence)

    def _add(self, sentence: str) -> None:
        length = len(sentence) + 1
        exact = hash(sentence.strip())
        shape = hash(_DIGITS.sub("0", sentence.strip()))
        latest = self._latest_by_shape.get(shape)
        if latest is None:
            self.stale = max(0, self.stale - _WORTH_OF_NEW * length)
            self.renumbered = max(0, self.renumbered - _WORTH_OF_NEW * length)
        elif latest != exact:  # only its numbers have changed
            self.stale = 0
        elif self._times_said[exact] >= _LEAST_ROUNDS and _is_prose(sentence):
            self.stale += length
        if latest is not None and _is_prose(sentence):
            self.renumbered += length
        self._times_said[exact] += 1
        self._latest_by_shape[shape] = exact


def _is_prose(sentence: str) -> bool:
    """Whether it is a sentence of words, and not a row of data, a line of code or a short move."""
    has_words = len(_WORDS.findall(sentence)) >= 4 or len(_HAN.findall(sentence)) >= 6
    return has_words and not _SIGNS_OF_DATA.search(sentence)


def _is_exact_loop(text: str) -> bool:
    """Whether a long text is one passage over and over. A pattern of digits or two letters is not."""
    if len(text) < _LOOP_CHARACTERS:
        return False
    longest_period = len(text) // _LEAST_ROUNDS
    period = text.find(text[:-longest_period], 1)
    if period < 0 or text[period:] != text[:-period]:
        return False
    return len(set(filter(str.isalpha, text[:period]))) > 2


class GarbageFinder:
    """Looks for what a numerical fault gives: one character over and over, from the reply's first token."""

    def __init__(self) -> None:
        self._characters: set[str] = set()
        self._count = 0
        self._count_in_thinking = 0

    @property
    def is_endless(self) -> bool:
        """Whether the thinking is plainly garbage already, though it still goes on."""
        return self._is_fault_character and self._count_in_thinking >= _ENDLESS_GARBAGE

    def is_found(self, *, reached_limit: bool) -> bool:
        """Whether the whole reply is something that no sound one could be.

        A row of one character is a sound answer to some questions. It is never sound thinking, and a sound
        answer comes to an end.
        """
        if len(self._characters) == 1 and self._count_in_thinking >= _LEAST_GARBAGE:
            return True
        return reached_limit and self._is_fault_character and self._count >= _ENDLESS_GARBAGE

    def feed(self, text: str, *, is_thinking: bool) -> None:
        if len(self._characters) > 1:
            return
        visible = "".join(text.split())
        self._characters.update(visible)
        self._count += len(visible)
        if is_thinking:
            self._count_in_thinking += len(visible)

    @property
    def _is_fault_character(self) -> bool:
        return len(self._characters) == 1 and self._characters.issubset(_FAULT_CHARACTERS)
