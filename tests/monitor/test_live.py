"""The monitor inside a real runner. Counts are checked here; timing is for benchmarks/monitor.py."""

import csv
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from engine_runner.protocol.history import ReadHistory
from engine_runner.protocol.metrics import ReadSeries
from tests.fake_nvml import GIB
from tests.standin import install_standin
from tests.support.waiting import wait_until

PROFILES = {
    "august": "wsl-4090",
    "classic": "wsl-4090",
    "r3090": "int8",
    "all": "int8",
    "durable": "durable-4090",
    "toml": "wsl-4090",
}
NO_LOG = {"without_flags": ["--request-log-jsonl"]}


def serve(app, folder, family="august", **behaviour):
    engine = install_standin(folder / "engine", family=family, **behaviour)
    app.configure(engine.executable, engine.model, PROFILES[family])
    app.client.start()
    return engine


def chat(app, text, agent="omp/18.2.3", **fields):
    body = {"model": app.client.status().model_id, "messages": [{"role": "user", "content": text}], **fields}
    with app.http() as http:
        return http.post("/v1/chat/completions", json=body, headers={"User-Agent": agent})


def history(app, count):
    """Oldest first, once there are that many."""
    wait_until(lambda: app.client.call(ReadHistory()).total >= count)
    return app.client.call(ReadHistory(descending=False)).rows


@contextmanager
def recorded(app):
    seen = []
    with app.client.subscribe() as snapshots:
        threading.Thread(target=seen.extend, args=[snapshots], daemon=True).start()
        yield seen


@pytest.mark.parametrize(
    ("family", "behaviour"),
    [
        *((family, {}) for family in PROFILES),
        ("august", NO_LOG),
        ("classic", NO_LOG | {"log_era": "B"}),
        ("classic", NO_LOG),
    ],
)
def test_every_build_gives_a_live_rate_and_the_true_counts(app, tmp_path, family, behaviour):
    engine = serve(app, tmp_path, family, decode_tok_s=400, **behaviour)
    with recorded(app) as seen:
        usage = chat(app, "Write 250 tokens").json()["usage"]
        (record,) = history(app, 1)
        wait_until(lambda: any(snapshot.decode_tok_s for snapshot in seen))
    assert record.output_tokens == sum(commit["tokens"] for commit in engine.commits()) == 250
    assert (record.client, record.outcome, record.prompt_tokens) == ("omp", "done", usage["prompt_tokens"])
    assert record.decode_tok_s * record.decode_seconds == pytest.approx(249)
    assert record.profile == PROFILES[family]


def test_each_ending_is_recorded_once_and_the_figures_come_to_rest(app, tmp_path):
    serve(app, tmp_path)
    chat(app, "a private question " * 30_000)
    chat(app, "hello", model="no-such-model")
    body = {
        "model": "qwen3.8-27b",
        "stream": True,
        "messages": [{"role": "user", "content": "Write 8000 tokens"}],
    }
    with app.http() as http, http.stream("POST", "/v1/chat/completions", json=body):
        app.wait_for(lambda snapshot: snapshot.decode_tok_s and snapshot.activity.running == 1)
    rest = app.wait_for(lambda snapshot: snapshot.decode_tok_s == 0 and snapshot.activity.phase == "idle")
    assert (rest.prefill_tok_s, rest.activity.running, rest.activity.waiting) == (0, 0, 0)
    history(app, 3)
    restarted = app.client.restart()
    assert restarted.activity.last_request is not None
    stopped = app.client.stop()
    assert (stopped.decode_tok_s, stopped.activity.running) == (None, None)
    assert stopped.activity.last_turn == restarted.activity.last_turn
    series = app.client.call(ReadSeries(300))
    assert any(point.decode_tok_s for point in series.points)
    assert [mark.kind for mark in series.marks] == ["start", "restart", "stop"]
    endings = [(record.outcome, record.status) for record in history(app, 3)]
    assert endings == [("refused", 400), ("refused", 404), ("cancelled", 200)]
    assert not any(b"private" in path.read_bytes() for path in app.paths.data.glob("history*[!m]"))


