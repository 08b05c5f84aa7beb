"""Which pages the window has, and under which of its sections each stands."""

from typing import Literal

from engine_runner.protocol.codes import PageName

HelpTopic = PageName | Literal["start"]

SECTIONS: dict[str, dict[PageName, str]] = {
    "Performance": {"performance": "Performance"},
    "Activity": {"activity": "Turns", "days": "Days", "history": "All requests", "conversations": "Saved"},
    "Models": {"library": "My models", "browse": "Browse", "engines": "Engines"},
    "Tuning": {"profiles": "Tuning"},
    "Connect": {"connect": "Agents", "clients": "Other clients"},
    "Settings": {"settings": "General", "machines": "Machines", "doctor": "Doctor", "logs": "Logs"},
}


def section_of(page: PageName) -> str:
    return next(section for section, pages in SECTIONS.items() if page in pages)


def first_page(section: str) -> PageName:
    return next(iter(SECTIONS[section]))


def page_title(page: PageName) -> str:
    section = section_of(page)
    return section if page == first_page(section) else SECTIONS[section][page]
