import json
import threading

import pytest

from engine_runner.agents.omp.launch import Turn
from engine_runner.flows import check
from engine_runner.flows.check import run_checks, steps
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import ChangeSettings
from tests.standin import install_standin


@pytest.mark.everything
def test_every_check_passes_on_a_durable_lane(omp, app, tmp_path):
    engine = install_standin(tmp_path / "engine", family="durable")
    app.configure(engine.executable, engine.model, profile="durable-5090")
    app.cli("omp", "connect")
    receipt = tmp_path / "receipt.json"
    done = app.cli("check", "--long-context", "--image", "--receipt", receipt)
    saved = json.loads(receipt.read_text())
    assert [result["status"] for result in saved["results"]] == ["pass"] * 9, done.stdout
    assert (saved["passed"], saved["stateful"], saved["omp_version"]) == (True, True, "18.2.3")
    assert "tokens from its checkpoint" in done.stdout
    assert app.client.token() not in receipt.read_text()
    assert app.client.status().state == "stopped"
    assert {request["status"] for request in engine.requests("/v1/responses")} == {200}


def test_each_check_can_fail_and_says_why(serving, monkeypatch):
    """Oh My Pi is replaced by one that always says Paris, even with the engine stopped."""
    monkeypatch.setattr(check.OMP, "program", lambda *_: None)
    monkeypatch.setattr(check, "omp_version", lambda *_: None)
    monkeypatch.setattr(steps, "local_launch", lambda *_: None)
    monkeypatch.setattr(steps, "run_turn", lambda *_: Turn(0, "Paris", frozenset({"ninfer"}), "", 9, ""))
    receipt = run_checks(serving.client, image=True)
    assert {result.name: (result.status, result.detail.split(".")[0]) for result in receipt.results} == {
        "connection": ("skipped", "Oh My Pi is not connected"),
        "reply": ("pass", "The local model named the capital of France"),
        "tool_turn": ("fail", "The model did not read the file with a tool"),
        "file_contents": ("fail", "The model did not write the file with a tool"),
        "continuation": ("fail", "The model did not recall a number from the turn before"),
        "long_context": ("skipped", "It was not asked for; `check --long-context` runs it"),
        "image": ("skipped", "This profile does not take images"),
        "restart_survival": ("fail", "The model did not recall a number from the turn before"),
        "fail_closed": ("fail", "With the engine stopped, the prompt went to another provider"),
    }
    assert (receipt.passed, serving.client.status().state) == (False, "ready")

    cancel = threading.Event()
    with pytest.raises(TrayError, match="stopped before"):
        run_checks(serving.client, on_result=lambda _: cancel.set(), cancel=cancel)


@pytest.mark.everything
def test_an_august_build_writes_exactly_and_its_own_parser_is_found_out(omp, serving, tmp_path):
    assert "exactly" in steps.Checks(serving.client, tmp_path, threading.Event()).file_contents()
    serving.client.call(ChangeSettings({"repairs_off": ["whole_values"]}))
    with pytest.raises(TrayError, match=r"write '3.10' to a file, the agent wrote '3.1'|did not write"):
        steps.Checks(serving.client, tmp_path, threading.Event()).file_contents()
    assert "3.10 becomes 3.1" in serving.cli("doctor", check=False).stdout
