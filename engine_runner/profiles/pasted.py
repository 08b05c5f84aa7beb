"""Finds the engine's own command among a script's, inside whatever launches it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from engine_runner.catalogue.builds import kind_for_model, vocabulary
from engine_runner.formats.text import masked, read_text
from engine_runner.profiles.option_files import commands_in_options
from engine_runner.profiles.options import flag_name
from engine_runner.profiles.recipes import commands_in_data
from engine_runner.profiles.scripts import MAX_PASTE_CHARACTERS, Script, read_script, split_words, unresolved
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.serving import ENGINE_KINDS, USUAL_KIND, EngineKind
from engine_runner.system.paths import absolute_path

_DOCKER_SWITCHES = re.compile(r"-[dit]+|--(rm|init|detach|privileged|interactive|tty|read-only)|-.*=.*")
_FILE_FLAGS = ("config", "models-preset")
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


def read_pasted(text: str, own_folder: Path | None = None, callers_folder: Path | None = None) -> Pasted:
    """Find the engine's command in a pasted script, or take the text for a bare list of options.

    A file of options that the command names is read from the disk.
    """
    data = commands_in_data(text, own_folder)
    script = Script(data) if data else read_script(text, own_folder)
    commands = [inner for words in script.commands for inner in _unwrapped(words)]
    named = _engine_commands(commands)
    words = _fullest(named or commands)
    doubts = [*_branches_of(script), *_which_of(named, words, "The text")]

    program = _program_at(words)
    engine = _programs()[_stem(words[program])] if program is not None else _guess_engine(words)
    words = [word for word in words[0 if program is None else program + 1 :] if word not in _FORWARDED]
    if (first := _first_flag(words)) is None:
        raise nothing_to_import("The text holds no options for ninfer-serve or llama-server.")
    start = callers_folder or own_folder or Path()
    folders = [Path(absolute_path(script.folder or "", start)), *filter(None, [own_folder])]
    from_files, file_doubts = _from_named_files(engine, words, folders)
    model = next(filter(kind_for_model, [*words, *from_files]), None)
    options = [*from_files[_first_flag([*from_files, "--end"]) :], *words[first:]]  # the later one wins
    pasted = _without_reserved(engine, _with_implied(options), model)
    for word in pasted.arguments:
        _require_resolved(word)
    return replace(pasted, doubts=(*doubts, *file_doubts), folder=script.folder)


def nothing_to_import(title: str) -> TrayError:
    hint = "Paste the whole command, such as: ninfer-serve model.ninfer --max-context 65536"
    return TrayError(Code.NOTHING_TO_IMPORT, title, hint)


def _branches_of(script: Script) -> list[str]:
    return [
        f"The script branches on {name}. It was read with {value or 'nothing'}."
        for name, value in script.branching.items()
        if "key" not in name.lower()
    ]


def _engine_commands(commands: list[list[str]]) -> list[list[str]]:
    """Those that start an engine with options, or else the lines that make a bare list of options."""
    starts = [at for at, words in enumerate(commands) if _program_at(words) is not None]
    named = [words for at in starts if _first_flag(words := _with_wrapped_lines(commands, at)) is not None]
    flag_led = [index for index, words in enumerate(commands) if flag_name(words[0]) is not None]
    if not named and flag_led:  # one option, or one word, on each line
        last = flag_led[-1] + (1 if len(commands[flag_led[-1]]) == 1 else 0)
        named = [[word for words in commands[: last + 1] for word in words]]
    return [words for words in named if {"--help", "--version"}.isdisjoint(words)]


def _fullest(commands: list[list[str]]) -> list[str]:
    return max(commands, key=lambda words: sum(flag_name(word) is not None for word in words), default=[])


def _which_of(commands: list[list[str]], taken: list[str], where: str) -> list[str]:
    if len(commands) < 2:
        return []
    which = next(filter(kind_for_model, taken), "the most options")
    return [
        f"{where} has {len(commands)} commands. Number {commands.index(taken) + 1} was taken, with {which}."
    ]


def _from_named_files(
    engine: EngineKind, words: list[str], folders: list[Path]
) -> tuple[list[str], list[str]]:
    """The words that the command's files of options stand for, and the doubts about them."""
    found: list[str] = []
    doubts: list[str] = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if flag_name(word) in _FILE_FLAGS:
            name = word.partition("=")[2] or following
            _require_resolved(name)
            commands = _read_option_file(engine, name, folders)
            taken = _fullest(commands)
            first = _first_flag([*taken, "--end"])
            found = [*taken[1:first], *found, *taken[first:]]
            doubts += _which_of(commands, taken, name)
    return found, doubts


def _read_option_file(engine: EngineKind, name: str, folders: list[Path]) -> list[list[str]]:
    places = [Path(absolute_path(name, folder)) for folder in folders]
    try:
        if (path := next((place for place in places if place.is_file()), None)) is None:
            why = f"There is no file {places[0]}."
        else:
            text = masked(read_text(path, MAX_PASTE_CHARACTERS, has_comments=True).text)
            if commands := commands_in_options(text, path.parent, engine):
                return commands
            why = "It holds no options in TOML, INI or JSON."
    except (TrayError, OSError) as error:
        why = problem_from(error).title
    raise TrayError(
        Code.NOTHING_TO_IMPORT,
        f"The command takes its options from {name}, which cannot be read. {why}",
        "Correct that, or import the file itself.",
    )


def _with_implied(words: list[str]) -> list[str]:
    """The TOML dialect always sizes its pool itself, which its headroom needs said in the classic one."""
    flags = set(map(flag_name, words))
    needs_saying = "memory-headroom" in flags and "kv-capacity" not in flags
    return [*words, "--kv-capacity", "auto"] if needs_saying else words


def _require_resolved(word: str) -> None:
    if variable := unresolved(word):
        raise TrayError(
            Code.UNKNOWN_VARIABLE,
            f"The command uses {variable}, and the text does not say what that is.",
            "Paste the line that sets it too, or write its value in its place.",
        )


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
        yield _inside_container(words)
    else:
        yield words


def _inside_container(words: list[str]) -> list[str]:
    """What follows the image in `docker run`."""
    at = words.index("run") + 1
    while at < len(words) and words[at].startswith("-"):
        at += 1 if _DOCKER_SWITCHES.fullmatch(words[at]) else 2
    return words[at + 1 :] or words[:1]


def _without_reserved(engine: EngineKind, words: list[str], model: str | None) -> Pasted:
    kept, dropped = [], []
    remaining = iter(words)
    for word in remaining:
        name = flag_name(word)
        if name is not None and (reserved := vocabulary(engine).reservation(name)):
            dropped += [] if name in _FILE_FLAGS else [word.partition("=")[0]]
            if reserved.takes_value and "=" not in word:
                next(remaining, None)
        elif name in vocabulary(engine).chosen_by_app:
            dropped.append(word.partition("=")[0])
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
