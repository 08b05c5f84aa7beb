"""Serving options by name: reading them from any build's spelling, checking them and changing them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from engine_runner.catalogue.builds import Option, Spelling, vocabulary
from engine_runner.formats.names import did_you_mean
from engine_runner.formats.units import whole_number_in
from engine_runner.protocol.advice import Action, advice_from
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import EngineKind

# llama-server takes each of its flags from such a variable too. Launchers and some forks read the others.
# Among our own, NINFER_TRAY_TOKEN may hold the clients' token, which the engine must never see.
_ENGINE_VARIABLES = re.compile(
    r"LLAMA_ARG_\w*|LLAMA_API_KEY\w*|NINFER_(HOST|PORT|API_KEY\w*|CONFIG|TRAY_\w*)", re.IGNORECASE
)
ON = "on"
"""The value of a switch that is given. One that is off is absent."""
Options = dict[str, str]
Changes = dict[str, str | None]
"""None removes an option."""
_YES = ("on", "true", "yes", "1")
_NO = ("off", "false", "no", "0")
_MIB = Decimal(2**20)
_UNITS = {
    "MiB": {"": 1 / _MIB, "b": 1 / _MIB, "kib": 1024 / _MIB, "mib": Decimal(1), "gib": Decimal(1024)},
    "ms": {"": Decimal(1), "ms": Decimal(1), "s": Decimal(1000)},
}
HYBRID_CACHE = {"use-alt-prefix-caching", "prefix-cache-file"}
"""ninfer-all refuses these beside any option of its other cache."""


def flag_name(word: str) -> str | None:
    """The flag that an engine would take this word for, without its dashes; None for a value."""
    if not word.startswith("-") or re.match(r"-[\d.]", word):
        return None
    name = word.partition("=")[0].strip().replace("_", "-")
    return name.lstrip("-").lower() if word.startswith("--") else name[1:]  # -c and -C differ


def refuse_reserved(kind: EngineKind, words: Sequence[str]) -> None:
    """Every word is checked, values too: a build may read as a switch a flag that seems to have one."""
    for word in words:
        if "\0" in word or "\n" in word or "\r" in word:
            raise TrayError(
                Code.INVALID_OPTION, f"The argument {word!r} holds a control character.", "Remove it."
            )
        # A wrapper script that leaves out its quotes splits a word at its spaces.
        for piece in [word, *(piece for piece in word.split() if piece.strip("-"))]:
            name = flag_name(piece)
            if name is not None and (reserved := vocabulary(kind).reservation(name)):
                flag = piece.partition("=")[0]
                raise TrayError(
                    Code.RESERVED_OPTION,
                    f"A profile cannot set {flag}.",
                    advice_from(reserved.why, reserved.command),
                )


def engine_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _ENGINE_VARIABLES.fullmatch(name)}


@dataclass
class Arguments:
    changes: Changes = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    """Flags that are in no table, with their values, as written."""


def read_arguments(kind: EngineKind, words: Sequence[str]) -> Arguments:
    """Sort a command line's words, in any build's spelling, into options and the rest."""
    refuse_reserved(kind, words)
    found = Arguments()
    after_unknown = False
    remaining = iter(words)
    for word in remaining:
        name = flag_name(word)
        if name is None and not after_unknown:
            raise _invalid(
                f'"{word}" follows no option that takes a value.', "Remove it, or quote it with its option."
            )
        if name is None or not is_option(kind, name):
            found.unknown.append(word)
            after_unknown = True
            continue
        after_unknown = False
        _, has_value, value = word.partition("=")
        if not has_value:
            if (given := ON if is_switch(kind, name) else next(remaining, None)) is None:
                raise _invalid(f"{word} needs a value.", "Put one after it.")
            value = given
        found.changes |= read_changes(kind, {name: value})
    return found


def read_changes(kind: EngineKind, values: Mapping[str, object]) -> Changes:
    """Check options as a user gives them. `off`, `false` and None remove one."""
    changes: Changes = {}
    for given, value in values.items():
        written = given.strip().lstrip("-").lower().replace("_", "-")
        refuse_reserved(kind, [f"--{written}"])
        if (known := _look_up(kind, written)) is None:
            raise _unknown(kind, given)
        name, option, spelling = known
        text = _as_text(name, value)
        refuse_reserved(kind, [text])
        if written == option.opposite:
            changes[name] = None if _checked(name, option, text) else ON
        else:
            changes[name] = _checked(name, option, _from_spelling(spelling, text) if spelling else text)
    return changes


def option_name(kind: EngineKind, given: str) -> str:
    if (known := _look_up(kind, given.strip().lstrip("-").lower().replace("_", "-"))) is None:
        raise _unknown(kind, given)
    return known[0]


def is_option(kind: EngineKind, flag: str) -> bool:
    return _look_up(kind, flag) is not None


def is_switch(kind: EngineKind, flag: str) -> bool:
    """Whether it is a known flag that takes no value."""
    if (known := _look_up(kind, flag)) is None:
        return False
    _, option, spelling = known
    return option.type == "switch" and not (spelling and spelling.value is not None)


def overlay(kind: EngineKind, options: Options, changes: Changes) -> Options:
    """`options` with `changes`, less the inherited options that the changes have made impossible."""
    result = {name: value for name, value in (options | changes).items() if value is not None}
    table = vocabulary(kind).options
    for name in list(result):
        if name in changes:
            continue
        displaced = any(name in table[other].conflicts for other in changes if other in result)
        if displaced or broken_tie(name, table[name], result):
            del result[name]
    pool = options.get("kv-capacity", "")
    if pool.isdigit() and "kv-capacity" not in changes and "max-context" in result:
        # The engine wants the pool between one context and one for each request.
        context, lanes = int(result["max-context"]), number(result, "max-concurrency", 1)
        wanted = context if pool == options.get("max-context") else int(pool)
        result["kv-capacity"] = str(min(max(wanted, context), context * lanes))
    return result


def broken_tie(name: str, option: Option, options: Options) -> str | None:
    """How an option's `requires` or `conflicts` is broken, in words."""
    for needed in option.requires:
        if not holds(needed, options):
            return f"{name} needs {needed}"
    return next(
        (f"{name} cannot go with {other}" for other in option.conflicts if holds(other, options)), None
    )


