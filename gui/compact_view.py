"""A small always-on-top view to keep beside an editor."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QWidget

from engine_runner.formats.progress import main_turn
from engine_runner.protocol.metrics import shown_gpu
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import Button, OneLine, column, label, row
from gui.shell import Shell
from gui.summary import vram_line
from gui.widgets.chart import Chart, Line, SeriesFeed
from gui.widgets.live_figures import MemoryBar, Stat, show_decode
from gui.widgets.state_badge import StateBadge


class CompactView(QWidget):
    def __init__(self, shell: Shell) -> None:
        super().__init__(None, Qt.WindowType.Window | Qt.WindowType.WindowStaysOnTopHint)
        self._shell = shell
        self.setObjectName("compact")
        self.setWindowTitle("NInfer Tray: live")
        self._state = StateBadge(small=True)
        self._turn = OneLine(role="muted")
        self._bar = MemoryBar(legend=False)
        self._vram = label(role="muted")
        self.decode = Stat("Decode", "tok/s", size=32)
        self.decode.setFixedWidth(150)
        chart = Chart("Decode", "tok/s", Line("Decode", "decode_tok_s", "accent"), bare=True)
        expand = Button("Open", shell.open_window, "quiet")
        self.setLayout(
            column(
                row(self._state, expand),
                self._turn,
                row(self.decode, chart),
                self._bar,
                self._vram,
                spacing=6,
                margin=12,
            )
        )
        SeriesFeed(self, shell.link, chart.show_series)
        shell.link.changed.connect(self._show_snapshot)
        self._show_snapshot(shell.link.snapshot)
        self.resize(340, 180)
        shell.preferences.restore_geometry(self)

    def closeEvent(self, event: QCloseEvent) -> None:
        self._shell.preferences.save_geometry(self)

    def _show_snapshot(self, snapshot: Snapshot) -> None:
        self._state.show_snapshot(snapshot)
        turn = main_turn(snapshot.activity) if snapshot.activity else None
        self._turn.setText(f"{turn.name}: {turn.sentence}" if turn else "No turn is running.")
        show_decode(self.decode, snapshot)
        self._bar.show_gpu(shown_gpu(snapshot.gpus, snapshot.gpu_uuid))
        self._vram.setText(f"VRAM: {vram_line(snapshot)}")
