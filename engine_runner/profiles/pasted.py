"""Finds the engine's own command among a script's, inside whatever launches it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from engine_runner.catalogue.builds import kind_for_model, vocabulary
from engine_runner.profiles.options import flag_name
from engine_runner.profiles.recipes import commands_in_data
from engine_runner.profiles.scripts import Script, read_script, split_words, unresolved
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import ENGINE_KINDS, USUAL_KIND, EngineKind

_DOCKER_SWITCHES = re.compile(r"-[dit]+|--(rm|init|detach|privileged|interactive|tty|read-only)|-.*=.*")
_FORWARDED = ("$@", "$*", "%*", "%args%", "$args")


@dataclass(frozen=True)
class Pasted:
    engine: EngineKind
    arguments: list[str]
    """Its options, less those that the app sets."""
    dropped: list[str]
    """The flags that were taken out, without their values, one of which may be a key."""
    model: str | None
    doubts: tuple[str, ...] = ()
    """What the text leaves open, and what was taken."""
    folder: str | None = None
    """Where the script's relative paths start, if it says."""


def read_pasted(text: str, own_folder: Path | None = None) -> Pasted:
    """Find the engine's command in a pasted script, or take the text for a bare list of options."""
    script = Script(commands) if (commands := commands_in_data(text)) else read_script(text, own_folder)
    commands = [inner for words in script.commands for inner in _unwrapped(words)]
    doubts = [
        f"The script branches on {name}. It was read with {value or 'nothing'}."
        for name, value in script.branching.items()
        if "key" not in name.lower()
    ]
    starts = [at for at, words in enumerate(commands) if _program_at(words) is not None]
    named = [words for at in starts if _first_flag(words := _with_wrapped_lines(commands, at)) is not None]
    flag_led = [index for index, words in enumerate(commands) if flag_name(words[0]) is not None]
    if not named and flag_led:  # one option, or one word, on each line
        last = flag_led[-1] + (1 if len(commands[flag_led[-1]]) == 1 else 0)
        named = [[word for words in commands[: last + 1] for word in words]]
    named = [words for words in named if {"--help", "--version"}.isdisjoint(words)]
    words = max(named or commands, key=lambda words: sum(flag_name(w) is not None for w in words), default=[])
    if len(named) > 1:
        which = next(filter(kind_for_model, words), "the most options")
        doubts.append(
            f"The text has {len(named)} commands. Number {named.index(words) + 1} was taken, with {which}."
        )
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
        if variable := unresolved(word):
            raise TrayError(
                Code.UNKNOWN_VARIABLE,
                f"The command uses {variable}, and the text does not say what that is.",
                "Paste the line that sets it too, or write its value in its place.",
            )
    return replace(pasted, doubts=tuple(doubts), folder=script.folder)


def _with_wrapped_lines(commands: list[list[str]], at: int) -> list[str]:
    """No command begins with a flag, so such a line belongs to the one above it. So does a flag's value."""
    words = list(commands[at])
    for following in commands[at + 1 :]:
        first, second = [*following, ""][:2]
        looks_like_value = bool(re.search(r"^\d|[./\\]", first) and not second) or second.startswith("--")
        is_value = words[-1].startswith("--") and looks_like_value and _program_at(following) is None
        if flag_name(first) is None and not is_value:
            break
        words += following
    return words


def _unwrapped(words: list[str], depth: int = 0) -> Iterator[list[str]]:
    """Without a launcher's own words: `cmd /k "…"`, `bash -c`, Start-Process, `docker run`."""
    lowered = [word.lower() for word in words]
    quoted = [word for word in words if any(re.search(rf"{name}(\.exe)?\W? ", word) for name in _programs())]
    if quoted and _program_at(words) is None and depth < 3:
        for inner in read_script(quoted[-1]).commands:
            yield from _unwrapped(inner, depth + 1)
    elif "-argumentlist" in lowered and (program := _program_at(words)) is not None:
        given = takewhile(
            lambda word: not re.match(r"-[A-Z][a-z]", word), words[lowered.index("-argumentlist") + 1 :]
        )
        line = re.sub(r"(?<!\d),|,(?!\d)|^@?\(|\)$", " ", " ".join(given))
        yield [words[program], *split_words(line)]
    elif "run" in words[:4] and {"docker", "podman"} & set(map(_stem, words[:3])):
        at = words.index("run") + 1
        while at < len(words) and words[at].startswith("-"):
            at += 1 if _DOCKER_SWITCHES.fullmatch(words[at]) else 2
        yield words[at + 1 :] or words[:1]
    else:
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
