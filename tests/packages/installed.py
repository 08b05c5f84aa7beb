"""A built package, used from outside as its user would."""

import contextlib
import functools
import hashlib
import http.server
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import httpx
from rich.text import Text

from engine_runner import __version__
from tests.beds.cache import CHECKOUT
from tests.beds.wine import windows_path
from tests.standin.install import Standin
from tests.support.ports import reserved_port
from tests.support.waiting import wait_until

INSTALL_STANDIN = "import sys; from tests.standin import install_standin; install_standin(sys.argv[1])"
ENVIRONMENT_OF = "import json, psutil, sys; print(json.dumps(psutil.Process(int(sys.argv[1])).environ()))"
USERS_OMP_MODELS = b"# mine\nproviders: {}\n"


def package(pattern):
    (found,) = Path(os.environ["TRAY_PACKAGES"]).glob(pattern)
    return found


class ThisComputer:
    def __init__(self, folder):
        self.folder = folder

    def spell(self, path):
        return str(path)

    def run(self, program, *arguments, env=None, cwd=None):
        return subprocess.run(
            [program, *arguments],
            env=os.environ | (env or {}),
            cwd=cwd or self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=300,
        )

    def python(self, code, *arguments):
        return succeeded(self.run(sys.executable, "-c", code, *arguments, cwd=CHECKOUT)).stdout


class WineComputer:
    def __init__(self, wine):
        self.wine = wine
        self.folder = wine.drive_c

    def spell(self, path):
        if path.is_relative_to(self.folder):
            return "C:\\" + str(path.relative_to(self.folder)).replace("/", "\\")
        return windows_path(path)

    def run(self, program, *arguments, env=None):
        return self.wine.python(
            *arguments, python=program, env=env, cwd=self.folder, check=False, timeout=600
        )

    def python(self, code, *arguments):
        return self.wine.python("-c", code, *arguments).stdout


def succeeded(done):
    assert done.returncode == 0, f"{done.args} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done


class Installed:
    """One home of an installed `ninfer-tray`, with a stand-in engine of its own."""

    def __init__(self, computer, program, name="first", env=None):
        self.computer, self.program = computer, program
        self.folder = computer.folder / name
        self.omp_models = self.folder / "omp" / "models.yml"
        self.env = {"PI_CODING_AGENT_DIR": computer.spell(self.omp_models.parent), **(env or {})}
        self.engine = Standin(self.folder / "engine", None, self.folder / "engine" / "qwen3_8_27b.ninfer")

    def cli(self, *arguments):
        return succeeded(self.computer.run(self.program, *arguments, env=self.env))

    def status(self):
        return json.loads(self.cli("status", "--json").stdout)

    def set_up(self):
        spell = self.computer.spell
        self.computer.python(INSTALL_STANDIN, spell(self.engine.folder))
        (executable,) = self.engine.folder.glob("ninfer-serve*")
        own = ["--engine", spell(executable), "--model", spell(self.engine.model)]
        self.cli("setup", "--yes", *own, "--port", str(reserved_port()))

    def token(self):
        printed = self.cli("token")
        assert printed.stderr == ""
        return printed.stdout.strip()

    def answers(self, token):
        status = self.status()
        question = {"model": status["model_id"], "messages": [{"role": "user", "content": "Say pong"}]}
        with httpx.Client(base_url=status["endpoint"], trust_env=False, timeout=90) as gateway:
            assert gateway.post("/chat/completions", json=question).status_code == 401
            reply = gateway.post(
                "/chat/completions", json=question, headers={"Authorization": f"Bearer {token}"}
            )
        return "pong" in reply.json()["choices"][0]["message"]["content"]

    def download_model(self):
        """Through a worker process. Gives the path as the app spells it."""
        content = self.engine.model.read_bytes()
        with _serving(self.engine.folder) as url:
            digest = hashlib.sha256(content).hexdigest()
            added = self.cli("models", "add", f"{url}/{self.engine.model.name}", "--sha256", digest, "--json")
        return json.loads(added.stdout)["path"]

    def connect_omp(self):
        self.omp_models.parent.mkdir(parents=True)
        self.omp_models.write_bytes(USERS_OMP_MODELS)
        assert "does not work here" not in self.cli("omp", "connect").stderr
        assert self.program.name in self.omp_models.read_text(encoding="utf-8") or not self.is_frozen()

    def is_frozen(self):
        return self.program.resolve().with_name("THIRD-PARTY-NOTICES.txt").exists()

    def start_from_the_tray(self, desktop):
        def click_start():
            # Start is disabled until the tray has heard from the runner, and its letter then does nothing.
            desktop.open_tray_menu()
            desktop.press("s", "Escape")
            return self.status()["state"] in ("starting", "ready")

        wait_until(click_start, timeout=300)
        wait_until(lambda: self.status()["state"] == "ready", timeout=300)

    def check_commands(self):
        """Commands are imported by name, and a missing one is passed over in silence."""
        assert self.cli("--version").stdout.split() == ["ninfer-tray", __version__]
        from_source = self.computer.python("from engine_runner.cli.app import run; run(['--help'], None)")
        assert _words(self.cli("--help").stdout) == _words(from_source)

    def check_frozen(self, keyring):
        """While the engine runs."""
        described = json.loads(self.cli("--package", "describe").stdout)
        assert described["keyring"] == keyring
        assert "svg" in described["image_formats"]
        sent = zipfile.ZipFile(io.BytesIO(bytes.fromhex(described["own_wheel"]))).namelist()
        assert {"engine_runner/system/posix.py", "resources/lanes.yaml"} <= set(sent)

        inherited = json.loads(self.computer.python(ENVIRONMENT_OF, str(self.status()["engine_pid"])))
        assert "PATH" in inherited
        ours = {k: v for k, v in inherited.items() if k.startswith("_PYI") or "ninfer-tray-lib" in v}
        assert not ours, ours

        notices = self.program.resolve().with_name("THIRD-PARTY-NOTICES.txt").read_text(encoding="utf-8")
        for part in ("PYTHON SOFTWARE FOUNDATION", "GNU LESSER GENERAL PUBLIC", "aiohttp", "numpy", "py7zr"):
            assert part in notices


def _words(help_text):
    return [word for word in Text.from_ansi(help_text).plain.split() if word[0].isalpha()]


@contextlib.contextmanager
def _serving(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
