"""Whether a profile fits the card, in words and as a bar."""

from PySide6.QtWidgets import QWidget

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.profiles import (
    Fit,
)
from gui.basics import (
    Verdict,
    clear,
    column,
    finding,
)
from gui.widgets.live_figures import MemoryBar

_VERDICTS: dict[str, tuple[Verdict, str]] = {
    "fits": ("pass", "Fits"),
    "tight": ("warning", "Only just fits"),
    "steps_down": ("warning", "Fits once it is scaled down"),
    "too_large": ("fail", "Does not fit"),
    "unknown": ("skip", "No estimate for this engine or this machine"),
}


class FitView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.fit: Fit | None = None
        self._words, self._bar = column(), MemoryBar()
        self.setLayout(column(self._words, self._bar))

    def show_fit(self, fit: Fit, holders: str) -> None:
        self.fit = fit
        verdict, title = _VERDICTS[fit.verdict]
        need, free = fit.vram_bytes, fit.free_vram_bytes
        lines = []
        if need and free is not None:
            outcome = ""
            if fit.step_down_context_tokens:
                outcome = f" It should start with {fit.kept_in_words}."
            lines.append(
                f"An estimate: it needs {format_bytes(need)} of the {format_bytes(free)} free now.{outcome}"
            )
            weights = fit.weights_bytes or 0
            margin = ("Spare", free - need, "track") if free >= need else ("Short by", need - free, "danger")
            parts = [
                ("Weights", weights, "memory"),
                ("Context and working memory", min(need, max(free, weights)) - weights, "info"),
            ]
            self._bar.show_parts(max(need, free), [*parts, margin])
        if fit.ram_fits is False:
            pinned, ram = format_bytes(fit.pinned_ram_bytes), format_bytes(fit.free_ram_bytes)
            lines.append(f"It pins {pinned} of RAM, and {ram} is free.")
        if verdict in ("warning", "fail"):
            lines.append(holders)
        self._bar.setVisible(bool(need) and free is not None)
        clear(self._words)
        self._words.addLayout(finding(verdict, title, *lines))
