"""How true, how prompt and how cheap the live figures are, and how fast the history opens."""

import contextlib
import itertools
import random
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import psutil

from benchmarks.rig import percent_of_a_core, scratch_app, serve_standin, stream
from benchmarks.table import Row, figure, run_parts
from engine_runner.client import Client, Snapshot
from engine_runner.protocol.history import HistoryFilter, ReadHistory, RequestRecord, SortKey
from engine_runner.protocol.metrics import ReadSeries
from engine_runner.storage.history import MOST_REQUESTS, HistoryStore
from tests.beds.starter import fetch_llama_server, fetch_starter_model
from tests.fake_nvml import FakeNvml

REQUESTS = 3
NO_LOG = ["--request-log-jsonl"]
SOURCES: dict[str, dict[str, Any]] = {
    "request log": {"family": "august"},
    "August lines": {"family": "august", "without_flags": NO_LOG},
    "September lines": {"family": "classic", "log_era": "B", "without_flags": NO_LOG},
    "current lines": {"family": "classic", "without_flags": NO_LOG},
}

Commits = Sequence[tuple[float, float]]
"""When the engine really committed tokens, and how many."""


@contextlib.contextmanager
def pushed(client: Client) -> Iterator[list[tuple[float, Snapshot]]]:
    """What a panel is sent, and when, up to three seconds after the block."""
    seen: list[tuple[float, Snapshot]] = []
    with client.subscribe(watching=True) as snapshots:
        arrivals = ((time.time(), snapshot) for snapshot in snapshots)
        threading.Thread(target=seen.extend, args=[arrivals], daemon=True).start()
        yield seen
        time.sleep(3)


def judge(name: str, runs: Sequence[tuple[Commits, Sequence[tuple[float, Snapshot]]]]) -> Iterator[Row]:
    errors, full_errors, appears, falls, first_shares = [], [], [], [], []
    for commits, seen in runs:
        first, last = commits[0][0], commits[-1][0]
        live = [(at, s.decode_tok_s, s.activity) for at, s in seen if s.decode_tok_s and s.activity]
        for _, rate, activity in live:
            end, seconds = activity.decode_window_end or 0, activity.decode_window_seconds or 1
            true_rate = sum(tokens for at, tokens in commits if end - seconds < at <= end) / seconds
            errors.append(100 * abs(rate / true_rate - 1))
            if seconds >= 2:
                full_errors.append(errors[-1])
        appears.append(live[0][0] - first)
        falls.append(next(at for at, _ in seen if at > live[-1][0]) - last)
        first_shares.append(100 * live[0][1] * (last - first) / sum(tokens for _, tokens in commits[1:]))
    yield figure(f"{name}: median error of {len(errors)} readings", statistics.median(errors), "%", 3)
    yield figure(f"{name}: worst error, windows of 2 s or more", max(full_errors), "%", 3)
    yield figure(f"{name}: worst error, any window", max(errors), "%")
    yield figure(f"{name}: lowest first reading, of the request's mean", min(first_shares), "%")
    yield figure(f"{name}: appears after the first token, worst", max(appears), "s", 1)
    yield figure(f"{name}: zero after the last token, worst", max(falls), "s", 1.5)


def standin() -> Iterator[Row]:
    for name, build in SOURCES.items():
        runs = []
        with scratch_app() as app:
            engine, client = serve_standin(app, decode_tok_s=150, **build), app.client
            for seed in range(REQUESTS):
                engine.configure(seed=seed, acceptance=random.Random(seed).uniform(0.2, 0.9))
                before = len(engine.commits())
                with pushed(client) as seen:
                    stream(client, "Write 1000 tokens")
                runs.append(([(c["time"], c["tokens"]) for c in engine.commits()[before:]], seen))
        yield from judge(name, runs)


def llama() -> Iterator[Row]:
    """Without speculation a chunk is a token.

    The server answers /slots just as it sends a chunk, so each end of a window is a tie with a token. The
    token is therefore spread over the time that it took.
    """
    runs, gaps = [], []
    with scratch_app() as app:
        app.configure(fetch_llama_server(), fetch_starter_model(), "starter")
        client = app.client
        client.start()
        for _ in range(REQUESTS):
            with pushed(client) as seen:
                chunks = stream(client, "Tell a long story.", max_tokens=250, ignore_eos=True, temperature=0)
            times = [at for at, chunk in chunks if chunk["choices"][0]["delta"].get("content")]
            parts = [
                (a + (b - a) * n / 20, 1 / 20) for a, b in itertools.pairwise(times) for n in range(1, 21)
            ]
            runs.append(([(times[0], 1.0), *parts], seen))
            recorded = client.call(ReadHistory(limit=1)).rows[0].decode_tok_s or 0
            gaps.append(100 * abs(recorded / chunks[-1][1]["timings"]["predicted_per_second"] - 1))
    yield from judge("llama-server", runs)
    yield figure("llama-server: a request's rate against its timings, worst", max(gaps), "%", 0.1)


def cost() -> Iterator[Row]:
    """The stand-in for NVML reads and writes a file at each call, so it costs more than the real one."""
    with tempfile.TemporaryDirectory() as folder:
        cards = FakeNvml(Path(folder, "nvml"))
        with scratch_app(**cards.env) as app:
            serve_standin(app, decode_tok_s=150)
            client = app.client
            runner = psutil.Process(client.status().runner_pid)
            with pushed(client):
                busy = percent_of_a_core(lambda: stream(client, "Write 2000 tokens"), runner)
            yield figure("Runner, relaying 150 tok/s and watched", busy, "% of a core")
            client.stop()
            time.sleep(2)
            before = len(cards.calls())
            with client.subscribe():  # as the tray does
                time.sleep(35)
            yield figure(
                "NVML calls in 35 s, engine stopped and unwatched", len(cards.calls()) - before, limit=0
            )


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def history() -> Iterator[Row]:
    dice, figures = random.Random(0), get_args(SortKey)[3:]
    records = [
        RequestRecord(
            time=time.time() - 60 * (MOST_REQUESTS - number),
            client=dice.choice(["omp", "curl", "OpenAI/Python"]),
            outcome="done",
            route="/v1/chat/completions",
            model_id="qwen3.8-27b",
            profile="wsl-4090",
            **dict[str, Any]({name: dice.randrange(100_000) for name in figures}),
        )
        for number in range(MOST_REQUESTS)
    ]
    with scratch_app() as app:
        with contextlib.closing(HistoryStore(app.paths.data / "history.sqlite")) as store:
            store.add(records)
        client = app.client
        client.call(ReadSeries())  # starts the runner, which has not yet opened the file

        def read(query: ReadHistory) -> float:
            return milliseconds(lambda: client.call(query))

        yield figure(
            f"history of {MOST_REQUESTS:,}: first page, first opening", read(ReadHistory()), "ms", 200
        )
        sorts = (
            read(ReadHistory(sort=sort, descending=down))
            for sort in get_args(SortKey)
            for down in (True, False)
        )
        yield figure("history: first page in any order, worst", max(sorts), "ms", 200)
        yield figure("history: filtered by client", read(ReadHistory(HistoryFilter(client="ope"))), "ms", 200)
        yield figure("history: last page", read(ReadHistory(offset=MOST_REQUESTS - 200)), "ms", 200)


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, standin, llama, cost, history))
