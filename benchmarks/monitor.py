"""How true, how prompt and how cheap the live figures are, and how fast the history opens.

Run `python benchmarks/monitor.py` in a checkout with the test extras, on an idle machine. It takes about
five minutes, and exits 1 if a target is missed. Name parts to run only those: standin llama cost history.
"""

import argparse
import contextlib
import importlib
import itertools
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import httpx
import msgspec
import psutil

from engine_runner.client import Client, Snapshot
from engine_runner.history.store import MOST_REQUESTS, HistoryStore
from engine_runner.protocol.history import HistoryFilter, ReadHistory, RequestRecord, SortKey
from engine_runner.protocol.metrics import ReadSeries
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.paths import Paths
from engine_runner.system.ports import free_port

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


@dataclass(frozen=True)
class Result:
    name: str
    value: float
    unit: str
    limit: float | None = None

    @property
    def missed(self) -> bool:
        return self.limit is not None and self.value > self.limit


def from_tests(name: str) -> Any:
    """The tests are no part of the installed package, and carry no types."""
    checkout = str(Path(__file__).resolve().parents[1])
    if checkout not in sys.path:
        sys.path.insert(0, checkout)
    return importlib.import_module(f"tests.{name}")


@contextlib.contextmanager
def installation(home: Path, **settings: object) -> Iterator[Client]:
    paths = Paths.under(home)
    values = {name: str(value) for name, value in settings.items()}
    SettingsFile(paths).change({"port": free_port(), "token_store": "file", **values})
    client = Client(paths)
    try:
        yield client
    finally:
        client.quit()


def with_standin(folder: Path, **behaviour: Any) -> tuple[Any, contextlib.AbstractContextManager[Client]]:
    engine = from_tests("standin").install_standin(folder / "engine", **behaviour)
    return engine, installation(
        folder / "home", engine=engine.executable, model=engine.model, profile="wsl-4090"
    )


def stream(client: Client, prompt: str, **fields: object) -> list[tuple[float, dict[str, Any]]]:
    """Each chunk of a streamed answer, with the time at which it arrived."""
    status = client.status()
    body = {"model": status.model_id, "messages": [{"role": "user", "content": prompt}], "stream": True}
    with httpx.stream(
        "POST",
        f"{status.endpoint}/chat/completions",
        json=body | fields,
        headers={"Authorization": f"Bearer {client.token()}"},
        timeout=600,
        trust_env=False,
    ) as reply:
        lines = (line.removeprefix("data: ") for line in reply.raise_for_status().iter_lines())
        return [(time.time(), msgspec.json.decode(line)) for line in lines if line.startswith("{")]


@contextlib.contextmanager
def pushed(client: Client) -> Iterator[list[tuple[float, Snapshot]]]:
    """What a panel is sent, and when, up to three seconds after the block."""
    seen: list[tuple[float, Snapshot]] = []
    with client.subscribe(watching=True) as snapshots:
        arrivals = ((time.time(), snapshot) for snapshot in snapshots)
        threading.Thread(target=seen.extend, args=[arrivals], daemon=True).start()
        yield seen
        time.sleep(3)


def judge(name: str, runs: Sequence[tuple[Commits, Sequence[tuple[float, Snapshot]]]]) -> Iterator[Result]:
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
    yield Result(f"{name}: median error of {len(errors)} readings", statistics.median(errors), "%", 3)
    yield Result(f"{name}: worst error, windows of 2 s or more", max(full_errors), "%", 3)
    yield Result(f"{name}: worst error, any window", max(errors), "%")
    yield Result(f"{name}: lowest first reading, of the request's mean", min(first_shares), "%")
    yield Result(f"{name}: appears after the first token, worst", max(appears), "s", 1)
    yield Result(f"{name}: zero after the last token, worst", max(falls), "s", 1.5)


