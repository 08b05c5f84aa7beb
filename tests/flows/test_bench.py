import json
import threading

import msgspec
import pytest

from engine_runner.flows.bench import run_bench, tune
from engine_runner.flows.bench.tables import result_markdown
from engine_runner.flows.bench.tune import Axis
from engine_runner.protocol.bench import BenchPlan, BenchResult, Trial
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.history import ReadHistory
from tests.support.turns import answer
from tests.support.waiting import wait_until

SHORT = BenchPlan(depths=(200,), output_tokens=16)


def option(launch, name):
    return launch["argv"][launch["argv"].index(name) + 1]


def test_bench_reports_the_engines_own_figures_warm_and_cold(app, standin):
    standin.configure(decode_tok_s=1000)
    app.configure(standin.executable, standin.model)
    done = app.cli("bench", "--json", "--runs", "2", "--depth", "3000", "--output-tokens", "32")
    assert "evicts" in done.stderr
    result = msgspec.convert(json.loads(done.stdout), BenchResult)
    figures = {figure.measure: figure for figure in result.figures}
    cold = [
        record
        for record in app.client.call(ReadHistory(descending=False)).rows[2:]
        if not record.cached_tokens
    ]
    assert figures["decode_prose"].samples == pytest.approx(
        [record.decode_tok_s for record in cold], abs=1e-3
    )
    assert figures["prefill"].prompt_tokens == pytest.approx(3000, rel=0.03)
    assert figures["first_token_cold"].cache_reuse == 0
    assert figures["first_token_warm"].cache_reuse > 0.9
    assert len(figures["decode_code"].samples) == 2
    assert "| Decode, code (tok/s) | " in result_markdown(result)


def test_cancelling_ends_the_engines_work(serving, standin):
    standin.configure(hang="generation")
    cancel = threading.Event()
    threading.Thread(target=lambda: serving.wait_for(lambda s: s.activity.running) and cancel.set()).start()
    with pytest.raises(TrayError, match="stopped before"):
        run_bench(serving.client, SHORT, cancel=cancel)
    wait_until(lambda: any(request["cancelled"] for request in standin.requests("/v1/chat/completions")))


def test_tuning_rejects_what_cannot_start_puts_everything_back_and_saves_a_copy(app, standin, monkeypatch):
    standin.configure(decode_tok_s=2000)
    app.configure(standin.executable, standin.model)
    settings = app.paths.settings.read_bytes()
    monkeypatch.setattr(tune, "load_axes", lambda _: [Axis("draft-tokens", (3, 9, 5))])
    standin.configure_next({}, {}, {"fail": "malloc"})
    result = tune.run_tune(app.client, SHORT)
    own, refused, too_large = result.trials
    assert (len(own.turn_seconds), refused.options, result.winner) == (3, {"draft-tokens": 9}, None)
    assert "at most 5" in refused.rejected
    assert too_large.rejected
    assert [option(launch, "--draft-tokens") for launch in standin.launches()] == ["3", "3", "5"]
    assert (app.client.status().state, app.paths.settings.read_bytes()) == ("stopped", settings)
    app.client.sleep()
    answer(app)
    assert option(standin.launches()[-1], "--draft-tokens") == "3", "a wake repeated the last trial"

    won = msgspec.structs.replace(
        result, winner=Trial(label="", options={"draft-tokens": 5, "no-cuda-graph": False})
    )
    assert tune.save_winner(app.client, won, use=False) == "wsl-4090-tuned"
    assert tune.save_winner(app.client, won, use=True) == "wsl-4090-tuned-2"
    assert app.client.restart().profile == "wsl-4090-tuned-2"
    assert option(standin.launches()[-1], "--draft-tokens") == "5"
    assert "--no-cuda-graph" not in standin.launches()[-1]["argv"]


def test_a_cancelled_tuning_leaves_the_users_options_running(serving, standin, monkeypatch):
    cancel = threading.Event()

    def cancel_in_a_trial(axes, profile, cores, measure):
        threading.Thread(
            target=lambda: wait_until(lambda: len(standin.launches()) > 1) and cancel.set()
        ).start()
        standin.configure_next({"hang": "load"})
        measure("trial", {"draft-tokens": 5})

    monkeypatch.setattr(tune, "search", cancel_in_a_trial)
    with pytest.raises(TrayError, match="stopped before"):
        tune.run_tune(serving.client, SHORT, cancel=cancel)
    assert [option(launch, "--draft-tokens") for launch in standin.launches()] == ["3", "5", "3"]
    assert serving.client.status().state == "ready"
