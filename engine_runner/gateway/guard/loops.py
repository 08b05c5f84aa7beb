"""Tells a model that goes in circles from one that writes something long and regular."""

import re
from collections import Counter, deque

_WORD = re.compile(r"\S{64}|\S{1,63}(?=\s)")
_OF_PROSE = re.compile(r"[(\"']?[^\W\d_]+(?:['’-][^\W\d_]+)*[.,;:?!)\"']{0,2}")
_DIGITS = re.compile(r"\d+")
_PHRASE_WORDS = 3
_REMEMBERED_WORDS = 2000
_GARBAGE_LEAST = 24
_GARBAGE_ENDLESS = 512


class _Repeats:
    """The share of the latest phrases that had been said twice before."""

    def __init__(self, window: int) -> None:
        self._words: deque[str] = deque(maxlen=_PHRASE_WORDS)
        self._phrases: deque[int] = deque()
        self._counts: Counter[int] = Counter()
        self._latest = _Share(window)

    def add(self, word: str) -> float:
        self._words.append(word)
        self._phrases.append(phrase := hash(tuple(self._words)))
        self._counts[phrase] += 1
        if len(self._phrases) > _REMEMBERED_WORDS:
            self._counts[oldest := self._phrases.popleft()] -= 1
            if not self._counts[oldest]:
                del self._counts[oldest]
        return self._latest.add(self._counts[phrase] > 2)


class _Share:
    def __init__(self, window: int) -> None:
        self._flags = deque([False] * window)
        self._sum = 0

    def add(self, flag: bool) -> float:
        self._flags.append(flag)
        self._sum += flag - self._flags.popleft()
        return self._sum / len(self._flags)


class LoopFinder:
    """For thinking. Prose loops if it nearly repeats itself; code, tables and logs only if exactly."""

    def __init__(self) -> None:
        self.found = False
        self._rest = ""
        self._nearly, self._exactly, self._prose = _Repeats(240), _Repeats(400), _Share(240)
        self._letters = _Share(400)

    def feed(self, text: str) -> None:
        text, end = self._rest + text, 0
        for match in _WORD.finditer(text):
            word, end = match[0], match.end()
            nearly, exactly = self._nearly.add(_DIGITS.sub("0", word.lower())), self._exactly.add(word)
            prose = self._prose.add(bool(_OF_PROSE.fullmatch(word)))
            letters = self._letters.add(any(map(str.isalpha, word)))  # a matrix of zeros is no loop
            self.found |= (nearly >= 0.85 and prose >= 0.75) or (exactly >= 0.99 and letters >= 0.3)
        self._rest = text[end:].lstrip()


class GarbageFinder:
    """A whole reply of one or two characters over and over, as after a numerical fault."""

    def __init__(self) -> None:
        self._characters: set[str] = set()
        self._count = 0

    @property
    def found(self) -> bool:
        return len(self._characters) <= 2 and self._count >= _GARBAGE_LEAST

    @property
    def endless(self) -> bool:
        return len(self._characters) <= 2 and self._count >= _GARBAGE_ENDLESS

    def feed(self, text: str) -> None:
        if len(self._characters) <= 2:
            visible = "".join(text.split())
            self._characters.update(visible)
            self._count += len(visible)
