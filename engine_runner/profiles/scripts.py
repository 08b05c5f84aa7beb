"""The commands of an sh, cmd or PowerShell script, as far as its text tells. Nothing in it is ever run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

MAX_PASTE_CHARACTERS = 100_000
_MAX_EXPANDED_CHARACTERS = 1_000_000

# Web pages and word processors put these in place of the plain ones.
_TYPOGRAPHY = str.maketrans(
    {"“": '"', "”": '"', "‘": "'", "’": "'", "\u00a0": " ", "\ufeff": "", "–": "--", "—": "--"}
)
_CONTINUATION = re.compile(r"(?:[\^`]|(?<!\S)\\|\\(?=\n[ \t]+-))[ \t]*\n")
_COMMENT = re.compile(r"^[ \t]*(?:#|::|@?rem\b).*\n?", re.IGNORECASE | re.MULTILINE)
_ASSIGNMENT = re.compile(
    r"""\s*(?:set\s+"(?P<a>\w+)=(?P<x>.*)"|set\s+(?P<b>\w+)=(?P<y>.*)"""
    r"""|(?:export\s+)?(?P<c>\w+)\s*=\s*+(?P<z>"[^"]*"|'[^']*'|[^\s"']*))\s*""",
    re.IGNORECASE,
)
_ASSIGNED_DOLLAR = re.compile(r"^\s*\$(?:env:)?(?=\w+\s*=)")
_VARIABLE = re.compile(r"%(\w+)%|!(\w+)!|\$\{(\w+)(?::?-((?:(?!\$\{)[^}])*))?\}|\$(?:env:)?([A-Za-z_]\w*)")
_ARRAY = re.compile(r"^[ \t]*\$?(\w+)[ \t]*(\+?)=[ \t]*@?\(([^()]*)\)", re.MULTILINE)
_ARRAY_USE = re.compile(r""""?\$\{(\w+)\[[@*]\]\}"?|(?<= )@(\w+)""")
_PRINTING = re.compile(r"\s*@?(echo|printf|write-\w+)\b", re.IGNORECASE)
_WORD = re.compile(
    r"""\s*(?:(?P<end>\#.*|\d?[<>]+&?\s*\S*|[|;&]+)"""
    r"""|(?P<word>(?:"(?:\\"|[^"])*"|'[^']*'|\\ |[^\s"'|;&<>])+))"""
)
_QUOTED = re.compile(r""""((?:\\"|[^"])*)"|'([^']*)'|\\( )""")
_UNRESOLVED = re.compile(r"\$\(\w*|^`\w+|%~\w+|%\d")
_DIRNAME = (
    r"""\$\(dirname (?:-- )?"?(?:\$\((?:realpath|readlink -f) )?"""
    r""""?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)?"?\)"""
)
_OWN_FOLDER = re.compile(
    rf"""\$\(cd (?:-- )?"?{_DIRNAME}"? *(?:&&|;) *pwd(?: -P)?\)"""
    rf"""|{_DIRNAME}|\$\{{0%/\*\}}|\$PSScriptRoot|(%~dp0)""",
    re.IGNORECASE,
)
_OPENS = re.compile(
    r"\s*(?:if|case|for|while|switch)\b.*(?:[({]|\bthen|\bin|\bdo)\s*|\s*then\s*", re.IGNORECASE
)
_CLOSES = re.compile(r"\s*(?:[)}]|fi|esac|done)\s*;?\s*")
_ONE_LINE_BRANCH = re.compile(
    r"""\s*(?:if\b.*?(?:\s(?=set\s)|\bthen\s|\{\s*)|\[.*\]\s*(?:&&|\|\|)\s*|[\w*|"'-]+\)\s*)"""
    r"""(.*?=.*?)[\s;]*(?:\bfi|\})?\s*""",
    re.IGNORECASE,
)
_IF_UNSET = re.compile(r'not defined|==\s*""|-z |-not \$', re.IGNORECASE)
_LONGEST_BRANCH = 300
_CHANGES_FOLDER = ("cd", "pushd", "set-location")


@dataclass
class Script:
    commands: list[list[str]] = field(default_factory=list)
    branching: dict[str, str] = field(default_factory=dict)
    """The variables that a branch could set otherwise, each with the value that was taken."""
    folder: str | None = None
    """The one that it changes to."""


def read_script(text: str, own_folder: Path | None = None) -> Script:
    """The commands of a script, with its variables filled in."""
    flattened = _ARRAY.sub(_as_assignment, "\n".join(_lines(text)))
    if own_folder:
        flattened = _OWN_FOLDER.sub(
            lambda found: f"{own_folder.as_posix()}{'/' if found[1] else ''}", flattened
        )
    reader = _Reader(has_jumps=bool(re.search(r"\bgoto\b", flattened, re.IGNORECASE)))
    for line in _ARRAY_USE.sub(r"%\1\2%", flattened).splitlines():
        reader.read(line)
    return reader.finish()


