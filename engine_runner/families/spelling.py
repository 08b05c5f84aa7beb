"""Writing options the way that one build wants them, flag by flag."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from engine_runner.catalogue.builds import Option, Spelling, vocabulary
from engine_runner.families.builds import Build, listed_words
from engine_runner.profiles.options import Options
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_SPLIT_HOST_CACHE = ("host-kv-mib", "host-state-slots")


@dataclass(frozen=True)
class Spelled:
    options: Options
    """Those that the build will get."""
    words: dict[str, tuple[str, ...]]
    """The arguments for each of them."""
    left_out: tuple[str, ...]

    @property
    def arguments(self) -> list[str]:
        return [word for words in self.words.values() for word in words]


def spell(options: Options, build: Build, engine: Path, host_cache_bytes: int = 0) -> Spelled:
    """Raises TrayError if the build lacks an essential option.

    `host_cache_bytes` is what the options pin in all, for a build that sizes its host cache another way.
    """
    table = vocabulary(build.family.kind).options
    options = _convert_host_cache(options, build, host_cache_bytes)
    words: dict[str, tuple[str, ...]] = {}
    lacking: dict[str, str] = {}
    for name, value in options.items():
        option = table[name]
        if (spelling := _spelling(name, option, build)) is None:
            lacking[name] = f"--{name}"
        elif not _offers(build, spelling, option, value):
            lacking[name] = f"--{name} {value}"
        else:
            words[name] = _words(spelling, option, value)
    if essential := [flag for name, flag in lacking.items() if table[name].essential]:
        raise missing_flag(engine, " and no ".join(essential), "the profile cannot do without")
    for name in list(words):
        # In another dialect's spelling, an option need not depend on the same others.
        is_classic = words[name][0] == f"--{name}"
        if is_classic and any(needed.partition("=")[0] in lacking for needed in table[name].requires):
            lacking[name] = words.pop(name)[0]
    return Spelled({name: options[name] for name in words}, words, tuple(lacking.values()))


def takes(build: Build, name: str) -> bool:
    """Whether the build has the option, in any spelling."""
    option = vocabulary(build.family.kind).options.get(name)
    return option is not None and _spelling(name, option, build) is not None


def missing_flag(engine: Path, flag: str, reason: str) -> TrayError:
    return TrayError(
        Code.OPTION_UNSUPPORTED,
        f"{engine.name} has no {flag}, which {reason}.",
        Action("Use another build, or choose a profile that suits this one.", "profiles list"),
    )


def _spelling(name: str, option: Option, build: Build) -> Spelling | None:
    return next((each for each in (Spelling(name), *option.also) if each.flag in build.flags), None)


def _offers(build: Build, spelling: Spelling, option: Option, value: str) -> bool:
    offered = listed_words(build.flags[spelling.flag], option.words) if option.type == "text" else None
    return offered is None or value in offered


def _words(spelling: Spelling, option: Option, value: str) -> tuple[str, ...]:
    flag = f"--{spelling.flag}"
    if spelling.value is not None:
        return flag, spelling.value
    if option.type == "switch":
        return (flag,)
    if spelling.whole:
        value = str(int(Decimal(value)))
    if spelling.unit == "ms" and int(value) % 1000 == 0:
        return flag, f"{int(value) // 1000}s"
    return flag, value + (spelling.unit or "")


def _convert_host_cache(options: Options, build: Build, total_bytes: int) -> Options:
    """Some builds size states and KV cache apart, and others take one budget for both."""
    takes_split = all(name in build.flags for name in _SPLIT_HOST_CACHE)
    takes_budget = takes(build, "host-context-mib")
    if takes_budget and not takes_split and any(name in options for name in _SPLIT_HOST_CACHE):
        others = {name: value for name, value in options.items() if name not in _SPLIT_HOST_CACHE}
        return others | {"host-context-mib": str(total_bytes >> 20)}
    if takes_split and not takes_budget and "host-context-mib" in options:
        others = {name: value for name, value in options.items() if name != "host-context-mib"}
        return others | {"host-kv-mib": str(total_bytes >> 20)}
    return options
