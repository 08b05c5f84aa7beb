"""Whether memory and disk stay bounded: each figure after the whole load, beside that after a tenth."""

import gc
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from benchmarks.rig import scratch_app, serve_standin
from benchmarks.speed.gateway import chat, output_times
from benchmarks.table import Row
from engine_runner.protocol.request import CHAT
from tests.support.chats import Chat


def _soak(what: str, app: Any, watched: psutil.Process, a_tenth: Callable[[], object]) -> Row:
    figures = []
    for _ in range(10):
        a_tenth()
        files = (f for folder in (app.paths.state, app.paths.data) for f in folder.rglob("*") if f.is_file())
        # Private memory, since the shared part moves with whatever else is running.
        figures.append((watched.memory_full_info().uss / 1e6, sum(f.stat().st_size for f in files) / 1e6))
    (memory_then, disk_then), (memory, disk) = figures[0], figures[-1]
    return Row(
        what,
        f"memory {memory:.1f} MB, {memory / memory_then - 1:+.1%}; disk {disk:.1f} MB",
        f"after a tenth: memory {memory_then:.1f} MB; disk {disk_then:.1f} MB",
        "memory within 10%, disk under 50 MB",
        memory <= 1.1 * memory_then and disk < 50,
    )


def requests() -> Iterator[Row]:
    with scratch_app() as app, ThreadPoolExecutor(4) as pool:
        serve_standin(app, profile="kit-3090", decode_tok_s=1_000_000)
        door, body = (app.port, app.client.token()), chat("Say pong")

        def a_tenth() -> int:
            return sum(map(len, pool.map(output_times, [door] * 10_000, [body] * 10_000)))

        yield _soak("100,000 requests", app, psutil.Process(app.client.status().runner_pid), a_tenth)


def many_conversations() -> Iterator[Row]:
    """The prompts kept for warming may take 16 MiB. The rest is what handling one such request needs."""
    with scratch_app() as app, app.http() as http:
        serve_standin(app, "all", "agent-dflash2", prefill_tok_s=10**9, decode_tok_s=10**6)
        runner, figures = psutil.Process(app.client.status().runner_pid), []
        for number in range(100):
            conversation = Chat(http, f"agent {number}", size=50_000)
            # The stand-in's context does not hold a megabyte, so most of it is in a field that it ignores.
            body = conversation.body() | {"metadata": {"more": "." * 950_000}}
            http.post(CHAT, json=body, headers={"x-ninfer-tray-session": str(number)}).raise_for_status()
            figures.append(runner.memory_full_info().uss / 2**20)
        time.sleep(3)  # the runner gives back what it has freed once no turn comes
        at_rest = runner.memory_full_info().uss / 2**20
    growth = at_rest - figures[0]
    yield Row(
        "100 conversations of 1 MB",
        f"memory {at_rest:.1f} MiB three seconds later, {growth:+.1f}",
        f"after one: {figures[0]:.1f} MiB; at most {max(figures):.1f} MiB meanwhile",
        "at most 20 MiB more",
        growth <= 20,
    )


def engine_log() -> Iterator[Row]:
    with scratch_app() as app:
        serve_standin(app).configure(flood_stderr_bytes=10**8)
        yield _soak(
            "1 GB of engine log", app, psutil.Process(app.client.status().runner_pid), app.client.restart
        )


def windows() -> Iterator[Row]:
    from PySide6.QtCore import QLoggingCategory
    from PySide6.QtWidgets import QApplication

    from tests.support.windows import Windows

    QLoggingCategory.setFilterRules("default.warning=false")  # one for each window raised off screen
    with scratch_app() as app:
        serve_standin(app)
        driver = Windows(QApplication(["benchmark", "-platform", "offscreen"]), app.client)

        def a_tenth() -> None:
            for _ in range(100):
                page = driver.page("performance")
                driver.until(lambda page=page: page.decode_chart.peak is not None)
                page.window().close()
                driver.until(lambda: not driver.shell.windows)
            gc.collect()

        row = _soak("1,000 window openings", app, psutil.Process(), a_tenth)
        driver.close()
    yield row
