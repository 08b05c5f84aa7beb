"""One model on the list: what it is, how it fits, and what can be done with it."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.library import Ability, ModelEntry, ModelFit
from gui.basics import Glyph, OneLine, Verdict, clear, row
from gui.summary import inert
from gui.widgets.list_row import Deed, ListRow

_ABILITIES: dict[Ability, str] = {"tools": "Uses tools", "thinking": "Thinks", "images": "Reads images"}
_FITS: dict[str, Verdict] = {"fits": "pass", "too_large": "warning", "unknown": "skip"}
_TROUBLES: dict[str, tuple[Verdict, str]] = {
    "missing": ("fail", "Its file is missing: {path}"),
    "damaged": ("fail", "Its file is damaged"),
    "changed": ("warning", "Its file has changed since it was added"),
}


def describe_model(model: ModelEntry) -> str:
    abilities = [_ABILITIES[ability] for ability in model.abilities]
    if model.format and "tools" not in model.abilities:
        abilities.insert(0, "No tools, so not for agents")
    size = format_bytes(model.bytes) if model.bytes else ""
    file_name = PureWindowsPath(model.path).name if model.format else ""  # which splits at either slash
    return " · ".join(filter(None, (model.quantisation, size, *abilities, file_name)))


class ModelRow(ListRow):
    def __init__(self, model: ModelEntry, next_steps: Sequence[Deed], *more: Sequence[Deed]) -> None:
        title = model.title or model.id
        super().__init__(model.id, title, describe_model(model), next_steps, *more, is_in_use=model.in_use)
        self.model = model
        self._state = row(spacing=6)
        self.lines.addLayout(self._state)
        self.setToolTip(inert(model.problem or model.path))
        self.show_fit(None)

    def show_fit(self, fit: ModelFit | None) -> None:
        """What is wrong with the file comes before its fit."""
        if self.model.status in _TROUBLES:
            verdict, words = _TROUBLES[self.model.status]
            words = words.format(path=self.model.path)
        elif self.model.problem:
            verdict, words = "fail", self.model.problem
        elif fit:
            verdict, words = _FITS[fit.verdict], fit.words
        else:
            verdict, words = "ahead", "Working out its fit…"
        clear(self._state)
        self._state.addWidget(Glyph(verdict))
        self._state.addWidget(OneLine(words, "problem" if verdict == "fail" else ""))
