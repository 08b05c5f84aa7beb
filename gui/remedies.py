"""Messages are written once, for the terminal. Here a command in one becomes a place, with a button."""

import re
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
    "machines run": None,  # it exists to be typed
    "setup|lanes": Destination("Set-up", "wizard"),
    "start|resume": Destination("Start", "start", True),
    "stop": Destination("Stop", "stop", True),
    "restart": Destination("Restart", "restart", True),
    "quit": Destination("Quit", "quit", True),
    "models|downloads|config set model": page_place("library"),
    "engines": page_place("engines"),
    "profiles": page_place("profiles"),
    "omp|agents": page_place("connect"),
    "token": page_place("clients"),
    "config": page_place("settings"),
    "machines": page_place("machines"),
    "doctor|report": page_place("doctor"),
    "logs": page_place("logs"),
    "conversations": Destination("Saved conversations", "conversations"),
    "status": page_place("performance"),
}
_COMMAND = re.compile(r"(?:\b([Rr]un|with|the output of) )?`ninfer-tray ([^`]+)`")
_JARGON = {
    "background runner": "background service",
    "runner": "background service",
    "lane": "set-up",
    "lanes": "set-ups",
    "durable": "remembering",
}
# Not inside a path, a file's name or a flag.
_JARGON_WORD = re.compile(rf"(?<![\w/\\.=-])({'|'.join(_JARGON)})(?![\w/\\=-]|\.\w)", re.IGNORECASE)
_PROFILE_ID = re.compile(r"(?<![\w/\\.=-])(?:my-)?durable-(\d{4})(?![\w/\\-]|\.\w)")


def _place_of(command: str) -> Destination | None:
    return next((place for words, place in _PLACES.items() if re.match(rf"({words})\b", command)), None)


def places_in(advice: Advice) -> list[Destination]:
    """Quit is left out: it is never the whole remedy."""
    places = (_place_of(found[2]) for found in _COMMAND.finditer(str(advice)))
    return list(dict.fromkeys(place for place in places if place and place.target != "quit"))


def window_words(advice: Advice) -> str:
    if isinstance(advice, Action):
        return advice.words
    text = advice

    def reword(found: re.Match[str]) -> str:
        lead, place = found[1], _place_of(found[2])
        if place is None:
            return found[0]
        if re.match("(omp|agents) run", found[2]):  # each agent's button, unless a terminal is meant
            return found[0] if lead else "“Open…”"
        if lead == "the output of":
            return "the token" if place.target == "clients" else found[0]
        if lead in ("Run", "run"):
            verb = "press" if place.is_button else "open"
            lead = verb.capitalize() if lead == "Run" else verb
        elif lead and not place.is_button:
            lead = "in"
        return f"{lead} {place.name}" if lead else place.name

    def everyday(found: re.Match[str]) -> str:
        word = _JARGON[found[1].lower()]
        return word.capitalize() if found[1][0].isupper() else word

    text = _JARGON_WORD.sub(everyday, _PROFILE_ID.sub(r"RTX \1 profile", _COMMAND.sub(reword, text)))
    return re.sub(r"`([^`]+)`", r"“\1”", text)


class _Wishes(QObject):
    made = Signal(str)


@cache
def wishes() -> _Wishes:
    """How a button in any banner or dialog reaches the shell."""
    return _Wishes()


def go_to(target: Target) -> None:
    wishes().made.emit(target)
