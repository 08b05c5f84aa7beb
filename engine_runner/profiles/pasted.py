"""Command lines as they stand in sh, cmd and PowerShell scripts. Nothing in them is ever run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath

from engine_runner.catalogue.builds import kind_for_model, vocabulary
from engine_runner.profiles.options import flag_name
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import ENGINE_KINDS, USUAL_KIND, EngineKind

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
    r"""|(?:export\s+|\$(?:env:)?)?(?P<c>\w+)\s*=\s*+(?P<z>"[^"]*"|'[^']*'|[^\s"']*))\s*""",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"%(\w+)%|!(\w+)!|\$\{(\w+)(?::?-((?:(?!\$\{)[^}])*))?\}|\$(?:env:)?([A-Za-z_]\w*)")
_ARRAY = re.compile(r"^[ \t]*\$?(\w+)[ \t]*(\+?)=[ \t]*@?\(([^()]*)\)", re.MULTILINE)
_ARRAY_USE = re.compile(r""""?\$\{(\w+)\[[@*]\]\}"?|(?<= )@(\w+)""")
_PRINTING = re.compile(r"\s*@?(echo|printf|write-\w+)\b", re.IGNORECASE)
_WORD = re.compile(
    r"""\s*(?:(?P<end>\#.*|\d?[<>]+&?\s*\S*|[|;&]+)"""
    r"""|(?P<word>(?:"(?:\\"|[^"])*"|'[^']*'|\\ |[^\s"'|;&<>])+))"""
)
_QUOTED = re.compile(r""""((?:\\"|[^"])*)"|'([^']*)'|\\( )""")
_FORWARDED = ("$@", "$*", "%*", "%args%", "$args")


@dataclass(frozen=True)
class Pasted:
    engine: EngineKind
    arguments: list[str]
    """Its options, less those that the app sets."""
    dropped: list[str]
    """The flags that were taken out, without their values, one of which may be a key."""
    model: str | None


def split_words(text: str) -> list[str]:
    """The words of one command. A backslash is part of a Windows path, not an escape."""
    return [word for command in _commands(" ".join(_lines(text))) for word in command]


def read_pasted(text: str) -> Pasted:
    """Find the engine's command in a pasted script, or take the text for a bare list of options."""
    commands = list(_script_commands(text))
    named = [words for words in commands if _program_at(words) is not None and _first_flag(words) is not None]
    flag_led = [index for index, words in enumerate(commands) if flag_name(words[0]) is not None]
    if not named and flag_led:  # one option, or one word, on each line
        last = flag_led[-1] + (1 if len(commands[flag_led[-1]]) == 1 else 0)
        named = [[word for words in commands[: last + 1] for word in words]]
    words = max(named or commands, key=lambda words: sum(word.startswith("--") for word in words), default=[])
    program = _program_at(words)
    engine = _programs()[_stem(words[program])] if program is not None else _guess_engine(words)
    words = [word for word in words[0 if program is None else program + 1 :] if word not in _FORWARDED]
    if (first := _first_flag(words)) is None:
        raise TrayError(
            Code.NOTHING_TO_IMPORT,
            "The text holds no options for ninfer-serve or llama-server.",
            "Paste the whole command, such as: ninfer-serve model.ninfer --max-context 65536",
        )
    pasted = _without_reserved(engine, words[first:], next(filter(kind_for_model, words), None))
    for word in pasted.arguments:
        if variable := _VARIABLE.search(word) or re.search(r"\$\(\w*|^`\w+", word):
            raise TrayError(
                Code.UNKNOWN_VARIABLE,
                f"The command uses {variable[0]}, and the text does not say what that is.",
                "Paste the line that sets it too, or write its value in its place.",
            )
    return pasted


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


def _script_commands(text: str) -> Iterator[list[str]]:
    variables: dict[str, str] = {}
    expanded = 0

    def value_of(found: re.Match[str]) -> str:
        nonlocal expanded
        name = found[1] or found[2] or found[3] or found[5]
        value = variables.get(name.lower(), found[0] if found[4] is None else found[4])
        expanded += len(value)  # variables made of each other can double at every line
        _require_short("With its variables filled in, the text", expanded, _MAX_EXPANDED_CHARACTERS)
        return value

    flattened = _ARRAY.sub(_as_assignment, "\n".join(_lines(text)))
    for line in _ARRAY_USE.sub(r"%\1\2%", flattened).splitlines():
        line = _VARIABLE.sub(value_of, line)
        if assigned := _ASSIGNMENT.fullmatch(line):
            value = assigned["x"] or assigned["y"] or (assigned["z"] or "").strip("\"'")
            variables[(assigned["a"] or assigned["b"] or assigned["c"]).lower()] = value
        elif not _PRINTING.match(line) and ("-" in line or len(line.split()) == 1):
            yield from _commands(line)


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


def _without_reserved(engine: EngineKind, words: list[str], model: str | None) -> Pasted:
    kept, dropped = [], []
    remaining = iter(words)
    for word in remaining:
        name = flag_name(word)
        if name is not None and (reserved := vocabulary(engine).reservation(name)):
            dropped.append(word.partition("=")[0])
            if reserved.takes_value and "=" not in word:
                next(remaining, None)
        elif name in vocabulary(engine).chosen_by_app:
            dropped.append(f"--{name}")
            if "=" not in word:
                next(remaining, None)
        elif word != model or vocabulary(engine).model_flag:
            kept.append(word)
    return Pasted(engine, kept, dropped, model)


def _stem(word: str) -> str:
    return PureWindowsPath(word).name.lower().removesuffix(".exe")


def _program_at(words: list[str]) -> int | None:
    # The last, because `docker run --name ninfer-serve` may come before it.
    return next((index for index in reversed(range(len(words))) if _stem(words[index]) in _programs()), None)


def _first_flag(words: list[str]) -> int | None:
    return next((index for index, word in enumerate(words) if flag_name(word) is not None), None)


def _programs() -> dict[str, EngineKind]:
    return {vocabulary(kind).program: kind for kind in ENGINE_KINDS}


def _guess_engine(words: list[str]) -> EngineKind:
    for kind in reversed(ENGINE_KINDS):
        if any(
            kind_for_model(word) == kind or flag_name(word) in vocabulary(kind).telltales for word in words
        ):
            return kind
    return USUAL_KIND
