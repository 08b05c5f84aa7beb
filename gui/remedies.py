"""Where the window does what a message's action asks for, and the button that leads there."""

import re
from functools import cache
from typing import Literal, NamedTuple

from PySide6.QtCore import QObject, Signal

from engine_runner.protocol.advice import Action, Advice
from engine_runner.protocol.codes import KEYRING_CODES, PORT_CODES, Code, PageName, remedy_page
from gui.sections import page_title

Target = PageName | Literal["wizard", "start", "stop", "restart", "quit", "port"]


class Destination(NamedTuple):
    name: str
    target: Target
    is_button: bool = False
    detail: str = ""
    """The setting or option to bring into view on that page; for the target `port`, the port to take."""

    @property
    def button_text(self) -> str:
        return self.name if self.is_button else f"Open {self.name}"


def page_place(page: PageName, detail: str = "") -> Destination:
    return Destination("the setting" if detail else page_title(page), page, detail=detail)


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


_SETTINGS_OF_CODES: dict[str, str] = {
    **dict.fromkeys(PORT_CODES, "port"),
    **dict.fromkeys(KEYRING_CODES, "token_store"),
    **dict.fromkeys((Code.AUTOSTART_REFUSED, Code.AUTOSTART_TOO_LONG, Code.NO_SYSTEMD), "at_login"),
    **dict.fromkeys((Code.CARD_KEPT, Code.GPU_NOT_FOUND), "gpu"),
    **dict.fromkeys((Code.POWER_CAP, Code.POWER_CAP_SUGGESTED), "power_cap_watts"),
    **dict.fromkeys(
        (Code.POWER_LIMIT_DENIED, Code.POWER_LIMIT_REFUSED, Code.POWER_LIMIT_UNKNOWN), "power_cap_watts"
    ),
    **dict.fromkeys((Code.PICTURE_LEFT_OUT, Code.VISION_DISABLED), "vision"),
    Code.THINKING_FILLS_REPLY: "default-thinking-budget",
}
"""The setting or option that a problem is about, on the page of its code."""
_PAGES_OF_SETTINGS: dict[str, PageName] = {
    "model": "library",
    "engine": "engines",
    "profile": "profiles",
    "thinking": "profiles",
}
"""Those that are not on Settings."""


def _place_of(action: Action) -> Destination | None:
    """The longest beginning of the command that is listed decides, unless it names one setting or option."""
    if free := re.fullmatch(r"config set port (\d+)", action.command):
        return Destination(f"Use port {free[1]}", "port", is_button=True, detail=free[1])
    if setting := re.match(r"config set (\w+)", action.command):
        page = _PAGES_OF_SETTINGS.get(setting[1], "settings")
        return page_place(page, setting[1] if page == "settings" or setting[1] == "thinking" else "")
    if option := re.match(r"profiles (?:set|copy) .* ([\w-]+)=\w+$", action.command):
        return page_place("profiles", option[1])
    words = action.command.split()
    beginnings = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    return next((_PLACES[beginning] for beginning in beginnings if beginning in _PLACES), None)


def place_of_code(code: str) -> Destination:
    """Where a problem is put right, for one whose advice names no command."""
    return page_place(remedy_page(code), _SETTINGS_OF_CODES.get(code, ""))


def place_for(advice: Advice) -> Destination | None:
    """Where a button beside this advice leads. Quit gets none, because it is never the whole remedy."""
    place = _place_of(advice) if isinstance(advice, Action) else None
    return place if place and place.target != "quit" else None


def window_words(advice: Advice) -> str:
    """The advice as the window shows it: without its command, unless that can only be typed."""
    return advice.words if isinstance(advice, Action) and _place_of(advice) else str(advice)


class _Wishes(QObject):
    made = Signal(object)


@cache
def wishes() -> _Wishes:
    """How a button in any banner or dialog reaches the shell."""
    return _Wishes()


def go_to(place: Destination) -> None:
    wishes().made.emit(place)
