"""From an engine's last words to a title, a cause and an action."""

import re
import signal
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from engine_runner.catalogue.failures import Signature, signatures
from engine_runner.protocol.errors import Problem

_SIZES = ("needed", "headroom", "available")
_LONGEST_LINE = 600
_LINES_SEARCHED = 60
_LINES_SHOWN = 10

LISTENING = re.compile(r"listening on http://|server status=ready")
_USAGE = re.compile(r"\s*usage:", re.IGNORECASE)
# A request's failure does not end the engine, and llama.cpp carries on without CUDA.
_ROUTINE = re.compile(r"\[req \d+\]|\breq#\d+|\brequest id=|\bthroughput\b|ggml_cuda_init|\(continuing\)")
_ALARMING = re.compile(r"error|fatal|failed|exception|abort|terminate|^[\d.]+ E ", re.IGNORECASE)


@dataclass(frozen=True)
class Diagnosis:
    signature: Signature
    problem: Problem
    needed_bytes: int | None = None
    shortfall_bytes: int | None = None


def diagnose(lines: Sequence[str]) -> Diagnosis | None:
    """The known reason for an exit, if these last lines hold one."""
    relevant = _relevant(lines)
    return _first_match((signature for signature in signatures() if not signature.request), relevant)


def recognise_line(line: str) -> Diagnosis | None:
    """The meaning of one message, be it of an exit or of a single request."""
    return _first_match(signatures(), [line[:_LONGEST_LINE]])


def explain_unknown(code: int, lines: Sequence[str]) -> Problem:
    relevant = _relevant(lines)
    alarming = [line for line in relevant if _ALARMING.search(line)]
    # The very last line stays even when it sounds calm, since it may be the cause.
    shown = list(dict.fromkeys([*alarming, *relevant[-1:]] if alarming else relevant))[-_LINES_SHOWN:]
    where = "Its last messages are below" if shown else "It gave no reason"
    return Problem(
        "engine_exited",
        f"The engine {_ending(code)}.",
        f"{where}. `ninfer-tray logs` shows its whole output, and `ninfer-tray doctor` checks the set-up.",
        tuple(shown),
    )


def _ending(code: int) -> str:
    if code < 0 and -code in set(signal.Signals):
        return f"was ended by {signal.Signals(-code).name}"
    return f"exited with code {code}" if 0 <= code < 256 else f"exited with code 0x{code & 0xFFFFFFFF:08X}"


def _relevant(lines: Sequence[str]) -> list[str]:
    """What was said since the engine became ready, up to the usage text that follows an error."""
    kept: list[str] = []
    for line in lines:
        if _USAGE.match(line) and kept:
            break
        if LISTENING.search(line):
            kept.clear()
        elif line.strip() and not _ROUTINE.search(line):
            kept.append(line.rstrip()[:_LONGEST_LINE])
    return kept[-_LINES_SEARCHED:]


def _first_match(candidates: Iterable[Signature], lines: Sequence[str]) -> Diagnosis | None:
    for signature in candidates:
        for line in reversed(lines):
            if found := re.search(signature.match, line, re.IGNORECASE):
                return _fill(
                    signature, {name: text for name, text in found.groupdict().items() if text}, line
                )
    return None


def _fill(signature: Signature, groups: dict[str, str], line: str) -> Diagnosis:
    needed = shortfall = None
    words = defaultdict(str, groups)
    if "needed" in groups:
        asked, headroom, available = (int(groups.get(name, 0)) for name in _SIZES)
        needed, shortfall = asked, asked + headroom - available
        # In MiB, because a shortfall can be too small to show in GiB.
        words.update(needed=f"{(asked + headroom) >> 20:,} MiB", available=f"{available >> 20:,} MiB")
    hint = f"{signature.cause.format_map(words)} {signature.action}"
    return Diagnosis(
        signature,
        Problem(signature.code, signature.title.format_map(words), hint, (line,)),
        needed,
        shortfall,
    )