@pytest.mark.parametrize(("family", "estimated"), [("august", True), ("r3090", False)])
def test_a_long_prompt_shows_its_progress_and_who_waits_behind_it(app, tmp_path, family, estimated):
    engine = serve(app, tmp_path, family, prefill_tok_s=2000)

    def progress(snapshot):
        prefill = snapshot.activity.prefill
        return prefill and prefill.seconds_left and prefill.done_tokens and prefill.estimated == estimated

    with ThreadPoolExecutor() as pool:
        pool.submit(chat, app, "word " * 48_000)
        assert app.wait_for(progress).activity.prefill.total_tokens == pytest.approx(60_000, rel=0.01)
        pool.submit(chat, app, "Say pong", "second")
        activity = app.wait_for(lambda snapshot: snapshot.activity.waiting).activity
        assert (activity.phase, activity.running, activity.waiting) == ("prefill", 1, 1)
        app.kill_runner()
    assert bool(engine.requests("/slots")) == (family == "r3090")


def test_an_insight_reaches_the_status_and_the_history_commands_work(app, tmp_path):
    serve(app, tmp_path, prefill_tok_s=10**7)
    chat(app, "word " * 88_000, "=evil/1.0")
    notices = app.wait_for(lambda s: [n for n in s.notices if n.code.startswith("insight.")]).notices
    assert "96% full" in notices[-1].title
    assert "110,012" in app.cli("history").stdout
    assert (
        json.loads(app.cli("history", "list", "--json", "--outcome", "failed", "--since", "1h").stdout) == []
    )
    assert json.loads(app.cli("history", "days", "--json").stdout)[0]["prompt_tokens"] == 110_012
    app.cli("history", "export", "out.csv", cwd=tmp_path)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["client"] for row in csv.DictReader(file)] == ["'=evil"]
    assert "--force" in app.cli("history", "export", "out.csv", cwd=tmp_path, check=False).stderr
    assert app.cli("history", "clear", check=False).returncode == 1
    assert app.cli("history", "clear", "--yes").stdout == "Erased 1 request.\n"
    wait_until(lambda: (app.paths.logs / "requests.jsonl").stat().st_size == 0)


def test_the_engines_log_of_token_ids_is_emptied_at_a_stop_and_by_clear_after_a_crash(app, tmp_path):
    serve(app, tmp_path)
    chat(app, "Hello")
    assert app.paths.request_log.stat().st_size
    app.client.stop()
    wait_until(lambda: app.paths.request_log.stat().st_size == 0)
    assert history(app, 1)[0].decode_tok_s

    app.client.start()
    chat(app, "Hello")
    app.kill_runner()
    assert app.paths.request_log.stat().st_size
    app.cli("history", "clear", "--yes")
    assert app.paths.request_log.stat().st_size == 0


def test_watching_keeps_the_card_live_and_leaving_lets_it_sleep(app, fake_nvml):
    app.env.update(fake_nvml.env)
    app.client.call(ReadSeries())
    assert fake_nvml.calls() == []
    with subprocess.Popen(app.command("status", "--watch"), stdout=subprocess.PIPE, text=True) as watching:
        try:
            assert "VRAM 1.0 GiB" in watching.stdout.readline()
            fake_nvml.change(used_bytes=21 * GIB)
            assert "VRAM 21.0 GiB" in watching.stdout.readline()
        finally:
            watching.kill()
    wait_until(lambda: fake_nvml.calls()[-1]["call"] == "nvmlShutdown")


@pytest.mark.everything
def test_real_llama_server_is_followed_and_its_own_timings_are_recorded(app, llama_server, starter_model):
    app.configure(llama_server, starter_model, "starter")
    app.client.start()
    with recorded(app) as seen:
        replies = [chat(app, "Tell a story.", max_tokens=24, ignore_eos=True).json() for _ in range(2)]
        records = history(app, 2)
        wait_until(lambda: any(snapshot.decode_tok_s for snapshot in seen))
    for reply, record in zip(replies, records, strict=True):
        timings = reply["timings"]
        assert record.decode_tok_s == pytest.approx(timings["predicted_per_second"], abs=0.01)
        assert record.prefill_tok_s == pytest.approx(timings["prompt_per_second"], abs=0.01)
        assert (record.cached_tokens, record.output_tokens) == (timings["cache_n"], 24)
        assert record.prompt_tokens == reply["usage"]["prompt_tokens"]
    assert records[1].cached_tokens > 0
