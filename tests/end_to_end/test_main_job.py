"""From a click in the tray to an answer in Oh My Pi, on a real desktop with a real keyring."""

import json
import re
import subprocess

import psutil
import pytest

from tests.fake_nvml import GIB
from tests.support.waiting import alive, wait_until

QUESTION = "What is the capital of France?"
OTHER_PROVIDER = """\
# my own notes
providers:
  mine:
    baseUrl: http://127.0.0.1:9/v1  # nothing listens here
    api: openai-completions
    auth: none
    models: [{id: other}]
"""


def start_and_connect(app, screen, omp):
    omp.agent_folder.mkdir(parents=True)
    models = omp.agent_folder / "models.yml"
    models.write_text(OTHER_PROVIDER)
    wait_until(lambda: "Sleeping" in screen.tooltip())
    screen.pick("s")
    wait_until(lambda: "Ready" in screen.tooltip(), 120)
    screen.pick("r", "o")
    screen.see("+  ninfer:")
    screen.click("Connect")
    wait_until(lambda: not screen.desktop.windows("Connect Oh My Pi"))
    assert models.read_text().startswith(OTHER_PROVIDER)
    assert f"contextWindow: {app.client.status().context_tokens}" in models.read_text()
    screen.pick("p")
    screen.button("Benchmark")


def last_message(output):
    return [
        event["message"] for event in map(json.loads, output.splitlines()) if event["type"] == "message_end"
    ][-1]


def see_speed_and_stop(app, screen, fake_nvml):
    fake_nvml.change(used_bytes=9 * GIB)
    wait_until(lambda: re.match(r"[1-9]", screen.text_of("Decode chart")), what="a peak above zero")
    wait_until(lambda: "last turn" in screen.text_of("Decode"), what="the last turn's speed")
    wait_until(lambda: "VRAM: 9.0 GiB of 24.0 GiB" in screen.tooltip())
    wait_until(lambda: screen.text_of("VRAM chart") == "9.0 GiB at most")
    engine = app.client.status().engine_pid
    screen.click("Stop")
    wait_until(lambda: "Stopped" in screen.tooltip())
    assert not alive(engine)


@pytest.fixture
def card(app, fake_nvml):
    app.env.update(fake_nvml.env)
    return fake_nvml


def test_real_oh_my_pi_gets_an_answer_from_real_llama_server(
    app, desktop, launch, card, omp, llama_server, starter_model
):
    app.env.update(omp.env | desktop.env)
    set_up = app.cli(
        "setup", "--yes", "--lane", "starter", "--engine", llama_server, "--model", starter_model
    )
    assert "keyring" in set_up.stdout
    assert not (app.paths.state / "token").exists()
    screen = launch()
    start_and_connect(app, screen, omp)
    screen.see("too small for real coding")

    brief = ("--no-tools", "--no-skills", "--no-rules", "--no-title", "--system-prompt", "Be brief.")
    plain = omp.run(
        "-p",
        "--no-session",
        "--mode",
        "json",
        "--model",
        f"ninfer/{app.client.status().model_id}",
        *brief,
        QUESTION,
        env=app.env,
    )
    assert (last_message(plain.stdout)["provider"], last_message(plain.stdout)["usage"]["output"] > 0) == (
        "ninfer",
        True,
    )
    assert "Paris" in app.cli("omp", "run", "--", "-p", QUESTION, cwd=omp.project).stdout
    see_speed_and_stop(app, screen, card)


@pytest.mark.everything
def test_a_tool_turn_against_the_stand_in(app, desktop, launch, card, omp, standin):
    app.env.update(omp.env | desktop.env)
    standin.configure(decode_tok_s=25)
    app.cli(
        "setup", "--yes", "--engine", standin.executable, "--model", standin.model, "--profile", "wsl-4090"
    )
    screen = launch()
    start_and_connect(app, screen, omp)

    (omp.project / "marker.txt").write_text("the marker is 4711\n")
    assert "4711" in omp.run("-p", "--no-session", "Read marker.txt", env=app.env).stdout
    turns = standin.requests("/v1/chat/completions")
    assert {turn["status"] for turn in turns} == {200}
    assert turns[-1]["body"]["messages"][-1]["role"] == "tool"
    see_speed_and_stop(app, screen, card)


def test_killing_the_tray_interrupts_nothing_and_quit_ends_all(serving, standin, launch):
    standin.configure(decode_tok_s=100)
    first = launch()
    request = {
        "model": "qwen3.8-27b",
        "stream": True,
        "messages": [{"role": "user", "content": "Write 200 tokens"}],
    }
    with serving.http() as http, http.stream("POST", "/v1/chat/completions", json=request) as reply:
        first.process.kill()
        assert reply.read().endswith(b"data: [DONE]\n\n")

    second, status = launch(), serving.client.status()
    wait_until(lambda: "Ready" in second.tooltip())
    second.pick("q")
    assert second.process.wait(60) == 0
    assert not alive(status.runner_pid)
    assert not alive(status.engine_pid)


@pytest.mark.desktop(tray=False, keyring=False)
def test_with_no_tray_a_window_opens_and_a_second_launch_raises_it(serving, desktop, launch):
    screen = launch()
    screen.button("Quit")
    (window,) = desktop.windows("^NInfer Tray$")
    desktop.xdotool("windowminimize", "--sync", window)
    second = subprocess.run(
        serving.command(), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
    )
    assert (second.returncode, "already running" in second.stderr) == (0, True)
    assert desktop.wait_for_window("^NInfer Tray$") == window

    desktop.start_tray()
    wait_until(desktop.tray_icons, what="the icon in a tray that came late")
    psutil.Process(screen.process.pid).terminate()
    assert screen.process.wait(60) == 0
    assert serving.client.status().state == "ready"


@pytest.mark.everything
def test_with_no_screen_the_terminal_does_the_whole_job(app, llama_server, starter_model):
    app.configure(llama_server, starter_model, "starter")
    said = app.cli().stdout
    for expected in (
        "Paris",
        "too small for real coding",
        "providers:",
        "omp run",
        "ninfer-tray stop",
        "VRAM",
    ):
        assert expected in said
    assert float(re.search(r"While it answered: decode ([\d.]+) tok/s", said)[1]) > 0
    assert app.client.token() not in said
