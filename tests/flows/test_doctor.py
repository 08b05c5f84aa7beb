"""`doctor` and `report`."""

import json
import socket
import zipfile

import pytest

from engine_runner.flows.doctor import examine
from engine_runner.flows.report import Scrubber, shareable_engine_log, shareable_runner_log
from tests.standin import install_standin, write_model

GIB = 2**30
NAMES = "driver card vram ram disk libraries ports keyring engine model omp"


@pytest.fixture
def findings(app, standin, fake_nvml):
    app.configure(standin.executable, standin.model)

    def find():
        checks = examine(app.client).checks
        assert all(check.remedy for check in checks if check.status in ("warn", "fail"))
        return {check.name: f"{check.status}: {check.detail} {check.remedy}" for check in checks}

    return find


def test_a_sound_set_up_passes_without_starting_anything(app, standin, fake_nvml):
    app.configure(standin.executable, standin.model)
    result = json.loads(app.cli("doctor", "--json", env=fake_nvml.env).stdout)
    assert result["ok"]
    assert {check["name"] for check in result["checks"]} >= set(NAMES.split())
    assert not app.client.running()
    assert not standin.launches()


def test_before_set_up_it_fails_and_says_what_to_do(app):
    result = app.cli("doctor", check=False)
    assert result.returncode == 1
    assert "ninfer-tray setup" in result.stdout


def test_troubles_of_the_machine(findings, app, fake_nvml):
    fake_nvml.configure(driver="470.1")
    fake_nvml.change(
        used_bytes=5 * GIB,
        compute_capability=[6, 1],
        processes=[{"pid": 5000001, "name": "game.exe", "used_bytes": None}],
    )
    with socket.create_server(("127.0.0.1", app.port)):
        found = findings()
    assert found["driver"].startswith("fail: Driver 470.1")
    assert found["card"].startswith("fail")
    assert found["vram"].startswith("warn")
    assert "game.exe" in found["vram"]
    assert found["ports"].startswith(f"fail: Port {app.port}")


def test_troubles_of_the_set_up(findings, app, standin):
    write_model(standin.model, truncated=True)
    assert "incomplete" in findings()["model"]
    write_model(standin.model, version=3)
    assert "reads only version" in findings()["model"]
    write_model(standin.model)
    app.configure(standin.executable, standin.model, "tuned-mtp")
    assert "has no --kv-dtype rk4v4" in findings()["profile"]
    standin.executable.unlink()
    assert findings()["engine"].startswith("fail")
    app.paths.settings.write_text("port: [")
    assert findings()["settings"].startswith("fail")


def test_the_report_holds_nothing_private(app, tmp_path):
    app.env.update(USER="Marguerite", USERNAME="Marguerite", HF_TOKEN="hf_" + "q" * 30)
    engine = install_standin(tmp_path / "marguerite" / "engine", "durable", reply="confidential answer")
    app.configure(engine.executable, engine.model, "durable-4090")
    app.client.start()
    with app.http() as http:
        body = {"model": "qwen3.8-27b", "messages": [{"role": "user", "content": "confidential prompt"}]}
        body["ninfer_tray"] = {"session": "confidential id", "project": "/work/confidential"}
        assert "confidential answer" in http.post("/v1/chat/completions", json=body).text
    app.client.stop()
    token, key = app.client.token(), (app.paths.state / "engine.key").read_text()
    with (app.paths.logs / "engine.log").open("a") as log:
        log.write(
            f"DEBUG body: confidential prompt {token} {key}\ngenerated_token_ids: [731337119, 731337120]\n"
        )

    with zipfile.ZipFile(app.cli("report", "-o", tmp_path).stdout.strip()) as bundle:
        files = {name: bundle.read(name).decode() for name in bundle.namelist()}
    everything = "".join(files.values()).lower()
    for private in (token.lower(), key, "confidential", "731337119", "token_ids", "marguerite", "q" * 30):
        assert private not in everything
    assert "listening on" in files["engine.log"]
    assert "req#1 done" in files["engine.log"]
    assert "--max-context" in json.loads(files["report.json"])["launch"]["command"]


def test_a_quiet_engines_log_is_withheld_since_any_line_may_quote_a_request():
    mark = "--- 2026-01-01 10:00:00 starting x"
    lines = ["left over: secret", mark, "ERROR bad request: secret", "ERROR cudaMalloc failed: secret"]
    assert list(shareable_engine_log(lines)) == [
        "[1 withheld]",
        mark,
        "[1 withheld]",
        "[a line known as vram_short]",
    ]


def test_an_exceptions_message_is_left_out_of_the_runners_log():
    lines = [
        "2026-01-01 10:00:00,000 ERROR It failed",
        '  File "a.py", line 1',
        "ValueError: secret",
        "more secret",
    ]
    assert list(shareable_runner_log(lines)) == [*lines[:2], "ValueError"]


@pytest.mark.parametrize(
    "text",
    [
        r"C:\Users\Jane Roe\models\m.ninfer",
        "/mnt/c/Users/roe/m",
        "/home/roe",
        "https://roe:pw@example.org/m?signature=roe",
        "Authorization: Bearer roe-roe-roe",
        "api_keys: ****roe1",
    ],
)
def test_scrubbing(text):
    assert "roe" not in Scrubber([]).text(text).lower()
