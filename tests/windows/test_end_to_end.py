"""The Windows app driven from outside, as a user and Oh My Pi would: Linux runs these, against Wine."""

import json
import subprocess

import httpx
import pytest

from tests.standin.install import Standin
from tests.support.ports import reserved_port
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.desktop(keyring=False), pytest.mark.timeout(600)]

INSTALL_STANDIN = """
from tests.standin import install_standin
install_standin("C:/engine", family="august", spawn_child=True)
"""
READ_CREDENTIAL_MANAGER = """
from win32ctypes.pywin32 import win32cred
for entry in win32cred.CredEnumerate():
    print(entry["CredentialBlob"].decode("utf-16"))
"""
RUNNING = "import psutil, sys; print([pid for pid in map(int, sys.argv[1:]) if pid in psutil.pids()])"
PRINT_KEY_COMMAND = """
import json, pathlib, sys
from engine_runner.agents.base import key_command
from engine_runner.system.paths import Paths
print(json.dumps(key_command(Paths.under(pathlib.Path(sys.argv[1])))))
"""
# What Oh My Pi does with a `!command` on Windows: its own shell, with both streams taken for the key.
RUN_IN_BRUSH = """
import { executeShell } from "@oh-my-pi/pi-natives";
let output = "";
const { exitCode } = await executeShell(
    { command: process.env.COMMAND, cwd: process.env.FOLDER }, (_, chunk) => { output += chunk; });
console.log(JSON.stringify({ exitCode, output }));
"""


def set_up(wine, *options):
    """Returns the gateway's port."""
    port = reserved_port()
    wine.python("-c", INSTALL_STANDIN)
    own = ["--engine", r"C:\engine\ninfer-serve.exe", "--model", r"C:\engine\qwen3_8_27b.ninfer"]
    wine.python("-m", "engine_runner", *options, "setup", "--yes", *own, "--port", str(port))
    return port


def running(wine, *pids):
    return json.loads(wine.python("-c", RUNNING, *map(str, pids)).stdout)


def test_a_tray_click_starts_an_engine_that_serves_and_dies_with_the_runner(wine, desktop):
    def status():
        return json.loads(wine.python("-m", "engine_runner", "status", "--json").stdout)

    port = set_up(wine)
    wine.python("-m", "engine_runner", "quit")
    tray = wine.start("-m", "engine_runner", windowed=True)

    def click_start():
        # Start is disabled until the tray has heard from the runner, and its letter then does nothing.
        desktop.open_tray_menu()
        desktop.press("s", "Escape")
        return status()["state"] in ("starting", "ready")

    wait_until(click_start, timeout=180)
    ready = wait_until(lambda: (now := status())["state"] == "ready" and now, timeout=120)

    (token,) = wine.python("-c", READ_CREDENTIAL_MANAGER).stdout.split()
    question = {"model": ready["model_id"], "messages": [{"role": "user", "content": "Say pong"}]}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as gateway:
        assert gateway.post("/v1/chat/completions", json=question).status_code == 401
        reply = gateway.post(
            "/v1/chat/completions", json=question, headers={"Authorization": f"Bearer {token}"}
        )
    assert "pong" in reply.json()["choices"][0]["message"]["content"]

    (launch,) = Standin(wine.drive_c / "engine", None, None).launches()
    family = [ready["engine_pid"], launch["pid"], launch["child_pid"]]
    assert running(wine, *family) == family
    wine.python("-c", f"import psutil; psutil.Process({ready['runner_pid']}).kill()")
    wait_until(lambda: not running(wine, *family), timeout=60)
    assert tray.poll() is None


def test_the_key_command_is_right_for_oh_my_pis_windows_shell(wine, omp):
    user = "Zoë O'Brien & 王 $HOME `x` (1)"
    (wine.drive_c / user).mkdir()
    (wine.drive_c / user / "Python").symlink_to(wine.python_folder)
    python, home = rf"C:\{user}\Python\python.exe", rf"C:\{user}\данные!"
    port = set_up(wine, "--home", home)
    command = json.loads(wine.python("-c", PRINT_KEY_COMMAND, home, python=python).stdout)

    # To the shell's Linux build "C:/..." is a relative path. A file there hands the words on to Windows.
    bridge = omp.project / python.replace("\\", "/")
    bridge.parent.mkdir(parents=True)
    bridge.write_text('#!/bin/sh\nexec wine "$WINDOWS_PYTHON" "$@"\n')
    bridge.chmod(0o755)
    env = {**wine.env, **omp.env, "COMMAND": command, "FOLDER": str(omp.project), "WINDOWS_PYTHON": python}
    done = subprocess.run(
        [omp.bin / "bun", "--no-install", "--eval", RUN_IN_BRUSH],
        cwd=omp.folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    (token,) = wine.python("-c", READ_CREDENTIAL_MANAGER).stdout.split()
    assert (result["exitCode"], result["output"].strip()) == (0, token)
    assert httpx.get(f"http://127.0.0.1:{port}/v1/models", trust_env=False).status_code == 401
