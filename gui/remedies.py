"""Where the window does what a message's action asks for, and the button that leads there."""

from functools import cache
from typing import Literal, NamedTuple

from PySide6.QtCore import QObject, Signal

from engine_runner.protocol.advice import Action, Advice
from engine_runner.protocol.codes import PageName
from gui.sections import page_title

Target = PageName | Literal["wizard", "start", "stop", "restart", "quit"]


class Destination(NamedTuple):
    name: str
    target: Target
    is_button: bool = False

    @property
    def button_text(self) -> str:
        return self.name if self.is_button else f"Open {self.name}"


def page_place(page: PageName) -> Destination:
    return Destination(page_title(page), page)


_PLACES: dict[str, Destination | None] = {
    "setup": Destination("Set-up", "wizard"),
    "lanes": Destination("Set-up", "wizard"),
    "lanes import": None,
    "start": Destination("Start", "start", is_button=True),
    "resume": Destination("Resume", "start", is_button=True),
    "stop": Destination("Stop", "stop", is_button=True),
    "restart": Destination("Restart", "restart", is_button=True),
    "quit": Destination("Quit", "quit", is_button=True),
    "models": page_place("library"),
    "downloads": page_place("library"),
    "engines": page_place("engines"),
    "profiles": page_place("profiles"),
    "omp": page_place("connect"),
    "agents": page_place("connect"),
    "token": page_place("clients"),
    "config": page_place("settings"),
    "config set model": page_place("library"),
    "machines": page_place("machines"),
    "machines run": None,
    "doctor": page_place("doctor"),
    "report": page_place("doctor"),
    "logs": page_place("logs"),
    "history": page_place("history"),
    "conversations": Destination("Saved conversations", "conversations"),
    "status": page_place("performance"),
}
"""By a command's first words, where the window does the same. None is for one that can only be typed."""


def _place_of(action: Action) -> Destination | None:
    """The longest beginning of the command that is listed decides."""
    words = action.command.split()
    beginnings = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    return next((_PLACES[beginning] for beginning in beginnings if beginning in _PLACES), None)


def place_for(advice: Advice) -> Destination | None:
    """Where a button beside this advice leads. Quit gets none, because it is never the whole remedy."""
    place = _place_of(advice) if isinstance(advice, Action) else None
    return place if place and place.target != "quit" else None


def window_words(advice: Advice) -> str:
    """The advice as the window shows it: without its command, unless that can only be typed."""
    return advice.words if isinstance(advice, Action) and _place_of(advice) else str(advice)


class _Wishes(QObject):
    made = Signal(str)


@cache
def wishes() -> _Wishes:
    """How a button in any banner or dialog reaches the shell."""
    return _Wishes()


def go_to(target: Target) -> None:
    wishes().made.emit(target)
