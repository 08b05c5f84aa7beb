import csv
from concurrent.futures import ThreadPoolExecutor

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog

from engine_runner.protocol.metrics import Gpu, Mark, Point, Series
from engine_runner.protocol.snapshot import Snapshot
from gui.widgets.chart import Chart, Line, axis_top
from gui.widgets.live_figures import GpuFigures, Stat
from gui.widgets.turn_figures import TurnFigures
from tests.fake_nvml import GIB
from tests.support.chats import Chat, rows_of


def ask(app, prompt, client="test"):
    with app.http() as http:
        request = {"model": "qwen3.8-27b", "messages": [{"role": "user", "content": prompt}]}
        http.post("/v1/chat/completions", json=request, headers={"User-Agent": client}).raise_for_status()


def test_unknown_is_a_dash_and_never_zero(qapp):
    figures = TurnFigures()
    figures.show_snapshot(Snapshot(state="stopped"))
    assert {stat.value for stat in figures.findChildren(Stat)} == {"–"}
    gpu = GpuFigures()
    gpu.show_gpu(Gpu(uuid="GPU-1"))
    assert "0" not in gpu.name.text() + gpu.readings.text() + gpu.bar.accessibleDescription()


def test_a_derived_split_says_so(qapp):
    gpu = GpuFigures()
    sizes = {"total_bytes": 24 * GIB, "free_bytes": 2 * GIB, "engine_bytes": 20 * GIB, "other_bytes": 2 * GIB}
    gpu.show_gpu(Gpu(uuid="GPU-1", split_derived=True, throttled_by=("heat",), **sizes))
    assert (
        gpu.bar.accessibleDescription() == "Engine (estimated) 20.0 GiB, Other programs 2.0 GiB, Free 2.0 GiB"
    )
    assert "rise while it loaded" in gpu.note.text()
    assert "throttled by heat" in gpu.readings.text()


@pytest.mark.parametrize(
    ("highest", "top"), [(0, 10), (37, 40), (148.6, 160), (2297, 3000), (10_000, 10_000)]
)
def test_an_axis_ends_on_a_round_number(highest, top):
    assert axis_top(highest) == top


def test_hovering_gives_the_value_under_the_pointer(qtbot):
    chart = Chart("Decode", "tok/s", Line("Decode", "decode_tok_s", "accent"))
    qtbot.addWidget(chart)
    points = tuple(Point(time=1e9 + n, decode_tok_s=None if n < 30 else n) for n in range(61))
    chart.show_series(
        Series(seconds=60, step_seconds=1, now=1e9 + 60, points=points, marks=(Mark(1e9 + 30, "restart"),))
    )
    chart.resize(637, 200)
    chart.show()
    for x, text in ((634, "Decode 60.0 tok/s"), (434, "Decode 40.0 tok/s"), (100, "Decode –")):
        QTest.mouseMove(chart, QPoint(x, 100))
        chart.grab()
        assert chart.hover_text()[1] == text


def test_the_panel_and_the_compact_view_move_during_a_request(windows, app, standin):
    standin.configure(decode_tok_s=100)
    page = windows.page("performance")
    windows.click("Compact")
    compact = windows.shell.windows["compact"]
    assert compact.windowFlags() & Qt.WindowType.WindowStaysOnTopHint
    windows.click("Start")
    windows.until(lambda: windows.shell.link.snapshot.state == "ready")
    with ThreadPoolExecutor() as pool:
        pool.submit(ask, app, "Write 300 tokens")
        windows.until(lambda: "–" not in (page.figures.decode.value, compact.decode.value))
        assert "Serving 1 request" in windows.icon.toolTip()
    windows.until(lambda: page.figures.decode.caption == "last turn" and page.decode_chart.peak)
    assert (float(page.figures.decode.value) > 0, "%" in page.figures.guesses.text()) == (True, True)
    assert page.gpu.name.text() == "No NVIDIA GPU found"


def test_history_sorts_filters_exports_and_clears(windows, app, tmp_path):
    app.client.start()
    for tokens, client in ((30, "<b>one</b>"), (50, "two"), (40, "two")):
        ask(app, f"Write {tokens} tokens", client)
    page = windows.page("history")

    def outputs():
        return [record.output_tokens for record in page.requests.records]

    windows.until(lambda: outputs() == [40, 50, 30])
    page.requests.horizontalHeader().setSortIndicator(4, Qt.SortOrder.AscendingOrder)
    windows.until(lambda: outputs() == [30, 40, 50])
    page.clients.setCurrentText("two")
    page.clients.activated.emit(page.clients.currentIndex())
    windows.until(lambda: outputs() == [40, 50])
    days = windows.page("days")
    windows.until(lambda: [day.output_tokens for day in days.days.records] == [120])
    windows.page("history")

    windows.click("Export CSV")
    windows.choose_file(tmp_path / "out.csv")
    windows.see("2 requests written")
    assert len(list(csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()))) == 2
    assert not windows.visible(QFileDialog)

    windows.click("Clear")
    windows.see("Clear the history?")
    windows.click("Clear")
    windows.until(lambda: outputs() == [])
    windows.page("days")
    windows.until(lambda: not days.days.records)


def test_the_benchmark_button_measures(windows, standin):
    standin.configure(decode_tok_s=20_000, prefill_tok_s=2_000_000)
    windows.page("performance")
    windows.click("Benchmark")
    windows.see("disturbs running conversations")
    windows.click("Run")
    windows.click("Copy result")
    assert "tok/s" in windows.clipboard()


def test_a_cold_prompt_is_a_row_that_can_be_cancelled_and_hides_the_last_turns_reuse(windows, app, standin):
    standin.configure(prefill_tok_s=4000)
    app.client.start()
    page = windows.page("performance")
    with app.http() as http, ThreadPoolExecutor() as pool:
        (chat := Chat(http, "one")).turn()
        chat.turn()
        windows.until(lambda: page.figures.cache.value in ("99%", "100%"))
        cold = pool.submit(Chat(http, "another", size=400_000).turn)
        windows.see("(a new conversation)")
        assert page.figures.cache.value not in ("99%", "100%")
        windows.click("Cancel")
        windows.until(cold.done)
    assert rows_of(app, 3)[-1].outcome == "cancelled"
