"""Keeps every profile from opening the engine to the network or turning its key off."""

import re
from collections.abc import Mapping, Sequence

from engine_runner.catalogue.builds import EngineKind, vocabulary
from engine_runner.protocol.errors import TrayError

# llama-server takes each of its flags from such a variable too. Launchers and some forks read the others.
# Among our own, NINFER_TRAY_TOKEN may hold the clients' token, which the engine must never see.
_ENGINE_VARIABLES = re.compile(
    r"LLAMA_ARG_\w*|LLAMA_API_KEY\w*|NINFER_(HOST|PORT|API_KEY\w*|CONFIG|TRAY_\w*)", re.IGNORECASE
)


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
                "invalid_option", f"The argument {word!r} holds a control character.", "Remove it."
            )
        # A wrapper script that leaves out its quotes splits a word at its spaces.
        for piece in [word, *(piece for piece in word.split() if piece.strip("-"))]:
            name = flag_name(piece)
            if name is not None and (reserved := vocabulary(kind).reservation(name)):
                flag = piece.partition("=")[0]
                raise TrayError("reserved_option", f"A profile cannot set {flag}.", reserved.why)


def engine_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _ENGINE_VARIABLES.fullmatch(name)}
