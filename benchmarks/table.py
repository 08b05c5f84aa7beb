"""Runs a benchmark's parts and prints their figures as a Markdown table."""

import argparse
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    reference: str = ""
    target: str = ""
    holds: bool = True


def figure(what: str, value: float, unit: str = "", limit: float | None = None) -> Row:
    measured = f"{round(value, 2):,g} {unit}".rstrip()
    if limit is None:
        return Row(what, measured)
    return Row(what, measured, "", f"at most {limit:g}", value <= limit)


def run_parts(description: str | None, *known: Callable[[], Iterator[Row]]) -> int:
    """Runs the parts named on the command line, or all. The exit code is 1 if a target is missed."""
    parts = {part.__name__: part for part in known}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of: {' '.join(parts)}")
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    print("| What | Measured | Reference | Target | Holds |\n|---|---|---|---|---|")
    missed = False
    for name in names:
        for row in parts[name]():
            verdict = ("yes" if row.holds else "NO") if row.target else ""
            print(f"| {' | '.join((row.what, row.ours, row.reference, row.target, verdict))} |", flush=True)
            missed |= not row.holds
    print(f"\n{os.cpu_count()} cores; load over the last five minutes {psutil.getloadavg()[1]:.1f}")
    return int(missed)
