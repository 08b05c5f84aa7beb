"""From an engine's last words and its exit code to a title, a cause and an action."""

import re
import signal
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from msgspec import Struct, structs

from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.text import abridge
from engine_runner.protocol.advice import Action, advice_from
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.system.host import host

_SIZES = ("needed", "headroom", "available")
_LONGEST_MATCH = 600
_LINES_SEARCHED = 60
_LINES_SHOWN = 10
_ABORTS = (-signal.SIGABRT, 0xC0000409)
LISTENING = re.compile(r"listening on http://|server status=ready")
WITHOUT_CUDA = re.compile(r"ggml_cuda_init: failed")
"""llama.cpp says this, and carries on with the processor."""
_USAGE = re.compile(r"\s*usage:", re.IGNORECASE)
# A request's failure does not end the engine.
_ROUTINE = re.compile(r"\[req \d+\]|\breq#\d+|\brequest id=|\bthroughput\b|ggml_cuda_init|\(continuing\)")
_ALARMING = re.compile(r"error|fatal|failed|exception|abort|terminate|^[\d.]+ E ", re.IGNORECASE)
_FOR_TERMINALS = re.compile(r"\x1b\[[\d;]{0,32}m|[\x00-\x08\x0a-\x1f\x7f-\x9f]")


class Signature(Struct, frozen=True, forbid_unknown_fields=True):
    code: Code
    match: str
    title: str
    cause: str
    action: str
    command: str | None = None
    shrink: Literal["context", "host", "suspend"] | None = None
    retry: bool = False
    startup: bool = False
    request: bool = False


@cache
def signatures() -> list[Signature]:
    return load_resource("failures.yaml", list[Signature])


@dataclass(frozen=True)
class Diagnosis:
    signature: Signature
    problem: Problem
    needed_bytes: int | None = None
    shortfall_bytes: int | None = None


def diagnose(lines: Sequence[str], *, was_ready: bool = False) -> Diagnosis | None:
    """The known reason for an exit, if these last lines hold one."""
    candidates = (each for each in signatures() if not (each.request or (each.startup and was_ready)))
    return _first_match(candidates, _relevant(lines))


def recognise_line(line: str) -> Diagnosis | None:
    """The meaning of one message, be it of an exit or of a single request."""
    return _first_match(signatures(), [_plain(line)])


def trouble_in_run(lines: Sequence[str], *, is_whole: bool) -> Diagnosis | None:
    """The latest known trouble in one run's output. With `is_whole`, the lines begin at its launch.

    What an engine said before it became ready did not stop it, so there only a row that is a warning counts.
    """
    ready_at = next((at for at, line in enumerate(lines) if LISTENING.search(line)), None)
    never_ready = is_whole and ready_at is None
    for at, line in reversed(list(enumerate(lines))):
        # llama.cpp carries on without CUDA, and a failed start is followed by the usage text.
        if "ggml_cuda_init" in line or line.startswith((" ", "usage:")):
            continue
        was_starting = ready_at is not None and at < ready_at
        rows = (
            row for row in signatures() if never_ready or (row.request if was_starting else not row.startup)
        )
        known = _first_match(rows, [_plain(line)])
        if known and known.problem.code != Code.KEY_REFUSED:  # each start asks once with no key, on purpose
            return known
    return None


def explain_exit(
    code: int, lines: Sequence[str], *, was_ready: bool = False, is_fault: bool = False
) -> Problem:
    """The engine's own words if they are known, else the meaning of the code."""
    if known := diagnose(lines, was_ready=was_ready):
        return known.problem
    shown = evidence(lines)
    if by_system := host.explain_exit(code):
        return structs.replace(by_system, details=shown)
    if was_ready and is_fault:
        return Problem.advising(
            Code.ENGINE_FAULT,
            f"The engine had a fault that it cannot recover from, and exited with code {code}.",
            Action("If it keeps happening, try a newer build. The engine's log shows the fault.", "logs"),
            shown,
        )
    if not was_ready and not any(map(_ALARMING.search, shown)):
        without_cuda = next(filter(WITHOUT_CUDA.search, lines), None)
        if without_cuda and (known := recognise_line(without_cuda)):
            return known.problem
    where = "Its last messages are below" if shown else "It gave no reason"
    return Problem.advising(
        Code.ENGINE_EXITED,
        f"The engine {_ending(code)}.",
        Action(f"{where}. The doctor can check the set-up, and the log has the whole output.", "logs"),
        shown,
    )


def evidence(lines: Sequence[str]) -> tuple[str, ...]:
    """The few lines that are worth showing with a failure that none of them is known to explain."""
    relevant = _relevant(lines)
    alarming = [line for line in relevant if _ALARMING.search(line)]
    # The very last line stays even when it sounds calm, since it may be the cause.
    shown = list(dict.fromkeys([*alarming, *relevant[-1:]] if alarming else relevant))
    return tuple(map(abridge, shown[-_LINES_SHOWN:]))


def _ending(code: int) -> str:
    if code < 0 and -code in set(signal.Signals):
        name = signal.Signals(-code).name
        return f"aborted ({name})" if code in _ABORTS else f"was ended by {name}"
    if 0 <= code < 256:
        return f"exited with code {code}"
    status = code & 0xFFFFFFFF
    return f"aborted (0x{status:08X})" if status in _ABORTS else f"exited with code 0x{status:08X}"


def _plain(line: str) -> str:
    return _FOR_TERMINALS.sub("", line).rstrip()


def _relevant(lines: Sequence[str]) -> list[str]:
    """What was said since the engine became ready, up to the usage text that follows an error."""
    kept: list[str] = []
    for line in map(_plain, lines):
        if _USAGE.match(line) and kept:
            break
        if LISTENING.search(line):
            kept.clear()
        elif line and not _ROUTINE.search(line):
            kept.append(line)
    return kept[-_LINES_SEARCHED:]


def _first_match(candidates: Iterable[Signature], lines: Sequence[str]) -> Diagnosis | None:
    for signature in candidates:
        pattern = re.compile(signature.match, re.IGNORECASE)
        for line in reversed(lines):
            if found := _search(pattern, line):
                groups = {name: text for name, text in found.groupdict().items() if text}
                return _fill(signature, groups, abridge(line))
    return None


def _search(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """In overlapping windows from the end, so that the time is linear whatever the pattern."""
    for start in reversed(range(0, max(1, len(line) - _LONGEST_MATCH), _LONGEST_MATCH)):
        if found := pattern.search(line, start, start + 2 * _LONGEST_MATCH):
            return found
    return None


def _fill(signature: Signature, groups: dict[str, str], line: str) -> Diagnosis:
    needed = shortfall = None
    words = defaultdict(str, groups)
    if "needed" in groups:
        asked, headroom, available = (int(groups.get(name, 0)) for name in _SIZES)
        needed, shortfall = asked, asked + headroom - available
        # In MiB, because a shortfall can be too small to show in GiB.
        words.update(needed=f"{(asked + headroom) >> 20:,} MiB", available=f"{available >> 20:,} MiB")
    hint = advice_from(f"{signature.cause.format_map(words)} {signature.action}", signature.command)
    return Diagnosis(
        signature,
        Problem.advising(signature.code, signature.title.format_map(words), hint, (line,)),
        needed,
        shortfall,
    )
