"""Every known line, printed whole by a launch that really fails, as the user then sees it."""

import sys
from types import SimpleNamespace

import pytest

from engine_runner.families.failures import recognise_line
from engine_runner.flows.doctor.setup import last_run
from engine_runner.formats.log_file import log_path
from engine_runner.system.paths import Paths
from tests.families.failure_lines import (
    COOPERATIVE_LAUNCH,
    EXITS,
    GRAPH_ALLOWANCE,
    LOADER,
    REQUESTS,
    WHOLE_LINES,
)
from tests.standin import install_standin
from tests.support.turns import failure

ABORT = 0xC0000409 if sys.platform == "win32" else -6


def failed_start(app, standin, line, **behaviour):
    standin.configure(**{"fail": "last_words", "last_words": line, "exit_code": 1, **behaviour})
    problem = failure(app.client.start)
    status = app.client.status()
    assert (status.state, status.error) == ("failed", problem), line
    return problem


@pytest.mark.everything
def test_every_line_that_ends_a_launch_gives_its_cause_and_remedy(app, standin):
    app.configure(standin.executable, standin.model, step_down=False)
    for line, (code, remedy) in WHOLE_LINES.items():
        problem = failed_start(app, standin, line)
        assert (problem.code, problem.details) == (code, (line,))
        assert remedy in f"{problem.title} {problem.hint}", line
    for message, code in EXITS.items():
        line = f"2026-09-13 16:48:19.032  FATAL server failed during startup | {message}"
        problem = failed_start(app, standin, line)
        assert (problem.code, problem.details) == (code, (line,))
    for line, code in REQUESTS.items():
        assert failed_start(app, standin, line).code == "engine_exited", f"{code} explains no exit"
        found = last_run(SimpleNamespace(snapshot=app.client.stop(), client=app.client))
        is_told = recognise_line(line).problem.title in found.detail
        assert is_told == (code != "key_refused")  # which each start leaves in the log, on purpose


def test_the_terminal_shows_a_long_line_whole_with_its_remedy(app, standin):
    app.configure(standin.executable, standin.model)
    standin.configure(fail="last_words", last_words=COOPERATIVE_LAUNCH, exit_code=ABORT)
    started = app.cli("start", check=False)
    assert started.returncode == 1
    for shown in (started.stderr, app.cli("status", check=False).stdout):
        assert COOPERATIVE_LAUNCH in shown
        assert "prefill-chunk" in shown

    # The engine's output is read 16 KiB at a time, and this puts the end of a piece inside both causes.
    line = "CUDA_CHECK(".ljust(2 * 16 * 1024 - 20, "x") + ") failed: cudaErrorCooperativeLaunchTooLarge"
    assert failed_start(app, standin, line).code == "prefill_chunk_too_large"


def test_a_line_is_read_whole_when_even_the_help_fails_and_the_remedy_then_works(app, standin):
    app.configure(standin.executable, standin.model)
    deep = f"/{'long-folder-name/' * 30}{LOADER}"
    problem = failed_start(app, standin, deep, fail="loader", exit_code=127)
    assert (problem.code, problem.details, standin.launches()) == ("library_missing", (deep,), [])
    standin.configure(fail=None)
    assert app.client.start().state == "ready"


def test_a_graph_allowance_is_tried_again_before_it_is_reported(app, standin):
    app.configure(standin.executable, standin.model)
    exceeded = {"fail": "last_words", "last_words": GRAPH_ALLOWANCE}
    standin.configure_next({"fail": "malloc"}, exceeded, exceeded)
    assert app.client.start().restarts == 0
    full, *smaller = (launch["argv"] for launch in standin.launches())
    assert smaller == [smaller[0]] * 3, "what step-down had found was lost"
    assert full != smaller[0]

    app.client.stop()
    assert "no-cuda-graph" in failed_start(app, standin, GRAPH_ALLOWANCE).hint
    assert len(standin.launches()) == 4 + 3
    standin.configure(fail=None)
    app.cli("profiles", "copy", "wsl-4090", "mine", "no-cuda-graph=on", "prefill-chunk=512")
    app.cli("profiles", "use", "mine")
    app.client.start()
    assert "--no-cuda-graph" in standin.launches()[-1]["argv"]


def test_a_refusal_steps_down_only_where_that_can_help(app, tmp_path):
    standin = install_standin(tmp_path / "engine", "all")
    app.configure(standin.executable, standin.model, profile="tuned-mtp")
    for words in ("cannot hold model weights", "cannot hold the calibrated", "cudaMallocHost"):
        line = next(line for line in WHOLE_LINES if words in line)
        standin.configure_next({"fail": "last_words", "last_words": line})
        assert app.client.restart().state == "ready"
        refused, served = (set(launch["argv"]) for launch in standin.launches()[-2:])
        assert len(refused - served) > 1, f"only the port changed after {line}"
    app.client.stop()
    before = len(standin.launches())
    failed_start(app, standin, next(line for line in WHOLE_LINES if "runtime headroom" in line))
    assert len(standin.launches()) == before + 1


def test_the_doctor_does_not_take_a_warning_of_a_good_start_for_a_refusal(tmp_path):
    paths = Paths.under(tmp_path)
    paths.logs.mkdir(parents=True)
    warning = "srv          init: --cache-idle-slots requires --kv-unified, disabling"
    ready = "main: server is listening on http://127.0.0.1:1"

    def verdict(*lines):
        log_path(paths, "engine").write_text("\n".join(["--- 2026-01-01 starting llama-server", *lines, ""]))
        stopped = SimpleNamespace(state="stopped")
        return last_run(SimpleNamespace(snapshot=stopped, client=SimpleNamespace(paths=paths))).status

    assert verdict(warning, "failed to allocate compute buffers, retrying", ready, warning) == "pass"
    assert verdict(warning) == "warn"
    assert verdict(warning, ready, "CUDA error: an illegal memory access was encountered") == "warn"
