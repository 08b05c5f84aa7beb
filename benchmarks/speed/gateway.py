"""What the gateway adds to a request, against the stand-in engine."""

import contextlib
import http.client
import json
import random
import statistics
import time
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from benchmarks.rig import COMMAND, MODEL, nginx, process, scratch_app, serve_standin
from benchmarks.table import Row, figure
from engine_runner.gateway.admission import MAX_BODY_BYTES
from engine_runner.gateway.guard import Guard
from engine_runner.gateway.reading import read_request
from engine_runner.protocol.library import AddModel
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.operation import CancelJob
from engine_runner.protocol.request import CHAT
from engine_runner.turns.conversations import Conversations
from tests.beds.desktop import Desktop
from tests.support.chats import Chat

_ROUNDS = 500
Door = tuple[int, str]
"""A port and its key."""


def engine_door(app: Any, standin: Any) -> Door:
    """The oldest builds get their key on the command line, and the others the one that the app keeps."""
    argv = standin.launches()[-1]["argv"]
    port = int(argv[argv.index("--port") + 1])
    if "--api-key" in argv:
        return port, argv[argv.index("--api-key") + 1]
    return port, (app.paths.state / "engine.key").read_text()


def chat(prompt: str, padding: int = 0) -> bytes:
    """The padding is in a field that the stand-in does not count as tokens, to keep its own time short."""
    messages = [{"role": "user", "content": prompt}]
    request = {"model": MODEL, "stream": True, "reasoning_effort": "none", "messages": messages}
    return json.dumps(request | {"metadata": {"padding": "x" * padding}}).encode()


