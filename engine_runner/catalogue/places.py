"""resources/places.yaml: the failures of ssh, wsl.exe and docker."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Literal

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.text import abridge
from engine_runner.protocol.advice import advice_from
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem

Tool = Literal["ssh", "wsl", "docker"]

_LINES_SHOWN = 6


class _Signature(Struct, frozen=True, forbid_unknown_fields=True):
    code: Code
    match: str
    title: str
    hint: str
    command: str | None = None


@cache
def _signatures() -> dict[Tool, tuple[_Signature, ...]]:
    return load_resource("places.yaml", dict[Tool, tuple[_Signature, ...]])


def evidence(lines: Sequence[str]) -> tuple[str, ...]:
    """The last lines, with nothing in them that a terminal would act on."""
    said = ("".join(filter(str.isprintable, abridge(line))).strip() for line in lines)
    return tuple(line for line in said if line)[-_LINES_SHOWN:]


def tool_failure(tool: Tool, lines: Sequence[str], **words: str) -> Problem | None:
    for row in _signatures()[tool]:
        if any(re.search(row.match, abridge(line), re.IGNORECASE) for line in lines):
            advice = advice_from(row.hint.format(**words), row.command and row.command.format(**words))
            return Problem.advising(row.code, row.title.format(**words), advice, evidence(lines))
    return None


def named_failure(tool: Tool, code: Code, lines: Sequence[str]) -> Problem:
    """For a failure that was recognised by other means than the tool's words."""
    row = next(row for row in _signatures()[tool] if row.code == code)
    return Problem.advising(row.code, row.title, advice_from(row.hint, row.command), evidence(lines))
