"""Which of some programs are running, cheaply enough to ask every few seconds."""

import contextlib
import csv
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable

import psutil

from engine_runner.system.commands import run_command
from engine_runner.system.processes import process_tree
from engine_runner.system.wsl import inside_wsl

_YOUNG_LOOKS = 3
"""A launcher script becomes the game under the same process id, so a new process is read a few times."""
_LOOKS_BETWEEN_REREADS = 60
"""Any process is read again this often, because ids are reused."""
_LOOKS_BETWEEN_WINDOWS_LISTS = 5
_USUAL_TASKLIST = "/mnt/c/Windows/System32/tasklist.exe"
_WINDOWS_PARTS = (
    "dwm csrss explorer system vmwp vmmem vmmemwsl svchost winlogon sihost searchhost searchapp "
    "shellhost shellexperiencehost startmenuexperiencehost textinputhost applicationframehost"
)
_LINUX_PARTS = "xorg xwayland gnome-shell kwin_wayland kwin_x11 plasmashell cinnamon xfwm4 sway hyprland"
_DESKTOP_PARTS = frozenset(f"{_WINDOWS_PARTS} {_LINUX_PARTS}".split())


def is_desktop_part(program: str) -> bool:
    """Whether it runs for as long as the user is logged in, so that a pause for it would never end."""
    return plain_name(program) in _DESKTOP_PARTS


def plain_name(program: str) -> str:
    """The same for a path or a name, in any case, with or without .exe."""
    return re.split(r"[\\/]", program.strip(" \"'"))[-1].casefold().removesuffix(".exe")


class RunningPrograms:
    def __init__(self) -> None:
        self._known: dict[int, tuple[str, int]] = {}
        """For each process, its plain name and how many looks ago it appeared."""
        self._looks = 0
        self._on_windows: set[str] = set()
        """Under WSL the games run outside, and share the card all the same."""

    def among(self, programs: Iterable[str]) -> frozenset[str]:
        """Blocks."""
        known = {}
        for pid in psutil.pids():
            name, age = self._known.get(pid, ("", 0))
            if age < _YOUNG_LOOKS or (age + pid // 4) % _LOOKS_BETWEEN_REREADS == 0:
                name = _name(pid)
            known[pid] = name, age + 1
        self._known = known
        if self._looks % _LOOKS_BETWEEN_WINDOWS_LISTS == 0 and inside_wsl():
            with contextlib.suppress(OSError, subprocess.SubprocessError, csv.Error):  # the last list stands
                self._on_windows = _windows_programs()
        self._looks += 1
        names = {name for name, _ in known.values() if name} | self._on_windows
        return frozenset(program for program in programs if plain_name(program) in names)


def largest_programs() -> list[str]:
    """This user's programs, those with the most memory first, as a game is. Blocks."""
    me, sizes = psutil.Process(), Counter[str]()
    user, ours = me.username(), process_tree(me.pid)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid not in ours and process.username() == user:
                sizes[process.name()] += process.memory_info().rss
    with contextlib.suppress(OSError, subprocess.SubprocessError, csv.Error):
        sizes.update(dict.fromkeys(_windows_programs() if inside_wsl() else (), 1))
    return [name for name, size in sizes.most_common() if name and size and not is_desktop_part(name)]


def _windows_programs() -> set[str]:
    listing = run_command([shutil.which("tasklist.exe") or _USUAL_TASKLIST, "/FO", "CSV", "/NH"], seconds=10)
    listing.check_returncode()
    rows = csv.reader(listing.stdout.splitlines())
    return {plain_name(row[0]) for row in rows if row}


def _name(pid: int) -> str:
    with contextlib.suppress(psutil.Error, OSError):
        return plain_name(psutil.Process(pid).name())
    return ""