def measure_standin(folder: Path) -> Iterator[Result]:
    for number, (name, build) in enumerate(SOURCES.items()):
        engine, installed = with_standin(folder / str(number), decode_tok_s=150, **build)
        runs = []
        with installed as client:
            client.start()
            for seed in range(REQUESTS):
                engine.configure(seed=seed, acceptance=random.Random(seed).uniform(0.2, 0.9))
                before = len(engine.commits())
                with pushed(client) as seen:
                    stream(client, "Write 1000 tokens")
                runs.append(([(c["time"], c["tokens"]) for c in engine.commits()[before:]], seen))
        yield from judge(name, runs)


def measure_llama(folder: Path) -> Iterator[Result]:
    """Without speculation a chunk is a token.

    The server answers /slots just as it sends a chunk, so each end of a window is a tie with a token. The
    token is therefore spread over the time that it took.
    """
    beds = from_tests("beds.starter")
    engine, model = beds.fetch_llama_server(), beds.fetch_starter_model()
    runs, gaps = [], []
    with installation(folder, engine=engine, model=model, profile="starter") as client:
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
    yield Result("llama-server: a request's rate against its timings, worst", max(gaps), "%", 0.1)


def core_share(pid: int | None, during: Callable[[], object]) -> float:
    process, began = psutil.Process(pid), time.monotonic()
    before = sum(process.cpu_times()[:2])
    during()
    return 100 * (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - began)


def measure_cost(folder: Path) -> Iterator[Result]:
    """The stand-in for NVML reads and writes a file at each call, so it costs more than the real one."""
    cards = from_tests("fake_nvml").FakeNvml(folder / "nvml")
    before = dict(os.environ)
    os.environ.update(cards.env)
    _, installed = with_standin(folder, decode_tok_s=150)
    with installed as client:
        pid = client.start().runner_pid
        time.sleep(3)
        yield Result(
            "runner, engine ready and idle, 60 s", core_share(pid, lambda: time.sleep(60)), "% core", 0.2
        )
        with pushed(client):
            busy = core_share(pid, lambda: stream(client, "Write 2000 tokens"))
        yield Result("runner, relaying 150 tok/s and watched", busy, "% core")
        client.stop()
        time.sleep(2)
        calls = len(cards.calls())
        with client.subscribe():  # as the tray does
            time.sleep(35)
        yield Result(
            "NVML calls in 35 s, engine stopped and unwatched", len(cards.calls()) - calls, "calls", 0
        )
    os.environ.clear()
    os.environ.update(before)


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def measure_history(folder: Path) -> Iterator[Result]:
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
    with contextlib.closing(HistoryStore(Paths.under(folder).data / "history.sqlite")) as store:
        store.add(records)
    with installation(folder) as client:
        client.call(ReadSeries())  # starts the runner, which has not yet opened the file

        def read(query: ReadHistory) -> float:
            return milliseconds(lambda: client.call(query))

        yield Result(
            f"history of {MOST_REQUESTS:,}: first page, first opening", read(ReadHistory()), "ms", 200
        )
        sorts = (
            read(ReadHistory(sort=sort, descending=down))
            for sort in get_args(SortKey)
            for down in (True, False)
        )
        yield Result("history: first page in any order, worst", max(sorts), "ms", 200)
        yield Result("history: filtered by client", read(ReadHistory(HistoryFilter(client="ope"))), "ms", 200)
        yield Result("history: last page", read(ReadHistory(offset=MOST_REQUESTS - 200)), "ms", 200)


PARTS = {"standin": measure_standin, "llama": measure_llama, "cost": measure_cost, "history": measure_history}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}")
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        for result in itertools.chain.from_iterable(PARTS[part](Path(scratch, part)) for part in parts):
            target = "" if result.limit is None else f"  at most {result.limit:g}"
            line = f"{result.name:<66}{result.value:8.2f} {result.unit:<7}{target}"
            print(line + "  MISSED" * result.missed, flush=True)
            missed |= result.missed
    print(f"{os.cpu_count()} cores; load over the last five minutes {psutil.getloadavg()[1]:.1f}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
