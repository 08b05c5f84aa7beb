"""Measure this machine's speed, or look for faster options."""

from operator import itemgetter

from PySide6.QtWidgets import QWidget

from engine_runner.client import Client
from engine_runner.flows.bench import EVICTION_WARNING, run_bench
from engine_runner.flows.bench_text import result_markdown, result_paragraphs, result_table, setting_line
from engine_runner.flows.bench_tune import TUNE_WARNING, run_tune, save_winner
from engine_runner.protocol.bench import BenchPlan, BenchResult, TuneResult
from gui.background import in_thread, on_gui_thread
from gui.dialogs.long_task import LongTaskDialog
from gui.dialogs.messages import confirm
from gui.widgets.banner import banner
from gui.widgets.basics import STRETCH, Button, copy_button, label, set_text
from gui.widgets.progress_list import ProgressList
from gui.widgets.table import Column, Table


class BenchDialog(LongTaskDialog):
    def __init__(self, parent: QWidget, client: Client) -> None:
        super().__init__(parent, "Benchmark", 760)
        self._client = client
        self._markdown = ""
        self._tuned: TuneResult | None = None
        self._progress = ProgressList()
        nothing = "Decode on code and on prose, prefill, and time to first token, cold and warm."
        self.results: Table[list[str]] = Table("Results", [], empty_text=nothing)
        self.verdict, self._method = label(role="strong", wrap=True), label(role="muted", wrap=True)
        self._copy = copy_button("Copy result", lambda: self._markdown)
        self._save = Button("Save and use it", lambda: self.tasks.start(self._use_winner()))
        starters = [
            self.starter("Find faster options…", self._tune),
            self.starter("Run", self._bench, "primary"),
        ]
        self.arrange(
            label("Benchmark", "title"),
            banner("info", "This disturbs running conversations.", EVICTION_WARNING),
            self.trouble,
            self._progress,
            self.results,
            self.verdict,
            self._method,
            buttons=[self._copy, self._save, STRETCH, self.close_button, *starters],
            focus=self.close_button,
            grow=4,
        )
        self._show(None)
        self.resize(820, 620)

    async def _bench(self) -> None:
        report = on_gui_thread(self._progress.advance)
        self._show(None)
        result = await in_thread(run_bench, self._client, BenchPlan(), report, self.cancel)
        self._show(result)

    async def _tune(self) -> None:
        if not await confirm(self, "Look for faster options?", TUNE_WARNING, "Go on", loses=False):
            return
        report = on_gui_thread(self._progress.advance)
        self._show(None)
        result = self._tuned = await in_thread(run_tune, self._client, BenchPlan(), report, self.cancel)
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
