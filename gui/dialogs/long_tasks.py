"""Dialogs around flows that take a while, disturb the engine and can be cancelled: bench and check."""

import threading
from collections.abc import Callable, Coroutine
from operator import itemgetter
from typing import Any

from PySide6.QtWidgets import QCheckBox, QWidget

from engine_runner.client import Client
from engine_runner.flows.bench import EVICTION_WARNING, run_bench
from engine_runner.flows.bench.tables import result_markdown, result_paragraphs, result_table, setting_line
from engine_runner.flows.bench.tune import TUNE_WARNING, run_tune, save_winner
from engine_runner.flows.check import run_checks, save_receipt
from engine_runner.flows.connect import find_agent
from engine_runner.formats.units import format_tokens
from engine_runner.protocol.agents import CheckResult, Receipt
from engine_runner.protocol.bench import BenchPlan, BenchResult, TuneResult
from gui.background import Tasks, in_thread, on_gui_thread
from gui.basics import (
    STRETCH,
    Button,
    Picker,
    Verdict,
    card,
    clear,
    column,
    copy_button,
    finding,
    fit_on_screen,
    label,
    row,
    scrolled,
    set_text,
)
from gui.messages import Dialog, choose_path, confirm
from gui.widgets.banner import ProblemSlot, banner
from gui.widgets.progress_list import ProgressList
from gui.widgets.table import Column, Table

_VERDICTS: dict[str, Verdict] = {"pass": "pass", "fail": "fail", "skipped": "skip"}
_DEPTHS = tuple(1024 * k for k in (1, 4, 16, 32, 64, 96, 128))


class LongTaskDialog(Dialog):
    """Closing it cancels the flow, which then puts things back on its own thread."""

    def __init__(self, parent: QWidget, title: str, width: int) -> None:
        super().__init__(parent, title, width)
        self.tasks = Tasks(self)
        self.trouble = ProblemSlot()
        self.cancel = threading.Event()
        self.close_button = Button("Close", self.reject)
        self._starters: list[Button] = []
        self.finished.connect(lambda: self.cancel.set())

    def starter(self, text: str, work: Callable[[], Coroutine[Any, Any, None]], role: str = "") -> Button:
        button = Button(
            text, lambda: self.tasks.start(self._run(work), on_problem=self.trouble.show_problem), role
        )
        self._starters.append(button)
        return button

    async def _run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.trouble.show_problem(None)
        self._set_busy(True)
        try:
            await work()
        finally:
            if not self.cancel.is_set():
                self._set_busy(False)

    def _set_busy(self, busy: bool) -> None:
        self.close_button.setText("Cancel" if busy else "Close")
        if busy:
            self.close_button.setFocus()  # or Qt passes it from the disabled button to any other
        for button in self._starters:
            button.setEnabled(not busy)


