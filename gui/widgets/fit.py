"""The one word on a profile's memory: how it runs, or else how it should fit, in words and as a bar."""

from PySide6.QtWidgets import QWidget

from engine_runner.flows.tuning import Outlook, ProfileDraft
from engine_runner.formats.units import counted, format_bytes, whole_number_in
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.profiles import Fit, Running
from gui.basics import Verdict, clear, column, finding
from gui.widgets.live_figures import MemoryBar

_Words = tuple[Verdict, str, list[str]]
"""An icon, a title and the sentences under it."""


class FitView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.fit: Fit | None = None
        self._words = column()
        self._estimated = MemoryBar()
        self._measured = MemoryBar()
        self._gpu: Gpu | None = None
        self._is_running = False
        self.setLayout(column(self._words, self._estimated, self._measured))
        self._estimated.hide()
        self._measured.hide()

    def show_outlook(self, outlook: Outlook, draft: ProfileDraft) -> None:
        self.fit = outlook.fit
        self._is_running = draft.is_running
        running = draft.details.running
        if running and draft.is_running:
            verdict, title, sentences = _as_it_runs(running, outlook, draft)
        else:
            verdict, title, sentences = _as_estimated(outlook)
        clear(self._words)
        self._words.addLayout(finding(verdict, title, " ".join(filter(None, sentences))))
        self._show_estimate(outlook)
        self.show_gpu(self._gpu)

    def show_gpu(self, gpu: Gpu | None) -> None:
        """The card's own figures stand in place of an estimate while the profile runs."""
        self._gpu = gpu
        self._measured.show_gpu(gpu)
        self._measured.setVisible(self._is_running and gpu is not None)

    def _show_estimate(self, outlook: Outlook) -> None:
        fit = outlook.fit
        need, free = fit.vram_bytes, fit.free_vram_bytes
        if not need or free is None or self._is_running or _is_disproved(outlook):
            self._estimated.hide()
            return
        weights = fit.weights_bytes or 0
        margin = ("Spare", free - need, "track") if free >= need else ("Short by", need - free, "danger")
        parts = [
            ("Model", weights, "memory"),
            ("Context and working memory", min(need, max(free, weights)) - weights, "info"),
        ]
        self._estimated.show_parts(max(need, free), [*parts, margin])
        self._estimated.show()


def _as_it_runs(running: Running, outlook: Outlook, draft: ProfileDraft) -> _Words:
    title = f"Running with {running.context_tokens:,} tokens of context"
    if running.tokens_per_request < running.context_tokens:
        title += f", of which each request gets {running.tokens_per_request:,}"
    if not running.step_down:
        return "pass", title, []
    after_restart = whole_number_in(draft.stored(draft.details.context_option)) or 0
    if after_restart > running.context_tokens:
        more = f"More is free now, so a restart raises it to {after_restart:,} tokens."
        return "info", title, ["Memory was short when it started.", more]
    return "warning", title, [running.step_down, outlook.holders, "Free some memory, and restart for more."]


def _is_disproved(outlook: Outlook) -> bool:
    """Whether the running engine shows that more fits than the estimate says."""
    return outlook.is_proven and outlook.fit.verdict != "fits"


def _as_estimated(outlook: Outlook) -> _Words:
    fit = outlook.fit
    if _is_disproved(outlook):
        return "pass", "Fits", ["It is no more than the engine runs with now."]
    if fit.verdict == "unknown":
        return "skip", "No estimate for this engine or this computer", []
    sentences = [
        f"It needs about {format_bytes(fit.vram_bytes)} of the {format_bytes(fit.free_vram_bytes)} "
        "that the card has free for it."
    ]
    if fit.ram_fits is False:
        pinned, ram = format_bytes(fit.pinned_ram_bytes), format_bytes(fit.free_ram_bytes)
        sentences.append(f"It also wants {pinned} of RAM to itself, and {ram} is free.")
    if not outlook.fits:
        return (
            "fail",
            "Does not fit",
            [*sentences, outlook.holders, "Lower the context, or free some memory."],
        )
    if outlook.is_lowered or fit.step_down_vram_bytes:
        return "warning", _lowered_title(outlook), [*sentences, outlook.holders]
    if fit.verdict == "tight":
        return "warning", "Only just fits", [*sentences, outlook.holders]
    return "pass", "Fits", sentences


def _lowered_title(outlook: Outlook) -> str:
    title = "Fits, at a little cost in speed"
    if outlook.is_lowered:
        title = f"Fits, lowered from {outlook.asked.context_tokens:,} tokens"
    if requests := outlook.fit.step_down_concurrency:
        title += f", with {counted(requests, 'request')} at once"
    return title
