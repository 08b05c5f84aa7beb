"""The starter beside Ollama, on the same model file and threads. Needs `ollama` on the PATH."""

import contextlib
import http.client
import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.rig import COMMAND, answers_at, process, scratch_app, timed, tool
from benchmarks.table import Row, run_parts
from engine_runner.system.ports import free_port
from tests.beds.starter import fetch_llama_server, fetch_starter_model
from tests.support.waiting import wait_until

_THREADS = os.cpu_count()
_NOTES = "The lighthouse keeper wrote down the wind, the tide and the ships that passed. " * 175
"""About 3,000 tokens."""
Door = tuple[int, str, str]
"""A port, its key and the model's name."""


def _first_token_ms(door: Door, messages: list[dict[str, str]]) -> float:
    """The reply is added to `messages`."""
    port, key, model = door
    body = {"model": model, "messages": messages, "stream": True, "max_tokens": 8, "temperature": 0}
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
        began = time.perf_counter()
        link.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        events = (json.loads(line[6:]) for line in link.getresponse() if line.startswith(b"data: {"))
        texts = (choice["delta"].get("content") for event in events for choice in event["choices"])
        pieces = [(time.perf_counter(), text) for text in texts if text]
    messages.append({"role": "assistant", "content": "".join(text for _, text in pieces)})
    return (pieces[0][0] - began) * 1000


def _asking(text: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": text}]


@contextlib.contextmanager
def _ollama_serving() -> Iterator[Door]:
    port = int(os.environ["OLLAMA_HOST"].partition(":")[2])
    with process(tool("ollama"), "serve"):
        wait_until(lambda: answers_at(port, "/"), pause=0.005)
        yield port, "", "starter"


@contextlib.contextmanager
def _both() -> Iterator[tuple[Any, Door]]:
    """Neither is running yet."""
    model, options = fetch_starter_model(), json.dumps({"threads": _THREADS})
    with scratch_app(NINFER_OPTIONS=options) as app:
        app.configure(fetch_llama_server(), model, "starter")
        os.environ.update(
            HOME=str(app.paths.home), OLLAMA_HOST=f"127.0.0.1:{free_port()}", OLLAMA_NO_CLOUD="1"
        )
        recipe = app.paths.home / "Modelfile"
        recipe.write_text(f"FROM {model}\nPARAMETER num_ctx 8192\nPARAMETER num_thread {_THREADS}\n")
        with _ollama_serving():
            timed(tool("ollama"), "create", "starter", "--file", str(recipe))
        door = (app.port, app.client.token(), app.client.start().model_id)
        app.client.quit()
        yield app, door


def _compared(what: str, pairs: list[tuple[float, float]], most: float) -> Row:
    ours, theirs = (statistics.median(each) for each in zip(*pairs, strict=True))
    measured = f"{ours:,.0f} ms, {ours / theirs:.2f}x"
    return Row(what, measured, f"Ollama: {theirs:,.0f} ms", f"{most:g}x", ours <= most * theirs)


def turns() -> Iterator[Row]:
    cold, warm = [], list[tuple[float, float]]()
    with _both() as (app, ours), _ollama_serving() as theirs:
        app.client.start()
        for door in (ours, theirs):
            _first_token_ms(door, _asking("Hello"))
        for number in range(3):
            talks = [(door, _asking(f"Log {number}. {_NOTES} Who wrote this?")) for door in (ours, theirs)]
            cold.append((_first_token_ms(*talks[0]), _first_token_ms(*talks[1])))
            for day in range(6):
                for _, messages in talks:
                    messages += _asking(f"{_NOTES[: day % 2 * 400]}And what did he write down on day {day}?")
                warm.append((_first_token_ms(*talks[0]), _first_token_ms(*talks[1])))
    yield _compared("A cold turn of 3,000 tokens, to its first token", cold, 1)
    yield _compared("A warm turn of about 25 new tokens", warm[::2], 1.5)
    yield _compared("A warm turn of about 100 new tokens", warm[1::2], 1.5)


def cold_start() -> Iterator[Row]:
    """From no process at all."""
    pairs = []
    with _both() as (app, door):
        for _ in range(9):
            ours = timed(COMMAND, "start") + _first_token_ms(door, _asking("Hello"))
            app.client.quit()
            began = time.perf_counter()
            with _ollama_serving() as theirs:
                listening = (time.perf_counter() - began) * 1000
                pairs.append((ours, listening + _first_token_ms(theirs, _asking("Hello"))))
    yield _compared("Cold start to first token", pairs, 1.1)


def status() -> Iterator[Row]:
    with _both() as (app, _), _ollama_serving() as theirs:
        app.client.start()
        _first_token_ms(theirs, _asking("Hello"))
        pairs = [(timed(COMMAND, "status"), timed(tool("ollama"), "ps")) for _ in range(30)]
    yield _compared("`status`, against `ollama ps`", pairs, 5)


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, turns, cold_start, status))
