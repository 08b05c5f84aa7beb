"""What the tray and the runner cost on a real X desktop, beside a bare PySide6 and qasync tray app."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from benchmarks.rig import COMMAND, percent_of_a_core, process, pss_megabytes, scratch_app, serve_standin
from benchmarks.speed.gateway import chat, output_times
from benchmarks.table import Row, figure
from engine_runner.protocol.history import ReadHistory
from tests.beds.desktop import Desktop
from tests.fake_nvml import FakeNvml
from tests.support.waiting import wait_until

_BARE = """
import asyncio, qasync
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QApplication, QMenu, QSystemTrayIcon
app = QApplication([])
loop = qasync.QEventLoop(app)
asyncio.set_event_loop(loop)
picture = QPixmap(32, 32)
picture.fill("green")
icon, menu = QSystemTrayIcon(QIcon(picture)), QMenu()
menu.addAction("Quit")
icon.setContextMenu(menu)
icon.show()
loop.run_forever()
"""
_WATCHED = """
import sys, time
from PySide6.QtCore import QTimer
import gui.event_loop
from engine_runner.entry import main
run, gaps = gui.event_loop.run_until_quit, open(sys.argv.pop(), "w", buffering=1)
def watched(app, *rest):
    last = time.perf_counter()
    def tick():
        nonlocal last
        print(time.time(), -last + (last := time.perf_counter()), file=gaps)
    timer = QTimer(app, interval=5, timeout=tick)
    timer.start()
    run(app, *rest)
gui.event_loop.run_until_quit = watched
main()
"""
_WINDOW = "^NInfer Tray$"
_FEED_ROUNDS = 3


def _time_to_icon(desktop: Any, *argv: str) -> float:
    wait_until(lambda: not desktop.tray_icons())
    began = time.perf_counter()
    with process(*argv):
        wait_until(desktop.tray_icons, pause=0.005)
        return (time.perf_counter() - began) * 1000


def _open_window(desktop: Any) -> None:
    desktop.click_tray_icon()
    desktop.wait_for_window(_WINDOW)
    time.sleep(3)


def icon() -> Iterator[Row]:
    with Desktop() as desktop, scratch_app(**desktop.env) as app:
        serve_standin(app)
        times = [
            (_time_to_icon(desktop, COMMAND), _time_to_icon(desktop, sys.executable, "-c", _BARE))
            for _ in range(11)
        ]
    mine, theirs = (statistics.median(each) for each in zip(*times, strict=True))
    yield Row(
        "Tray icon visible",
        f"{mine:.0f} ms, {mine / theirs:.2f}x",
        f"the bare app: {theirs:.0f} ms",
        "1.5x",
        mine <= 1.5 * theirs,
    )


def at_rest() -> Iterator[Row]:
    with Desktop() as desktop, scratch_app(**desktop.env) as app:
        with process(sys.executable, "-c", _BARE) as bare:
            wait_until(desktop.tray_icons)
            time.sleep(2)
            theirs = pss_megabytes(bare)
        serve_standin(app)
        output_times((app.port, app.client.token()), chat("Say pong"))
        status = app.client.status()
        runner = psutil.Process(status.runner_pid)
        guardians = [child for child in runner.children() if child.pid != status.engine_pid]
        with process(COMMAND) as tray:
            _open_window(desktop)
            desktop.press("ctrl+w")
            wait_until(lambda: not desktop.windows(_WINDOW))
            time.sleep(5)
            parts = pss_megabytes(tray), pss_megabytes(runner, *guardians)
            idle = percent_of_a_core(lambda: time.sleep(120), tray, runner)
    mine = sum(parts)
    yield Row(
        "Memory (PSS), all our processes, after a window was opened and closed",
        f"{mine:.0f} MB (tray {parts[0]:.0f}, runner {parts[1]:.0f}), {mine / theirs:.2f}x",
        f"the bare app: {theirs:.0f} MB",
        "2.5x",
        mine <= 2.5 * theirs,
    )
    yield Row(
        "Idle CPU, both, engine ready, window closed", f"{idle:.2f}% of a core", "", "under 0.2%", idle < 0.2
    )


def after_work() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, scratch_app(**FakeNvml(folder).env) as app:
        serve_standin(app, decode_tok_s=100_000)
        for _ in range(300):
            output_times((app.port, app.client.token()), chat("Say pong"))
        wait_until(lambda: app.client.call(ReadHistory(limit=1)).total == 300)
        idle = percent_of_a_core(lambda: time.sleep(30), psutil.Process(app.client.status().runner_pid))
    yield figure(
        "The runner with a card, in the idle half minute after 300 requests", idle, "% of a core", 0.2
    )


def live_panel() -> Iterator[Row]:
    with Desktop() as desktop, scratch_app(**desktop.env) as app, ThreadPoolExecutor() as pool:
        serve_standin(app, decode_tok_s=150)
        door, gaps = (app.port, app.client.token()), app.paths.home / "gaps"
        with process(COMMAND) as tray:
            _open_window(desktop)
            request = pool.submit(output_times, door, chat("Write 5000 tokens"))
            share = percent_of_a_core(lambda: time.sleep(30), tray)
            request.result()
        wait_until(lambda: not desktop.tray_icons())
        with process(sys.executable, "-c", _WATCHED, str(gaps)):  # apart, since its timer costs CPU
            _open_window(desktop)
            began = time.time()
            output_times(door, chat("Write 3000 tokens"))
        ticks = (map(float, line.split()) for line in gaps.read_text().splitlines())
        longest = max(gap for moment, gap in ticks if moment > began) * 1000
    yield Row("The panel, open and live: CPU", f"{share:.1f}% of a core", "", "under 3%", share < 3)
    yield Row(
        "The panel, open and live: longest gap in a 5 ms timer",
        f"{longest:.0f} ms",
        "",
        "under 50 ms",
        longest < 50,
    )


def feed() -> Iterator[Row]:
    """The runner's share is what it uses beyond the same stream with no feed, in alternating rounds."""
    with tempfile.TemporaryDirectory() as folder, scratch_app(**FakeNvml(folder).env) as app:
        serve_standin(app, decode_tok_s=150)
        runner = psutil.Process(app.client.status().runner_pid)
        lines = app.paths.home / "feed.jsonl"
        alone, fed, own = [], [], []
        for _ in range(_FEED_ROUNDS):
            alone += _while_streaming(app, runner)
            with (
                lines.open("w") as output,
                subprocess.Popen([COMMAND, "status", "--json", "--watch"], stdout=output) as follower,
            ):
                wait_until(lambda: lines.stat().st_size)
                with_feed, of_feed = _while_streaming(app, runner, psutil.Process(follower.pid))
                follower.terminate()
            fed.append(with_feed)
            own.append(of_feed)
        assert '"stage":"answering"' in lines.read_text()
    mine = statistics.mean(own)
    runners = max(0.0, statistics.mean(fed) - statistics.mean(alone))
    yield Row(
        "The feed, while tokens stream: CPU",
        f"{mine + runners:.2f}% of a core (its process {mine:.2f}, the runner {runners:.2f})",
        "",
        "under 1%",
        mine + runners < 1,
    )


def _while_streaming(app: Any, *processes: psutil.Process) -> list[float]:
    """The percent of a core that each process uses during one reply of about 13 s."""
    door = (app.port, app.client.token())
    before = [sum(each.cpu_times()[:2]) for each in processes]
    began = time.monotonic()
    output_times(door, chat("Write 2000 tokens"))
    seconds = time.monotonic() - began
    return [
        100 * (sum(each.cpu_times()[:2]) - used) / seconds
        for each, used in zip(processes, before, strict=True)
    ]
