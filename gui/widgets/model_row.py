"""One model on the list: what it is, how it fits, and what can be done with it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QFrame, QMenu

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.library import Ability, ModelEntry, ModelFit
from gui.basics import STRETCH, Button, Glyph, OneLine, Verdict, clear, column, label, named, row
from gui.menus import add_action
from gui.summary import inert

_ABILITIES: dict[Ability, str] = {"tools": "Uses tools", "thinking": "Thinks", "images": "Reads images"}
_FITS: dict[str, Verdict] = {"fits": "pass", "too_large": "warning", "unknown": "skip"}
_TROUBLES: dict[str, tuple[Verdict, str]] = {
    "missing": ("fail", "Its file is missing"),
    "damaged": ("fail", "Its file is damaged"),
    "changed": ("warning", "Its file has changed since it was added"),
}


class Deed(NamedTuple):
    text: str
    do: Callable[[], object]


def describe_model(model: ModelEntry) -> str:
    abilities = [_ABILITIES[ability] for ability in model.abilities]
    if model.format and "tools" not in model.abilities:
        abilities.insert(0, "No tools, so not for agents")
    size = format_bytes(model.bytes) if model.bytes else ""
    return " · ".join(filter(None, (model.quantisation, size, *abilities)))


class ModelRow(QFrame):
    """`next_steps` are its buttons. Its menu has those, and then each group of `more`."""

    def __init__(self, model: ModelEntry, next_steps: Sequence[Deed], *more: Sequence[Deed]) -> None:
        super().__init__()
        self.model = model
        self.menu = QMenu(self)
        for group in filter(None, (next_steps, *more)):
            if not self.menu.isEmpty():
                self.menu.addSeparator()
            for deed in group:
                add_action(self.menu, deed.text, deed.do)
        buttons = [named(Button(*deed), f"{deed.text} {model.id}") for deed in next_steps]
        opener = named(Button("", lambda: None, "quiet", "more"), f"More for {model.id}")
        opener.clicked.connect(lambda: self.menu.popup(opener.mapToGlobal(opener.rect().bottomLeft())))
        title = label(model.title or model.id, "strong")
        title.setMinimumWidth(60)
        heading = row(title, *([label("In use", "badge")] if model.in_use else []), STRETCH)
        self._state = row(spacing=6)
        texts = column(heading, spacing=3)
        if facts := describe_model(model):
            texts.addWidget(OneLine(facts))
        texts.addLayout(row(self._state, OneLine(model.path, "muted"), spacing=14, grow=1))
        self.setLayout(row(texts, *buttons, opener, spacing=6, grow=0))
        self.show_fit(None)

    def show_fit(self, fit: ModelFit | None) -> None:
        """What is wrong with the file comes before its fit."""
        if self.model.status in _TROUBLES:
            verdict, words = _TROUBLES[self.model.status]
        elif self.model.problem:
            verdict, words = "fail", "Its file cannot be read"
            self.setToolTip(inert(self.model.problem))
        elif fit:
            verdict, words = _FITS[fit.verdict], fit.words
        else:
            verdict, words = "ahead", "Working out its fit…"
        clear(self._state)
        self._state.addWidget(Glyph(verdict))
        self._state.addWidget(label(words, "problem" if verdict == "fail" else ""))

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.menu.popup(event.globalPos())
