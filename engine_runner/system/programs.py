"""Which of some programs are running, cheaply enough to ask every few seconds."""

import contextlib
import re
from collections.abc import Iterable

import psutil

_YOUNG_LOOKS = 3
"""A launcher script becomes the game under the same process id, so a new process is read a few times."""
_LOOKS_BETWEEN_REREADS = 30
"""Any process is read again this often, because ids are reused."""


def plain_name(program: str) -> str:
    """The same for a path or a name, in any case, with or without .exe."""
    return re.split(r"[\\/]", program.strip(" \"'"))[-1].casefold().removesuffix(".exe")


class RunningPrograms:
    def __init__(self) -> None:
        self._known: dict[int, tuple[str, int]] = {}
        """For each process, its plain name and how many looks ago it appeared."""

    def among(self, programs: Iterable[str]) -> frozenset[str]:
        """Blocks."""
        known = {}
        for pid in psutil.pids():
            name, age = self._known.get(pid, ("", 0))
            if age < _YOUNG_LOOKS or (age + pid // 4) % _LOOKS_BETWEEN_REREADS == 0:
                name = _name(pid)
            known[pid] = name, age + 1
        self._known = known
        names = {name for name, _ in known.values() if name}
        return frozenset(program for program in programs if plain_name(program) in names)


def _name(pid: int) -> str:
    with contextlib.suppress(psutil.Error, OSError):
        return plain_name(psutil.Process(pid).name())
    return ""