def holds(condition: str, options: Options) -> bool:
    name, _, value = condition.partition("=")
    return options.get(name) == value if value else name in options


def number(options: Options, name: str, default: int = 0) -> int:
    """An option's whole number; `default` if it is absent or a word such as auto."""
    value = options.get(name, "")
    return int(value) if value.lstrip("-").isdigit() else default


def _look_up(kind: EngineKind, written: str) -> tuple[str, Option, Spelling | None] | None:
    table = vocabulary(kind).options
    if written in table:
        return written, table[written], None
    for name, option in table.items():
        if written == option.opposite or written in option.short:
            return name, option, None
        for spelling in option.also:
            if spelling.flag == written:
                return name, option, spelling
    return None


def _as_text(name: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):  # YAML reads a bare on or off as one
        return "on" if value else "off"
    if not isinstance(value, str | int | float):
        raise _invalid(f"{name} takes one value.", "Write a number or a word there.")
    return str(value).strip()


def _from_spelling(spelling: Spelling, text: str) -> str:
    if spelling.value is not None:
        return ON if text == spelling.value else "off"
    quantity = re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?) *([a-z]*)", text.lower(), re.ASCII)
    if spelling.unit and quantity and quantity[2] in _UNITS[spelling.unit]:
        return f"{(Decimal(quantity[1]) * _UNITS[spelling.unit][quantity[2]]).normalize():f}"
    return text


def _checked(name: str, option: Option, text: str) -> str | None:
    lower = text.lower()
    if lower in option.words:
        return lower
    if lower in ("", "off"):
        return None
    if option.type == "switch":
        if lower not in _YES + _NO:
            raise _invalid(f'{name} is on or off, not "{text}".', "Correct it.")
        return ON if lower in _YES else None
    if option.type == "path" or (option.type == "text" and not option.words):
        if text.startswith("-") or not text.isprintable():
            raise _invalid(
                f"{name} cannot be {text!r}.", "A value may not start with a dash or hold a line break."
            )
        return text
    if lower in ("none", "default"):
        return None
    if option.type == "text":
        raise _invalid(f'{name} cannot be "{text}".', f"Choose one of: {', '.join(option.words)}.")
    return _checked_number(name, option, text)


def _checked_number(name: str, option: Option, text: str) -> str:
    whole = option.type == "integer"
    digits = str(whole_number_in(text)) if whole else text
    shape = r"-?\d{1,20}" if whole else r"-?(\d{1,20}\.?\d{0,20}|\.\d{1,20})"
    if re.fullmatch(shape, digits, re.ASCII):
        amount = Decimal(digits)
        within = option.least <= amount and (option.most is None or amount <= option.most)
        if within and not (whole and amount % option.multiple_of):
            return str(int(amount)) if whole else digits
    wanted = (
        f"a multiple of {option.multiple_of}"
        if option.multiple_of > 1
        else "a whole number"
        if whole
        else "a number"
    )
    span = f"from {option.least} " + ("up" if option.most is None else f"to {option.most}")
    words = "".join(f", or {word}" for word in option.words)
    raise _invalid(f'{name} cannot be "{text}".', f"Give {wanted} {span}{words}.")


def _unknown(kind: EngineKind, given: str) -> TrayError:
    guess = did_you_mean(given, vocabulary(kind).options)
    return TrayError(
        Code.UNKNOWN_OPTION,
        f'There is no option "{given}".',
        Action(
            f"{guess}Any other flag can go among the extra arguments. See which options there are.",
            "profiles options",
        ),
    )


def _invalid(title: str, hint: str) -> TrayError:
    return TrayError(Code.INVALID_OPTION, title, hint)