class _Reader:
    """Follows a script. A branch counts only for a variable that has no value without it."""

    def __init__(self, *, has_jumps: bool) -> None:
        self._has_jumps = has_jumps
        self._script = Script()
        self._variables: dict[str, str] = {}
        self._doubted: dict[str, str] = {}
        self._depth = 0
        self._expanded = 0

    def read(self, written: str) -> None:
        is_short = len(written) < _LONGEST_BRANCH
        branch = _ONE_LINE_BRANCH.fullmatch(written) if is_short else None
        line = self._filled(_ASSIGNED_DOLLAR.sub("", branch[1] if branch else written))
        words = line.split()
        if assigned := _ASSIGNMENT.fullmatch(line):
            self._assign(assigned, written, in_branch=bool(self._depth or branch))
        elif words and words[0].lower() in _CHANGES_FOLDER:
            self._change_folder(line)
        elif is_short and _OPENS.fullmatch(written):
            self._depth += 1
        elif _CLOSES.fullmatch(written):
            self._depth = max(0, self._depth - 1)
        elif not _PRINTING.match(line) and ("-" in line or len(words) == 1):
            self._script.commands += _commands(self._filled(written) if branch else line)

    def finish(self) -> Script:
        self._script.branching = {name: self._variables[key] for key, name in self._doubted.items()}
        return self._script

    def _assign(self, assigned: re.Match[str], written: str, *, in_branch: bool) -> None:
        name = assigned["a"] or assigned["b"] or assigned["c"]
        has_value = name.lower() in self._variables
        is_unsure = in_branch or (self._has_jumps and has_value)
        if is_unsure and not _IF_UNSET.search(written):
            self._doubted[name.lower()] = name
        if not (is_unsure and has_value):
            self._variables[name.lower()] = (
                assigned["x"] or assigned["y"] or (assigned["z"] or "").strip("\"'")
            )

    def _change_folder(self, line: str) -> None:
        change, *rest = _commands(line)
        self._script.folder = next((word for word in change[1:] if word.lower() not in ("/d", "--")), None)
        self._script.commands += rest

    def _filled(self, text: str) -> str:
        return _VARIABLE.sub(self._value_of, text)

    def _value_of(self, found: re.Match[str]) -> str:
        name = found[1] or found[2] or found[3] or found[5]
        value = self._variables.get(name.lower(), found[0] if found[4] is None else found[4])
        self._expanded += len(value)  # variables made of each other can double at every line
        _require_short("With its variables filled in, the text", self._expanded, _MAX_EXPANDED_CHARACTERS)
        return value


def unresolved(word: str) -> str | None:
    found = _VARIABLE.search(word) or _UNRESOLVED.search(word)
    return found[0] if found else None


def split_words(text: str) -> list[str]:
    """The words of one command. A backslash is part of a Windows path, not an escape."""
    return [word for command in _commands(" ".join(_lines(text))) for word in command]


def _require_short(what: str, characters: int, most: int) -> None:
    if characters > most:
        raise TrayError(
            Code.PASTE_TOO_LONG,
            f"{what} is longer than {most:,} characters.",
            "Paste only the engine's command.",
        )


def _lines(text: str) -> list[str]:
    _require_short("The text", len(text), MAX_PASTE_CHARACTERS)
    text = text.translate(_TYPOGRAPHY).replace("\r\n", "\n").replace("\r", "\n") + "\n"
    return _CONTINUATION.sub(" ", _COMMENT.sub("", text)).splitlines()


def _as_assignment(array: re.Match[str]) -> str:
    name, appends, items = array.groups()
    items = re.sub(r"""(?<=["']),|,(?=\s|["'])|\n""", " ", items)
    return f"set {name}={f'%{name}% ' if appends else ''}{items}"


def _commands(line: str) -> Iterator[list[str]]:
    words: list[str] = []
    position = 0
    while found := _WORD.match(line, position):
        position = found.end()
        if found["word"]:
            words.append(
                _QUOTED.sub(
                    lambda part: (part[1] or "").replace('\\"', '"') + (part[2] or part[3] or ""),
                    found["word"],
                )
            )
        elif words:
            yield words
            words = []
    if line[position:].strip():
        raise TrayError(Code.INVALID_OPTION, "A quotation mark is never closed.", "Close it, or remove it.")
    if words:
        yield words