def output_times(door: Door, body: bytes) -> list[float]:
    """Seconds from sending the request to each piece of real output."""
    port, key = door
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
        began = time.perf_counter()
        link.request(
            "POST",
            "/v1/chat/completions",
            body,
            {"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
        )
        reply = link.getresponse()
        if reply.status != 200:
            raise SystemExit(f"HTTP {reply.status}: {reply.read()!r}")
        return [
            time.perf_counter() - began for line in reply if b'"content"' in line and b'"role"' not in line
        ]


def added_time() -> Iterator[Row]:
    with scratch_app() as app:
        standin = serve_standin(app, decode_tok_s=100_000)
        port, key = direct = engine_door(app, standin)
        with nginx(app.paths.home, port) as proxy:
            doors = {"direct": direct, "nginx": (proxy, key), "gateway": (app.port, app.client.token())}
            for size in (66_000, 600_000, 6_000_000):
                body, order = chat("Say pong", size), random.Random(size)
                times: dict[str, list[float]] = {name: [] for name in doors}
                for _ in range(_ROUNDS if size < 10**6 else _ROUNDS // 10):
                    for name in order.sample(list(doors), len(doors)):
                        times[name].append(output_times(doors[name], body)[0] * 1000)
                        time.sleep(0.005)  # each request's bookkeeping is done before the next is timed
                base = statistics.median(times["direct"])
                ours, theirs = (statistics.median(times[name]) - base for name in ("gateway", "nginx"))
                p99 = statistics.quantiles(times["gateway"], n=100)[-1] - base
                yield Row(
                    f"Gateway: added time to the first output, {size // 1000} kB",
                    f"median {ours:.2f} ms, p99 {p99:.1f} ms",
                    f"nginx: median {theirs:.2f} ms",
                    "its median + 2 ms; p99 under 10 ms" if size < 10**6 else "",
                    size > 10**6 or (ours <= theirs + 2 and p99 < 10),
                )


def reading_and_guarding() -> Iterator[Row]:
    """The gateway's own work on a request of many real messages, and on a reply."""
    for size, most in ((66_000, 1), (600_000, 2), (6_000_000, 20)):
        messages = [{"role": "user", "content": f"{n} ".ljust(3000, "x")} for n in range(size // 3000)]
        body, conversations = json.dumps({"messages": messages}).encode(), Conversations()
        seconds = []
        for _ in range(51):
            began = time.perf_counter()
            conversations.place(read_request(CHAT, {}, body), 0)
            seconds.append(time.perf_counter() - began)
        yield figure(
            f"Gateway: finding the conversation of {size // 1000} kB",
            statistics.median(seconds) * 1000,
            "ms",
            most,
        )
    for tokens in (10_000, 100_000):
        guard = Guard(read_request(CHAT, {}, json.dumps(Chat(None, "one").body()).encode()), ())
        words = (f" w{n * 7919 % 100_003}" for n in range(tokens))
        events = [
            b'data: {"choices":[{"delta":{"reasoning_content":"%b"}}]}\n\n' % word.encode() for word in words
        ]
        tracemalloc.start()
        began = time.perf_counter()
        for event in events:
            guard.feed(event)
        each, peak = (time.perf_counter() - began) / tokens * 1e6, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(
            f"Guard: {tokens:,} tokens of thinking, traced", f"{each:.0f} µs a token, peak {peak // 1000} kB"
        )


def eight_streams() -> Iterator[Row]:
    tokens = 2500

    def total_rate(door: Door) -> float:
        with ThreadPoolExecutor(8) as pool:
            streams = pool.map(output_times, [door] * 8, [chat(f"Write {tokens} tokens")] * 8)
            return sum(tokens / (times[-1] - times[0]) for times in streams)

    with Desktop(tray=False, keyring=False) as desktop, scratch_app(**desktop.env) as app:
        # With no draft accepted each token is a chunk, and no stream is faster than another by luck.
        standin = serve_standin(app, "all", "c8", decode_tok_s=250, acceptance=0.0)
        with (app.paths.home / "model.gguf").open("wb") as file:
            file.truncate(8 * 2**30)
        with nginx(app.paths.home) as port, process(COMMAND):
            desktop.wait_for_window("^NInfer Tray$")
            app.client.call(ChangeSettings({"download_cap_mb_s": 110}))  # a gigabit line
            job = app.client.begin(AddModel(f"http://127.0.0.1:{port}/model.gguf", "0" * 64))
            doors = (engine_door(app, standin), (app.port, app.client.token()))
            rates = [[total_rate(door) for door in doors] for _ in range(2)]
            downloading = next(j.state for j in app.client.status().jobs if j.id == job.id) == "running"
            app.client.call(CancelJob(job.id))
    direct, ours = (statistics.mean(each) for each in zip(*rates, strict=True))
    yield Row(
        "Gateway: 8 streams of 250 tok/s, with a download and the panel",
        f"{ours:,.0f} tok/s, {ours / direct:.2%}",
        f"direct: {direct:,.0f} tok/s",
        "99.5%",
        downloading and ours >= 0.995 * direct,
    )


def ready_to_relayed() -> Iterator[Row]:
    delays = []
    with scratch_app() as app:
        standin = serve_standin(app, load_seconds=0.7)
        door = (app.port, app.client.token())
        for _ in range(10):
            app.client.sleep()
            output_times(door, chat("Say pong"))
            delays.append(
                standin.requests("/v1/chat/completions")[-1]["time"] - standin.events("ready")[-1]["time"]
            )
    median, worst = statistics.median(delays) * 1000, max(delays) * 1000
    yield Row(
        "Engine ready to first request relayed",
        f"median {median:.0f} ms, worst {worst:.0f} ms",
        "the published scripts poll every 1 to 5 s",
        "under 50 ms",
        worst < 50,
    )


def large_bodies() -> Iterator[Row]:
    with scratch_app() as app, ThreadPoolExecutor(5) as pool:
        serve_standin(app)
        runner, door = psutil.Process(app.client.status().runner_pid), (app.port, app.client.token())
        before = runner.memory_info().rss / 2**20
        body = chat("Say pong", MAX_BODY_BYTES - 1000)
        list(pool.map(output_times, [door] * 5, [body] * 5))
        report = Path(f"/proc/{runner.pid}/status").read_text()
        time.sleep(1)
        kept = runner.memory_info().rss / 2**20 - before
    peak = int(report.partition("VmHWM:")[2].split()[0]) / 1024
    yield figure("Gateway: memory for five bodies of 128 MiB at once", peak - before, "MiB", 512)
    yield figure("Gateway: memory still held a second later", kept, "MiB", 16)
