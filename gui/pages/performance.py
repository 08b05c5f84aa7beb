"""The live panel."""

from functools import partial

from PySide6.QtWidgets import QFrame

from engine_runner.protocol.metrics import Series, shown_gpu
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import Button, column, frame, row, tabs
from gui.pages import Page
from gui.shell import Shell
from gui.widgets.chart import Chart, Line, SeriesFeed
from gui.widgets.live_figures import GpuFigures
from gui.widgets.requests import MainTurnLine, OtherTurns
from gui.widgets.turn_figures import TurnFigures

_SPANS = {"1 min": 60, "5 min": 300, "15 min": 900, "1 h": 3600}
_GIB = 2**30


def _chart_card(chart: Chart) -> QFrame:
    return frame(column(chart, margin=(14, 10, 14, 8)), "card")


class PerformancePage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.main_turn = MainTurnLine(shell)
        self.figures = TurnFigures()
        self.gpu = GpuFigures()
        self.decode_chart = Chart("Decode", "tok/s", Line("Decode", "decode_tok_s", "accent"))
        self.prefill_chart = Chart("Prefill", "tok/s", Line("Prefill", "prefill_tok_s", "info"))
        self.vram_chart = Chart(
            "VRAM",
            "GiB",
            Line("In use", "used_bytes", "faint", _GIB),
            Line("Engine", "engine_bytes", "memory", _GIB),
        )
        self._feed = SeriesFeed(self, self.link, self._show_series)
        self.requests = OtherTurns(shell)
        spans = tabs(self, {text: partial(self._feed.set_span, seconds) for text, seconds in _SPANS.items()})
        for span in spans:
            span.setAccessibleName(f"Chart the last {span.text()}")
        tools = [
            Button("Benchmark", self._open_bench, icon_name="bench"),
            Button("Compact", shell.open_compact, icon_name="compact"),
        ]
        self.arrange(
            frame(column(self.main_turn, self.figures, spacing=8, margin=(18, 10, 10, 8)), "card"),
            self.requests,
            self.gpu,
            _chart_card(self.decode_chart),
            row(_chart_card(self.prefill_chart), _chart_card(self.vram_chart), spacing=12),
            tools=[row(*spans, spacing=0), *tools],
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.main_turn.show_snapshot(snapshot)
        self.figures.show_snapshot(snapshot)
        self.requests.show_snapshot(snapshot)
        self.gpu.setVisible(self.link.connected)
        self.gpu.show_gpu(shown_gpu(snapshot.gpus, snapshot.gpu_uuid))

    def _show_series(self, series: Series | None) -> None:
        gpu = shown_gpu(self.link.snapshot.gpus, self.link.snapshot.gpu_uuid)
        is_serving = self.link.snapshot.state == "ready" or self.link.snapshot.open_requests
        for chart in (self.decode_chart, self.prefill_chart):
            chart.show_series(
                series, empty_text="No speed is known yet" if is_serving else "The engine is not running"
            )
        ceiling = gpu.total_bytes / _GIB if gpu and gpu.total_bytes else None
        self.vram_chart.show_series(
            series, ceiling=ceiling, empty_text="No NVIDIA GPU" if self.link.connected and not gpu else ""
        )

    def _open_bench(self) -> None:
        from gui.dialogs.long_tasks import BenchDialog

        BenchDialog(self, self.client).open()
