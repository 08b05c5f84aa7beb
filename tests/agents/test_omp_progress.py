"""Real Oh My Pi says what a turn waits for, and how fast the model writes."""

import contextlib
import json
import os
import signal
import sys

import psutil
import pytest

from engine_runner.agents.omp.agent import OMP
from engine_runner.flows.connect import current_target
from tests.agents.real_omp import QUICK, Terminal, generations
from tests.agents.test_omp_keeps_warm import connect
from tests.standin import install_standin
from tests.support.waiting import alive, wait_until

pytestmark = [
    pytest.mark.everything,
    pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal"),
]
SLOW_START = "export default (omp) => omp.on('before_agent_start', () => Bun.sleep(1200));"
"""So that our extension has had two of its looks before the request goes out."""


def feeds_of(pid):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] if "--watch" in child.cmdline() else []
    return found


def test_the_working_line_says_loading_waiting_and_reading_and_the_footer_the_speed(app, omp, tmp_path):
    reply = " ".join(f"word{number}" for number in range(150))
    engine = install_standin(tmp_path / "engine", "all", prefill_tok_s=4000, decode_tok_s=140, reply=reply)
    app.configure(engine.executable, engine.model, "wsl-4090")
    app.cli("config", "set", "keep_warm", "false")
    app.client.start()
    connect(app)
    app.client.sleep()
    engine.configure(hang="load")
    command = [omp.executable, "--no-lsp", "--no-title"]
    for name in ("shop-api", "blog"):
        (tmp_path / name).mkdir()

    with Terminal([*command, "Count the plums"], tmp_path / "shop-api", os.environ) as shop:
        shop.wait_to_show("⎋ Loading the model")
        (feed,) = feeds_of(shop.pid)
        engine.configure(hang="generation")
        wait_until(lambda: generations(engine))
        with Terminal([*command, "Count the pears"], tmp_path / "blog", os.environ) as blog:
            blog.wait_to_show("Waiting for shop-api")
            assert "Reading" not in blog.text
            engine.configure(hang=None)
            shop.wait_to_show(r"Reading [\d,]+ of [\d,]+ tokens, about \d+ s \(a new conversation\)")
            for terminal in (shop, blog):
                terminal.wait_to_show(r"\d+ tok/s")
        assert "Waiting for" not in shop.text

        shop.enter("Say pong")
        wait_until(lambda: len(generations(engine)) == 3)
        kept = json.dumps(generations(engine)[-1]["body"]["messages"][1:])
        kept += "".join(file.read_text() for file in omp.agent_folder.rglob("*.jsonl"))
        assert "Count the plums" in kept
        assert not any(words in kept for words in ("Loading the model", "Waiting for shop", "tok/s"))

        assert feeds_of(shop.pid) == [feed]
        os.kill(feed.ppid(), signal.SIGKILL)
        wait_until(lambda: not alive(feed.pid))


def test_there_is_no_feed_without_a_screen_or_on_another_providers_model(omp, desk, cloud):
    model = {"baseUrl": cloud.url, "api": "openai-completions", "apiKey": "x", "models": [{"id": "big"}]}
    desk.write(json.dumps({"providers": {"work": model}}))
    desk.endpoint = f"{cloud.origin}/ours/v1"
    os.environ.update(PI_CODING_AGENT_DIR=str(desk.folder), NINFER_TRAY_TOKEN="scratch")
    desk.connect(key_form="variable")
    started = omp.project / "started"
    recorder = json.dumps(["sh", "-c", f'echo "$*" >> {started}'])[:-1]
    extension = desk.folder / "extensions" / "ninfer-tray.js"
    extension.write_text(
        extension.read_text().replace('"token_command": [', f'"token_command": {recorder}, ')
    )
    OMP.announce(current_target(desk))

    (desk.folder / "extensions" / "slow.js").write_text(SLOW_START)

    omp.run("-p", *QUICK, "--max-time", "30", "Say pong", check=False)
    with Terminal([omp.executable, *QUICK, "--model", "work/big", "Say ping"], omp.project, os.environ):
        wait_until(lambda: b"Say pong" in cloud.received and b"Say ping" in cloud.received)
    assert not started.exists()

    with Terminal([omp.executable, *QUICK], omp.project, os.environ):
        wait_until(lambda: started.exists() and "status --json --watch" in started.read_text())
