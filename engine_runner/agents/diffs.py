"""The diff that connect shows, with no value of the user's that could be a secret.

People paste diffs into chats and bug reports. A secret can stand under any key, in a comment or inside an
address, so no list of names finds them all. The diff therefore shows only the words that are known to be
harmless: keys, the values that we write, and the names of models and modes. All else reads "(hidden)".
"""

import difflib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from engine_runner.agents.base import Draft
from engine_runner.agents.edits import Change
from engine_runner.agents.ownership import KeyPath, our_values, scalars
from engine_runner.agents.writes import Write, digest
from engine_runner.formats.marked_lines import CLOSING, OPENING
from engine_runner.protocol.agents import FileChange

HIDDEN = "(hidden)"
_LONGEST_OWN_FILE_SHOWN = 20
_WORD = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|(?:[^\s"'=,:{}\[\]]|:(?=[^\s"'{\[]))+""")
_SYNTAX = frozenset({"true", "false", "null", "-", "#", "//", "/*", "*/", "---"})
_NAMES_A_CHOICE = re.compile(r"(model|provider|mode|level|effort|fallback|modelRoles\.\w+)s?(\.\d+)?$", re.I)
_PLAIN_NAME = re.compile(r"[\w.*-]{1,40}([/:,][\w.*-]{1,40}){0,3}")


def settings_change(draft: Draft, earlier: Iterable[Change]) -> FileChange:
    """The change to a file of the user's. `earlier` is what we had written into it before."""
    harmless = _harmless_words(draft, earlier)
    lines = _diff_lines(draft.write)
    masked = (line if line.startswith("@@") else line[0] + _masked(line[1:], harmless) for line in lines[2:])
    return _file_change(draft.write, [*lines[:2], *masked])


def own_file_change(write: Write) -> FileChange:
    """The change to a file that is wholly ours. Of a long one it shows the opening comment."""
    lines = _diff_lines(write)
    if len(lines) > _LONGEST_OWN_FILE_SHOWN:
        opening = itertools.takewhile(lambda line: line.startswith("//"), _lines(write.after))
        shown = [f"+{line}" for line in itertools.islice(opening, 5)]
        lines = [*lines[:2], *shown, f"+... {len(_lines(write.after)) - len(shown)} more lines of ours"]
    return _file_change(write, lines)


def _file_change(write: Write, lines: list[str]) -> FileChange:
    diff = "".join(f"{line}\n" for line in lines)
    return FileChange(str(write.path), diff, digest(write.before), digest(write.after))


def _lines(content: bytes | None) -> list[str]:
    return (content or b"").decode("utf-8-sig", "replace").splitlines()


def _diff_lines(write: Write) -> list[str]:
    path = str(write.path)
    return list(difflib.unified_diff(_lines(write.before), _lines(write.after), path, path, lineterm=""))


def _harmless_words(draft: Draft, earlier: Iterable[Change]) -> set[str]:
    both = [draft.file.values, draft.edited.values]
    choices = (value for path, value in scalars(both) if _is_a_choice(path, value))
    ours = our_values((*earlier, *draft.edited.changes))
    texts = {str(value) for value in (OPENING, CLOSING, *ours, *choices, *_keys(both))}
    return {*_SYNTAX, "", *texts, *(word for text in texts for word in _WORD.findall(text))}


def _is_a_choice(path: KeyPath, value: Any) -> bool:
    return bool(_NAMES_A_CHOICE.search(".".join(path)) and _PLAIN_NAME.fullmatch(str(value)))


def _keys(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _keys(item)


def _masked(line: str, harmless: set[str]) -> str:
    """A run of words that are not harmless becomes one mark, with the punctuation between them."""
    masked = line
    words = reversed(list(_WORD.finditer(line)))
    for is_harmless, group in itertools.groupby(words, lambda word: _is_harmless(word[0], harmless)):
        if not is_harmless:
            run = list(group)
            masked = masked[: run[-1].start()] + HIDDEN + masked[run[0].end() :]
    return masked


def _is_harmless(word: str, harmless: set[str]) -> bool:
    if word in harmless:
        return True
    if word.startswith('"'):
        try:
            return json.loads(word) in harmless
        except ValueError:
            return False
    if word.startswith("'"):
        return word[1:-1] in harmless
    return all(part in harmless for part in word.split("."))  # a dotted key