class BenchDialog(LongTaskDialog):
    def __init__(self, parent: QWidget, client: Client) -> None:
        super().__init__(parent, "Benchmark", 760)
        self._client = client
        self._markdown = ""
        self._tuned: TuneResult | None = None
        self._progress = ProgressList()
        nothing = "Decode on code and on prose, prefill, and time to first token, cold and warm."
        self.results: Table[list[str]] = Table("Results", [], empty_text=nothing)
        self.results.setMinimumHeight(190)
        depths = {f"{format_tokens(depth)} tokens": depth for depth in _DEPTHS}
        self._depth = Picker("Length of the prompt").offer({"A few that suit the context": None, **depths})
        self.verdict, self._method = label(role="strong", wrap=True), label(role="muted", wrap=True)
        self._copy = copy_button("Copy result", lambda: self._markdown)
        self._save = Button("Save and use it", lambda: self.tasks.start(self._use_winner()))
        starters = [
            self.starter("Find faster options…", self._tune),
            self.starter("Run", self._bench, "primary"),
        ]
        self.arrange(
            label("Benchmark", "title"),
            scrolled(
                column(
                    banner("info", "This disturbs running conversations.", EVICTION_WARNING),
                    row(label("Length of the prompt"), self._depth, STRETCH),
                    self.trouble,
                    self._progress,
                    self.results,
                    self.verdict,
                    self._method,
                    grow=4,
                )
            ),
            buttons=[self._copy, self._save, STRETCH, self.close_button, *starters],
            focus=self.close_button,
            grow=1,
        )
        self._show(None)
        fit_on_screen(self, 820, 620)

    def _plan(self) -> BenchPlan:
        return BenchPlan(depths=tuple(filter(None, [self._depth.currentData()])))

    async def _bench(self) -> None:
        report = on_gui_thread(self._progress.advance)
        self._show(None)
        result = await in_thread(run_bench, self._client, self._plan(), report, self.cancel)
        self._show(result)

    async def _tune(self) -> None:
        if not await confirm(self, "Look for faster options?", TUNE_WARNING, "Go on", loses=False):
            return
        report = on_gui_thread(self._progress.advance)
        self._show(None)
        result = self._tuned = await in_thread(run_tune, self._client, self._plan(), report, self.cancel)
        self._show(result)

    async def _use_winner(self) -> None:
        assert self._tuned
        self._save.hide()
        profile = await in_thread(save_winner, self._client, self._tuned, True)
        set_text(self.verdict, f"Saved as the profile {profile}, which is now in use.")

    def _show(self, result: BenchResult | TuneResult | None) -> None:
        header, *rows = result_table(result) if result else [[]]
        self._progress.show_items([])
        self.results.show_records(
            rows, [Column(title, itemgetter(i), i > 0) for i, title in enumerate(header)]
        )
        set_text(self.verdict, setting_line(result.setting) if result else "")
        set_text(self._method, "\n".join(result_paragraphs(result)) if result else "")
        self._markdown = result_markdown(result) if result else ""
        self._copy.setVisible(result is not None)
        self._save.setVisible(isinstance(result, TuneResult) and result.winner is not None)


class CheckDialog(LongTaskDialog):
    def __init__(self, parent: QWidget, client: Client, name: str = "omp") -> None:
        title = find_agent(name).title
        super().__init__(parent, f"Check {title}", 620)
        self._client, self._agent = client, name
        self.receipt: Receipt | None = None
        self._long, self._image = QCheckBox("Also long-context retrieval (slow)"), QCheckBox("Also an image")
        self._results, self._now = column(), label(role="strong", wrap=True)
        self._results.addWidget(label("Each check's result appears here.", "muted"))
        self._save = Button("Save receipt…", lambda: self.tasks.start(self._save_receipt()))
        self._save.hide()
        self._report = ""
        self._copy = copy_button("Copy report", lambda: self._report)
        self._copy.setToolTip(
            "For the engine's makers: card, build, options, speeds and results. Nothing is sent."
        )
        self._copy.hide()
        about = (
            "Oh My Pi runs in a scratch folder: a tool turn, a continued session, a restart, and a stopped "
            "engine. The engine is restarted and stopped on the way, so finish your own turns first."
        )
        if name != "omp":
            about = f"{title} runs in a scratch folder, and must read a file there with a tool."
            self._long.hide()
            self._image.hide()
        self.arrange(
            label(f"Check {title}", "title"),
            label(about, "muted", wrap=True),
            row(self._long, self._image, STRETCH, spacing=16),
            self.trouble,
            scrolled(column(card(self._results, self._now, STRETCH))),
            buttons=[
                self._copy,
                self._save,
                STRETCH,
                self.close_button,
                self.starter("Run", self._check, "primary"),
            ],
            focus=self.close_button,
            grow=4,
        )
        fit_on_screen(self, 660, 490)

    async def _check(self) -> None:
        clear(self._results)
        self.receipt = await in_thread(
            run_checks,
            self._client,
            agent=self._agent,
            long_context=self._long.isChecked(),
            image=self._image.isChecked(),
            on_start=on_gui_thread(lambda title: self._now.setText(f"{title}…")),
            on_result=on_gui_thread(self._add),
            on_report=on_gui_thread(self._offer_report),
            cancel=self.cancel,
        )
        self._now.setText("No check failed." if self.receipt.passed else "A check failed.")
        self._save.show()

    def _offer_report(self, report: str) -> None:
        self._report = report
        self._copy.show()

    def _add(self, result: CheckResult) -> None:
        self._results.addLayout(finding(_VERDICTS[result.status], result.title, result.detail))

    async def _save_receipt(self) -> None:
        path = await choose_path(self, "Save the receipt", save_as="ninfer-receipt.json")
        if path and self.receipt:
            await in_thread(save_receipt, self.receipt, path)
